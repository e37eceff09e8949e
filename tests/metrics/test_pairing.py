"""Which cases are paired with a baseline, and when the pairs can be judged."""

import pytest
from support import answered, choice, compare, failed, judge

from jev_calibration.metrics.comparison import Comparison

pytestmark = pytest.mark.usefixtures("folder")


def test_checks_that_count_faults_allow_none():
    rows = answered(0.9, 100, 90)
    checks = compare(rows, rows).checks
    for name in ("contract", "leakage", "regression.cases"):
        assert (checks[name].value, checks[name].limit) == (0, 0)


def test_only_cases_valid_in_both_runs_are_paired():
    rows = answered(0.9, 100, 100)
    result = compare([failed(), *rows[1:]], [*rows[:98], failed(), failed()])
    assert len(result.comparison) == 97
    assert result.checks["regression.accuracy"].value == 0


def test_broken_and_fixed_cases_come_most_confident_first():
    def answers(text):
        return [
            answered(0.6 + place / 20, 1, mark == "+")[0] for place, mark in enumerate(text.split())
        ]

    comparison = compare(answers("+ + + - - -"), answers("+ - - + + -")).comparison
    assert comparison.broken.ids() == ["c002", "c001"]
    assert comparison.fixed.ids() == ["c004", "c003"]


def test_a_regression_is_told_in_the_unit_of_its_metric():
    checks = compare(answered(0.9, 100, 90), answered(0.9, 100, 80)).checks
    assert (
        "from 90.0% to 80.0% on 100 paired cases, a worsening of 10.0 points;"
        in checks["regression.accuracy"].message
    )
    assert (
        "from 0.090 to 0.170 on 100 paired cases, a worsening of 0.080;"
        in checks["regression.brier"].message
    )


@pytest.mark.parametrize(
    ("before", "after", "value"), [(0, 0, None), (0, 50, 0), (50, 19, None), (5, 5, 0)]
)
def test_a_change_in_automation_error_needs_automated_cases(before, after, value):
    runs = [[choice(0.9)] * each + [choice(0.6)] * (50 - each) for each in (before, after)]
    result = compare(*runs, automation={"threshold": 0.9})
    assert result.checks["regression.automation_error"].value == value


def test_options_are_paired_by_name_whatever_their_order():
    rows = answered(0.9, 100, 90)
    for criteria in (["a", "b"], ["b", "a"]):
        result = compare(rows, rows, question={"type": "choice", "criteria": criteria})
        assert result.checks["regression.accuracy"].before == 0.9
        assert not result.comparison.relabelled


@pytest.mark.parametrize(("relabelled", "value"), [(25, 0), (26, None)])
def test_over_a_quarter_of_labels_changed_means_other_cases(relabelled, value):
    rows = answered(0.9, 100, 90)
    after = [row | {"expected": "b"} for row in rows[:relabelled]] + rows[relabelled:]
    found = compare(rows, after).checks["regression.accuracy"]
    assert (found.value, found.passed) == (value, value is not None)


@pytest.mark.parametrize(("stated", "asked"), [({}, True), ({"dataset_version": 1}, False)])
def test_the_old_dataset_version_is_asked_for_only_when_it_is_unknown(stated, asked):
    rows = answered(0.9, 100, 90)
    found = compare([row | stated for row in rows], rows[:99]).checks["regression.cases"]
    assert ("give the old one" in found.message) == asked


def test_reworded_levels_are_paired_by_position():
    answer = {"type": "score", "confidence": 0.9, "probabilities": {"0": 0.1, "1": 0.9}}
    rows = [{"expected": int(place < 36), "actual": answer} for place in range(40)]
    old, new = (
        judge(rows, question={"type": "score", "criteria": levels})
        for levels in (["Poor", "Good"], ["Weak", "Strong"])
    )
    comparison = Comparison(new.sample, old.contract, old.run)
    assert (len(comparison), comparison.relabelled.ids()) == (40, [])
