"""Runs that, as they were read, cannot be a model's record."""

import pytest
from report_support import json_of
from support import block, calibrated, choice, judge, kinds, noul_block, picked, rated, refusal

pytestmark = pytest.mark.usefixtures("folder")

LEVELS = {"type": "score", "criteria": ["low", "mid", "high"]}


def reading(rows, **keys):
    return judge(rows, **keys).checks["reading"]


def mapped(**fields):
    return {"path": "demo.jsonl", "fields": fields}


def test_a_score_that_is_the_outcome():
    assert "records the outcome" in reading(block(1, 36, 36) + block(0, 4, 0)).message
    assert not reading(
        noul_block(1, 20, 20) + noul_block(0, 20, 0), question={"type": "noul"}
    ).passed
    assert reading(block(1, 40, 40)).passed
    assert reading(block(1, 36, 35) + block(0, 4, 0)).passed


@pytest.mark.parametrize(
    "fields",
    [{"choice": "label", "expected": "Label"}, {"choice": "expected"}, {"expected": "choice"}],
)
def test_the_answer_cannot_be_read_from_gold(fields):
    assert "every answer would be right" in refusal(calibrated(), run=mapped(**fields))


def test_an_error_that_marks_the_wrong_answers():
    rows = block(0.97, 97, 97, error=False) + block(0.97, 3, 0, error=True)
    assert "`error: off`" in reading(rows).message
    assert judge(rows, run=mapped(error="off")).accuracy == 0.97
    assert reading(block(0.97, 97, 97) + block(0.97, 3, 0, error="timeout")).passed


def test_gold_that_is_never_an_answer():
    rows = [{"expected": place % 2, "choice": "spam", "confidence": 0.02} for place in range(40)]
    result = judge(rows)
    assert result.checks["ece"].passed
    assert "no gold label (0, 1) is ever an answer (spam)" in result.checks["reading"].message


@pytest.mark.parametrize(
    ("legend", "passes"),
    [
        (["high", "mid", "low"], False),
        (["low", "mid"], False),
        (["Low", "a longer text", "high"], True),
    ],
)
def test_a_legend_in_another_order_than_the_criteria(legend, passes):
    row = rated([0.9, 0.1], 0)
    row["actual"]["legend"] = dict(enumerate(legend))
    check = reading([row] * 40, question=LEVELS)
    assert check.passed == passes
    assert passes or all(text in check.message for text in (", ".join(legend), "low, mid, high"))


@pytest.mark.parametrize(
    ("other", "passes"), [("holdout", False), ("dev", True), ("heldout2", True)]
)
def test_two_spellings_of_the_gated_split(other, passes):
    assert (
        reading(block(0.9, 40, 36, split="heldout") + block(0.9, 40, 9, split=other)).passed
        == passes
    )


@pytest.mark.parametrize(
    ("shares", "kind"),
    [
        ({"a": 0, "b": 0, "c": 0}, "invalid"),
        ({"a": 0.9, "b": 0.9, "c": 0.9}, "invalid"),
        ({"a": 0.05, "b": 0.9, "c": 0.05}, "invalid"),
        ({"a": 0.79} | {f"o{place}": 0.01 for place in range(39)}, "valid"),
        ({"a": 0.4, "b": 0.1}, "valid"),
        ({"a": 0.45, "b": 0.46}, "valid"),
    ],
)
def test_distributions_that_no_model_gives(shares, kind):
    row = choice(0.9)
    row["actual"]["probabilities"] = shares
    assert kinds(judge([picked({"a": 0.9, "b": 0.1}, "a"), row])) == ["valid", kind]


def test_every_field_that_was_read_is_named():
    rows = [
        {"label": "a", "choice": "a", "conf": 0.9, "group": place, "note": "x"}
        for place in range(3)
    ]
    report = json_of(judge(rows, run=mapped(expected="label", confidence="conf")))
    assert report["fields"] == {
        "choice": "choice",
        "confidence": "conf",
        "expected": "label",
        "group": "group",
        "id": "id",
    }


@pytest.mark.parametrize("column", ["level", "score"])
def test_a_slice_by_the_users_own_column(column):
    rows = [row | {column: "gold"} for row in block(0.9, 40, 36)]
    rows += [row | {column: "basic"} for row in block(0.9, 40, 20)]
    check = judge(rows, slices={"by": {"field": column, "gates": {"ece": {"max": 0.1}}}}).checks[
        "ece[by]"
    ]
    assert {value.name: value.passed for value in check.values} == {"basic": False, "gold": True}


def test_labels_that_hold_one_another_each_have_their_own_probability():
    shares = {f"o{place}": 0 for place in range(30)} | {"x": 0.7, '12"x': 0.3}
    assert {case.score for case in judge([picked(shares, "x")] * 900).run} == {0.7}
