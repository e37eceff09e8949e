"""Acts on Jev's answers where they are sure enough, and otherwise asks a person."""

from support_router.questions import MODEL, QUESTIONS, ticket_state

ROUTE_AT = 0.85
URGENCY_AT = 0.80
REFUND_AT, NO_REFUND_AT = 0.90, 0.10
MOST_URGENT = "2"


def handle(client, ticket):
    """`client` is the SDK's TypeSafeClient."""
    response = client.system_one(ticket_state(ticket), QUESTIONS, model=MODEL)
    return decide(response.raw_http_response.json()["answers"])


def decide(answers):
    """Escalate, offer a refund, route to a team, or hand the ticket to a person."""
    intent, levels = answers["intent"], answers["urgency"]["probabilities"]
    refund, level = answers["refund"]["noul"], max(levels, key=levels.get)
    if levels[level] < URGENCY_AT:
        return "review"
    if level == MOST_URGENT:
        return "escalate"
    if refund >= REFUND_AT:
        return "refund"
    sure = refund <= NO_REFUND_AT and intent["confidence"] >= ROUTE_AT
    return intent["choice"] if sure and intent["choice"] != "other" else "review"
