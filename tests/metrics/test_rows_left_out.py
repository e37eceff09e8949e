"""Rows that are left out, and checks with no power, cannot buy a pass."""

import pytest
from support import CHOICE, answered, block, choice, compare, failed, failing, judge, noul_block

pytestmark = pytest.mark.usefixtures("folder")

AT_90 = {"threshold": 0.9, "cost": {"error": 10, "review": 1}}


def in_groups(rows, count):
    return [row | {"group": f"set{place % count}"} for place, row in enumerate(rows)]


@pytest.mark.parametrize("groups", [1, 3])
def test_a_column_called_group_hides_no_fall(groups):
    before, after = (in_groups(answered(0.9, 100, right), groups) for right in (90, 55))
    keys = {"decide": "significant", "gates": {"accuracy": {"min": 0.85}}}
    result = compare(before, after, **keys)
    assert (result.checks["cases"].value, result.checks["cases"].passed) == (groups, False)
    assert "`group: off`" in result.checks["cases"].message
    ungrouped = compare(
        before, after, run={"path": "demo.jsonl", "fields": {"group": "off"}}, **keys
    )
    assert {"accuracy", "regression.accuracy"} <= set(failing(ungrouped)) - {"cases"}


def test_one_huge_group_among_small_ones_is_no_better():
    rows = block(0.9, 300, 150, group="tickets") + block(0.9, 40, 36)
    assert "worth only 1" in judge(rows, decide="significant").checks["cases"].message


def test_answers_that_a_person_overrode_count_as_wrong():
    rows = block(0.99, 193, 193) + block(0.99, 7, 7, edited=True)
    gates = {name: {"max": 0.01} for name in ("automation_error", "automation_gap", "cost", "ece")}
    result = judge(rows, automation=AT_90, gates=gates)
    assert (result.accuracy, result.bins[0].count, result.metrics["coverage"]) == (0.965, 193, 1)
    values = [result.checks[name].value for name in gates]
    assert values == pytest.approx([0.035, 0.025, 0.35, 0.01])
    assert result.checks["automation_gap"].case_ids == [f"c{place}" for place in range(193, 200)]


def test_an_edited_row_that_kept_jevs_answer_is_valid():
    result = judge(
        [choice(0.9, False, edited=True), choice(0.5, edited=True), choice(None, edited=True)],
        automation=AT_90,
    )
    assert [(case.kind, case.wrong, case.automated) for case in result.run] == [
        ("valid", True, True),
        ("edited", True, False),
        ("edited", True, False),
    ]


def test_an_overridden_noul_is_wrong_on_its_own_side():
    rows = noul_block(0.02, 36, 0) + noul_block(0.02, 4, 0, edited=True)
    result = judge(
        rows,
        question={"type": "noul"},
        automation={"no_at": 0.1},
        gates={"automation_gap": {"max": 0.05}},
    )
    assert result.checks["automation_gap"].value == pytest.approx(0.08)


def test_overrides_that_are_new_are_a_regression():
    after = block(0.9, 270, 270) + block(0.9, 30, 30, edited=True)
    assert compare(block(0.9, 300, 300), after).checks["regression.accuracy"].value == 0.1


def test_a_new_model_that_gives_non_options_is_a_regression():
    before = answered(0.9, 500, 450)
    after = before[:476] + [{"expected": "a", "actual": {"choice": "zzz", "confidence": 0.9}}] * 24
    result = compare(before, after, question=CHOICE)
    assert failing(result) == ["regression.failure_rate"]
    assert result.checks["regression.failure_rate"].case_ids == [
        f"c{place}" for place in range(476, 500)
    ]
    assert compare(after, after, question=CHOICE).passed


def test_raising_excluded_rate_hides_no_outage():
    rows = block(0.9, 80, 72) + [failed()] * 20
    assert failing(judge(rows, gates={"ece": {"max": 0.05}, "excluded_rate": {"max": 0.6}})) == [
        "failure_rate"
    ]


def test_coverage_is_over_every_answered_row():
    rows = block(0.95, 30, 30) + block(0.5, 30, 15) + block(0.95, 40, 0, expected=None)
    assert judge(rows, automation=AT_90).metrics["coverage"] == 0.7


def test_a_contract_whose_gates_need_no_labels_may_have_none():
    rows = [{"choice": "a", "confidence": 0.95 if place < 30 else 0.5} for place in range(40)]
    result = judge(rows, automation=AT_90, gates={"coverage": {"min": 0.7}})
    assert (result.passed, result.checks["cases"].value, result.accuracy) == (True, 40, None)


@pytest.mark.parametrize(
    ("rows", "passes"),
    [
        (block(1, 100, 100), True),
        (block(1, 485, 480) + block(0.7, 15, 10), True),
        (block(0.9, 100, 90), False),
        (block(1, 19, 19), False),
    ],
)
def test_ordering_needs_no_second_bin_if_errors_are_too_few_for_any_fall(rows, passes):
    assert (
        judge(rows, bins=None, gates={"ordering": {"max": 0.05}}).checks["ordering"].passed
        == passes
    )
