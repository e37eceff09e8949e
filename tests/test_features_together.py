"""Any combination of features gives the figures of a plain loop, in any order of the rows."""

import random
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from decision_support import (
    QUESTIONS,
    conjunction_with_a_veto,
    plain_loop,
    tickets,
    write_decision,
)
from hypothesis import given
from hypothesis import strategies as st
from support import write_contract, write_rows

from jev_calibration import evaluate


class Case(NamedTuple):
    score: float | None
    happened: bool
    right: bool
    automated: bool


def top(row):
    shares = row["actual"]["probabilities"]
    return max(shares, key=shares.get), shares


def as_answered(row):
    answer, shares = top(row)
    right = answer == str(row["expected"])
    return Case(shares[answer], right, right, shares[answer] >= 0.8)


def within_one(row):
    answer, shares = top(row)
    near = [level for level in shares if abs(int(level) - int(answer)) <= 1]
    score, right = round(sum(map(shares.get, near)), 6), str(row["expected"]) in near
    return Case(score, right, right, score >= 0.8)


def yes_or_no(score, yes):
    return Case(score, yes, (score >= 0.5) == yes, not 0.2 < score < 0.8)


def any_of(*labels):
    def judged(row):
        score = round(sum(map(top(row)[1].get, labels)), 6)
        return yes_or_no(score, str(row["expected"]) in labels)

    return judged


ONE_END, TWO_ENDS = {"signal": "probability", "threshold": 0.8}, {"yes_at": 0.8, "no_at": 0.2}
OUTCOMES = {
    "choice": ("intent", None, ONE_END, as_answered),
    "any_of": ("intent", {"any_of": ["billing", "fraud"]}, TWO_ENDS, any_of("billing", "fraud")),
    "score": ("urgency", None, ONE_END, as_answered),
    "within": ("urgency", {"within": 1}, ONE_END, within_one),
    "at_least": ("urgency", {"at_least": "normal"}, TWO_ENDS, any_of("1", "2")),
    "noul": (
        "refund",
        None,
        TWO_ENDS,
        lambda row: yes_or_no(row["actual"]["noul"], row["expected"]),
    ),
}


def untied(row):
    shares = sorted(row["actual"].get("probabilities", {"only": 1, "other": 0}).values())
    return shares[-1] > shares[-2]


def traffic(seed, weighted, grouped):
    rng, runs = random.Random(seed), tickets(260, seed)
    kept = [rows for rows in zip(*runs.values(), strict=True) if all(map(untied, rows))]
    for rows in kept:
        more = {"weight": rng.choice([1, 2, 7.5]) if weighted else 1, "desk": rng.choice("xy")}
        for row in rows:
            row |= more | ({"group": rng.randrange(120)} if grouped else {})
            row |= {"group": rows[0]["group"]} if grouped else {}
    return dict(zip(runs, map(list, zip(*kept, strict=True)), strict=True))


def actions(runs):
    return [
        Case(None, False, action in ("review", right), action != "review")
        for _, action, right in plain_loop(conjunction_with_a_veto, runs)
    ]


def mean(pairs):
    pairs = list(pairs)
    return sum(weight * value for weight, value in pairs) / sum(weight for weight, _ in pairs)


def figures(weights, cases):
    weighed = list(zip(weights, cases, strict=True))
    found = {
        "coverage": mean((weight, case.automated) for weight, case in weighed),
        "automation_error": mean(
            (weight, not case.right) for weight, case in weighed if case.automated
        ),
    }
    if cases[0].score is None:
        return found
    gaps = defaultdict(float)
    for weight, case in weighed:
        gaps[min(round(100 * case.score) // 10, 9)] += weight * (case.happened - case.score)
    return found | {
        "accuracy": mean((weight, case.right) for weight, case in weighed),
        "brier": mean((weight, (case.happened - case.score) ** 2) for weight, case in weighed),
        "ece": sum(map(abs, gaps.values())) / sum(weights),
    }


def earlier(rows, seed):
    """The same cases and labels, of which a fifth had another case's answer."""
    rng = random.Random(seed)
    return [
        row | {"actual": rng.choice(rows)["actual"]} if rng.random() < 0.2 else row for row in rows
    ]


def move_to_defaults(path):
    contract = yaml.safe_load(path.read_text())
    own = {"name": contract.pop("name"), "extends": "defaults.yaml"}
    path.with_name("defaults.yaml").write_text(yaml.safe_dump(contract))
    path.write_text(yaml.safe_dump(own))


@given(
    st.sampled_from([*OUTCOMES, "decision"]),
    st.sets(st.sampled_from(["weights", "groups", "slices", "baseline", "extends"])),
    st.integers(0, 999),
    st.randoms(use_true_random=True),
)
def test_the_figures_are_those_of_a_plain_loop(outcome, features, seed, shuffler):
    runs = traffic(seed, "weights" in features, "groups" in features)
    before = {name: earlier(rows, seed) for name, rows in runs.items()}
    shuffled = {name: shuffler.sample(rows, len(rows)) for name, rows in runs.items()}
    weights, desks = ([row[key] for row in runs["intent"]] for key in ("weight", "desk"))
    sampling = {"sampling": {"weight": "weight"}} if "weights" in features else {}
    keys = {"gates": {"automation_error": {"max": 1}}}
    if "slices" in features:
        keys["slices"] = {"desk": {"field": "desk", "gates": {"coverage": {"min": 0}}}}

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shared = {question: dict(sampling) for question in runs}
        for question, rows in before.items() if "baseline" in features else ():
            write_rows(folder / f"{question}.before.jsonl", shuffler.sample(rows, len(rows)))
            shared[question]["baseline"] = f"{question}.before.jsonl"
        if outcome == "decision":
            path = write_decision(folder, conjunction_with_a_veto, shuffled, shared, **keys)
            cases, old_cases = actions(runs), actions(before)
        else:
            question, section, automation, judged = OUTCOMES[outcome]
            keys |= {"question": QUESTIONS[question], "outcome": section, "automation": automation}
            path = write_contract(folder, shuffled[question], **keys, **shared[question])
            cases, old_cases = (list(map(judged, run[question])) for run in (runs, before))
        if "extends" in features:
            move_to_defaults(path)
        result = evaluate(path)

    expected = figures(weights, cases)
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
    if "slices" in features:
        by_desk = {
            desk: mean(
                (weight, case.automated)
                for weight, case, own in zip(weights, cases, desks, strict=True)
                if own == desk
            )
            for desk in "xy"
        }
        values = result.checks["coverage[desk]"].values
        assert {value.name: value.value for value in values} == pytest.approx(by_desk)
    if "baseline" in features:
        name = "automation_error" if outcome == "decision" else "accuracy"
        rise = expected[name] - figures(weights, old_cases)[name]
        worsening = rise if outcome == "decision" else -rise
        assert result.checks[f"regression.{name}"].value == pytest.approx(worsening, abs=1e-9)
