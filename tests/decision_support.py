"""Three questions about the same tickets, and rules over their answers."""

import enum
import random

from support import noul, picked, rated, write_contract

from jev_calibration import sdk_response

TEAMS = ["billing", "returns", "fraud"]
QUESTIONS = {
    "intent": {"type": "choice", "criteria": TEAMS},
    "urgency": {"type": "score", "criteria": ["low", "normal", "high"]},
    "refund": {"type": "noul"},
}


def thresholds_by_option(answers):
    intent = answers["intent"]
    sure = intent["confidence"] >= {"billing": 0.4, "returns": 0.55, "fraud": 0.7}[intent["choice"]]
    return intent["choice"] if sure else "review"


def conjunction_with_a_veto(answers):
    if answers["refund"]["noul"] >= 0.5:
        return "review"
    calm = answers["urgency"]["score"] < 1.5
    return (
        answers["intent"]["choice"] if answers["intent"]["confidence"] >= 0.4 and calm else "review"
    )


def weighted_sum(answers):
    risk = (
        0.5 * answers["intent"]["probabilities"]["fraud"]
        + 0.3 * answers["refund"]["noul"]
        + 0.1 * answers["urgency"]["score"]
    )
    return "escalate" if risk >= 0.5 else "review" if risk > 0.35 else "approve"


def tail_and_a_fact(answers, meta):
    tail = (
        answers["urgency"]["probabilities"]["2"]
        + answers["urgency"]["probabilities"]["1"] * meta["vip"]
    )
    return "escalate" if tail >= 0.7 else "queue" if tail <= 0.3 else "review"


class Step(enum.Enum):
    escalate = enum.auto()
    review = enum.auto()
    queue = "queue"


def summed_options(answers):
    money = sum(answers["intent"]["probabilities"][team] for team in ("billing", "fraud"))
    return Step.escalate if money >= 0.8 else Step.queue if money <= 0.2 else Step.review


def for_the_sdk(response):
    sure = (
        response.answers["intent"].confidence >= 0.4
        and response.answers["urgency"].probabilities[2] < 0.5
    )
    return response.answers["intent"].choice if sure else "review"


def adapted(answers):
    return for_the_sdk(sdk_response(answers))


def shares(rng):
    cuts = sorted(rng.choice([0, 100, rng.randrange(101)]) for _ in range(2))
    return [(high - low) / 100 for low, high in zip([0, *cuts], [*cuts, 100], strict=True)]


def tickets(count, seed=0):
    """Each question's rows. The answers are calibrated."""
    rng, runs = random.Random(seed), {name: [] for name in QUESTIONS}
    for place in range(count):
        case = {"id": f"t{place:03}", "meta": {"vip": rng.random() < 0.3}}
        teams, levels, chance = shares(rng), shares(rng), rng.randrange(101) / 100
        runs["intent"].append(
            picked(dict(zip(TEAMS, teams, strict=True)), rng.choices(TEAMS, teams)[0], **case)
        )
        runs["urgency"].append(rated(levels, rng.choices(range(3), levels)[0], **case))
        runs["refund"].append(noul(chance, rng.random() < chance, **case))
    return runs


def certain(name, gold):
    if name == "intent":
        return picked({team: float(team == gold) for team in TEAMS}, gold)["actual"]
    if name == "urgency":
        return rated([float(level == gold) for level in range(3)], gold)["actual"]
    return {"noul": float(gold)}


def plain_loop(rule, runs):
    """Each case's id, action and right action, or None where an answer failed."""
    for rows in zip(
        *(sorted(rows, key=lambda row: row["id"]) for rows in runs.values()), strict=True
    ):
        named = dict(zip(runs, rows, strict=True))
        meta = [rows[0]["meta"]] * (rule.__code__.co_argcount - 1)
        if any(row["actual"] is None for row in rows):
            yield rows[0]["id"], None, None
            continue
        given = {name: row["actual"] for name, row in named.items()}
        gold = {name: certain(name, row["expected"]) for name, row in named.items()}
        yield (
            rows[0]["id"],
            *(
                getattr(action, "name", action)
                for action in (rule(given, *meta), rule(gold, *meta))
            ),
        )


def write_decision(folder, rule, runs, used=None, decision=None, **keys):
    for name, rows in runs.items():
        own = {"question": QUESTIONS[name] | {"name": name}, "gates": {"ece": {"max": 1}}}
        write_contract(folder, rows, stem=name, **own | (used or {}).get(name, {}))
    reference = rule if isinstance(rule, str) else f"decision_support:{rule.__name__}"
    section = {
        "uses": [f"{name}.jev.yaml" for name in runs],
        "rule": reference,
        "review": ["review"],
    }
    defaults = {
        "question": None,
        "run": None,
        "bins": None,
        "gates": {"automation_error": {"max": 0}},
    }
    return write_contract(
        folder, stem="triage", decision=section | (decision or {}), **defaults | keys
    )
