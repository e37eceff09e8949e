"""What counts as yes, or as right."""

import pytest
from report_support import json_of
from support import compare, failing, judge, picked, rated, refusal

pytestmark = pytest.mark.usefixtures("folder")

URGENCY = {
    "type": "score",
    "criteria": ["It can wait a week", "Within a day", "Within the hour", "Right now"],
    "names": ["low", "normal", "high", "critical"],
}
ROWS = [
    rated([0.4, 0.0, 0.3, 0.3], "high"),
    rated([0.1, 0.7, 0.2, 0.0], "Right now"),
    rated([0.0, 0.05, 0.05, 0.9], 2),
    rated([0.8, 0.15, 0.05, 0.0], "low"),
]


def cases(**keys):
    return [
        (c.answer, c.score, c.expected, c.wrong) for c in judge(ROWS, question=URGENCY, **keys).run
    ]


def test_short_names_stand_for_the_levels_everywhere():
    assert cases() == [
        ("low", 0.4, "high", True),
        ("normal", 0.7, "critical", True),
        ("critical", 0.9, "high", True),
        ("low", 0.8, "low", False),
    ]
    result = judge(ROWS, question=URGENCY, automation={"threshold": 0, "exclude": ["low"]})
    assert [case.automated for case in result.run] == [False, True, True, False]
    assert "names" not in result.contract.question.as_sent()


@pytest.mark.parametrize(
    "outcome", [{"at_least": "high"}, {"at_least": 2}, {"any_of": ["high", "critical"]}]
)
def test_at_least_a_level_is_judged_as_a_noul(outcome):
    assert cases(outcome=outcome) == [
        ("yes", 0.6, "yes", False),
        ("no", 0.2, "yes", True),
        ("yes", 0.95, "yes", False),
        ("no", 0.05, "no", False),
    ]
    result = judge(
        ROWS, question=URGENCY, outcome=outcome, automation={"yes_at": 0.9, "no_at": 0.2}
    )
    assert (result.metrics["coverage"], json_of(result)["metrics"]["recall"]) == (0.75, 1 / 3)


def test_within_a_level_sums_the_neighbours():
    assert [case[1::2] for case in cases(outcome={"within": 1})] == [
        (0.4, True),
        (1, True),
        (0.95, False),
        (0.95, False),
    ]


def test_the_rounded_mean():
    assert [case[:2] for case in cases(outcome={"level": "rounded"})] == [
        ("high", 0.3),
        ("normal", 0.7),
        ("critical", 0.9),
        ("low", 0.8),
    ]
    bare = [{"expected": 1, "actual": {"score": 1.4, "confidence": 0.6}}]
    assert judge(bare, question=URGENCY, outcome={"level": "rounded"}).accuracy == 1


def test_any_of_some_options():
    shares = {"fine": 0.4, "fraud": 0.35, "abuse": 0.25}
    rows = [picked(shares, gold) for gold in ("fraud", "fine", ["fine", "abuse"])]
    result = judge(rows, outcome={"any_of": ["fraud", "abuse"]})
    assert [(case.score, case.wrong) for case in result.run] == [
        (0.6, False),
        (0.6, True),
        (0.6, False),
    ]


def test_a_baseline_is_judged_by_todays_outcome():
    before, after = [rated([0, 0.1, 0.9, 0], 2)] * 60, [rated([0, 0.1, 0, 0.9], 2)] * 60
    keys = {"question": URGENCY, "gates": {"accuracy": {"min": 0}}}
    assert failing(compare(before, after, outcome={"at_least": "high"}, **keys)) == [
        "regression.distance"
    ]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"outcome": {"at_least": "hihg"}}, "Did you mean 'high'"),
        ({"outcome": {"at_least": "high", "within": 1}}, "Keep one"),
        ({"outcome": {"at_least": "high"}, "automation": {"threshold": 0.9}}, "`yes_at`"),
        ({"outcome": {"at_least": "high"}, "signal": "confidence"}, "always P(yes)"),
        ({"outcome": {"within": 1}, "question": {"type": "choice"}}, "for a Score"),
        ({"question": URGENCY | {"names": ["low", "high"]}}, "each of the 4 levels"),
    ],
)
def test_an_outcome_that_cannot_be_is_refused(keys, problem):
    assert problem in refusal(ROWS, **{"question": URGENCY} | keys)


def test_an_outcome_needs_the_distribution_and_the_order():
    rows = [{"expected": "low", "level": "low", "confidence": 0.9}]
    assert "whole distribution" in refusal(rows, question=URGENCY, outcome={"at_least": "high"})
    assert "order of the levels" in refusal(rows, question={"type": "score"}, outcome={"within": 1})
