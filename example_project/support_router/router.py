"""Acts on Jev's answers where they are sure enough, and otherwise asks a person."""

from support_router.questions import INTENT, MODEL, REFUND, URGENCY, ticket_state

ROUTE_AT = 0.85
PRIORITISE_AT = 0.80
REFUND_AT, NO_REFUND_AT = 0.90, 0.10
REVIEW = "review"


def ask(client, ticket):
    """`client` is the SDK's TypeSafeClient."""
    questions = {"intent": INTENT, "urgency": URGENCY, "refund": REFUND}
    response = client.system_one(ticket_state(ticket), questions, model=MODEL)
    return response.raw_http_response.json()["answers"]


def team(intent):
    sure = intent["confidence"] >= ROUTE_AT and intent["choice"] != "other"
    return intent["choice"] if sure else REVIEW


def deadline(urgency):
    level, probability = max(urgency["probabilities"].items(), key=lambda item: item[1])
    return URGENCY["criteria"][int(level)] if probability >= PRIORITISE_AT else REVIEW


def refund_step(refund):
    if refund["noul"] >= REFUND_AT:
        return "offer a refund"
    return "none" if refund["noul"] <= NO_REFUND_AT else REVIEW
