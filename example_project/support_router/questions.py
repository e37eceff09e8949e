"""What production asks Jev. The contracts in calibration/ import these very objects."""

MODEL = "jev-1.14.0"

INTENT = {
    "type": "choice",
    "instructions": "Which team should handle this message?",
    "criteria": {
        "billing": "Charges, invoices and payment methods",
        "returns": "Sending an item back, or swapping it",
        "shipping": "Where a parcel is, and when it arrives",
        "technical": "The app or the website not working",
        "other": "Anything else",
    },
}

URGENCY = {
    "type": "score",
    "instructions": "How soon does this customer need an answer?",
    "criteria": ["this week", "today", "within the hour"],
}

REFUND = {
    "type": "noul",
    "instructions": "Does the customer ask for their money back?",
}

QUESTIONS = {"intent": INTENT, "urgency": URGENCY, "refund": REFUND}


def ticket_state(ticket):
    """All that Jev sees of a ticket. Raise the contracts' state_version when this changes."""
    return {"message": ticket["body"].strip()}
