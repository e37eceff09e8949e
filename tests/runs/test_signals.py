"""Which number is calibrated, and which one is thresholded."""

import pytest
from report_support import json_of
from support import block, compare, failing, judge, kinds, noul_block, picked, refusal

pytestmark = pytest.mark.usefixtures("folder")

FOUR = {"type": "choice", "criteria": ["a", "b", "c", "d"]}
NOUL = {"type": "noul"}


def sure(top, cases, right, answer="a"):
    """Four options, with all the rest of the probability on one other."""
    shares = dict.fromkeys("abcd", 0) | {answer: top, "d": round(1 - top, 2)}
    return [picked(shares, answer if place < right else "d") for place in range(cases)]


def automated(result):
    return sum(case.automated for case in result.run)


def test_the_probability_is_calibrated_unless_the_contract_says_otherwise():
    rows = sure(0.79, 100, 72)
    result = judge(rows)
    assert (result.contract.signal, result.ece, failing(result)) == ("probability", 0.07, ["ece"])
    assert judge(rows, signal="confidence").ece == 0


@pytest.mark.parametrize("options", ["ab", "abc"])
def test_a_calibrated_choice_of_few_options_is_green(options):
    shares = dict.fromkeys(options, 0) | {"a": 0.7, "b": 0.3}
    assert judge([picked(shares, "ab"[place >= 70]) for place in range(100)]).passed


def test_a_run_with_only_confidence_is_judged_on_that():
    result = judge(block(0.9, 100, 90), question=FOUR)
    assert (json_of(result)["signal"], result.ece) == ("confidence", 0)


def test_a_baseline_with_only_confidence_holds_both_runs_to_that():
    result = compare(
        block(0.72, 100, 72),
        [row | {"expected": "ab"[place >= 72]} for place, row in enumerate(sure(0.79, 100, 72))],
    )
    assert (result.contract.signal, result.passed) == ("confidence", True)
    stated = compare(block(0.72, 100, 72), sure(0.79, 100, 72), signal="probability")
    assert "probability is missing" in stated.checks["regression.brier"].message


def test_sharpened_probabilities_of_two_options_are_a_regression():
    def run(top):
        return [
            picked({"a": top, "b": round(1 - top, 2)}, "ab"[place >= 240]) for place in range(300)
        ]

    assert "regression.overconfidence" in failing(compare(run(0.8), run(0.89)))


@pytest.mark.parametrize(
    ("keys", "signal", "count"),
    [
        ({}, None, 40),
        ({"signal": "probability"}, None, 100),
        ({"signal": "probability"}, "confidence", 40),
        ({}, "probability", 100),
        ({}, "margin", 0),
    ],
)
def test_automation_has_a_signal_of_its_own(keys, signal, count):
    # At 0.85, confidence is 0.8 and the margin 0.7. At 0.91 they are 0.88 and 0.82.
    automation = {"threshold": 0.85} | ({"signal": signal} if signal else {})
    result = judge(sure(0.85, 60, 51) + sure(0.91, 40, 36), automation=automation, **keys)
    assert (automated(result), result.contract.signal) == (count, "probability")


def test_a_margin_on_its_threshold_is_automated():
    result = judge(sure(0.91, 40, 36), automation={"signal": "margin", "threshold": 0.82})
    assert automated(result) == 40
    assert "whole distribution" in refusal(
        block(0.9, 40, 36), automation={"signal": "margin", "threshold": 0.5}
    )


@pytest.mark.parametrize(
    ("automation", "count"),
    [
        ({"threshold": 0.8, "per_answer": {"b": 0.95}}, 30 + 7),
        ({"threshold": 0.95, "per_answer": {"B": 0.9}}, 20),
        ({"per_answer": {"a": 0.9}}, 30),
    ],
)
def test_a_threshold_for_each_answer(automation, count):
    rows = sure(0.9, 30, 27) + sure(0.9, 20, 18, "b") + sure(0.9, 7, 7, "c")
    assert automated(judge(rows, automation=automation | {"signal": "probability"})) == count


def test_a_misspelt_answer_under_per_answer_is_refused():
    automation = {"threshold": 0.8, "per_answer": {"biling": 0.95}}
    rows = [picked({"billing": 0.9, "other": 0.1}, "billing")]
    assert "Did you mean 'billing'" in refusal(rows, automation=automation)


def test_probability_is_recovered_only_when_asked_for_and_is_said_to_be():
    result = judge(block(0.8, 100, 85), question=FOUR, signal="probability")
    assert result.ece == 0
    assert "recovered from confidence" in json_of(result)["assumptions"][0]
    assert "list the `criteria`" in refusal(block(0.8, 100, 85), signal="probability")


def test_one_answer_with_no_score_is_one_invalid_row():
    result = judge(block(0.9, 40, 36) + block(None, 1, 1))
    assert (kinds(result)[-1], result.population.valid) == ("invalid", 40)


def test_a_noul_is_answered_by_the_side_that_automates_it():
    rows = noul_block(0.35, 30, 30) + noul_block(0.1, 30, 0) + noul_block(0.22, 10, 0)
    result = judge(rows, question=NOUL, automation={"yes_at": 0.25, "no_at": 0.2})
    assert (result.metrics["coverage"], result.metrics["automation_error"]) == (6 / 7, 0)
    high = judge(noul_block(0.6, 40, 10), question=NOUL, automation={"no_at": 0.7})
    assert ({case.answer for case in high.run}, high.metrics["automation_error"]) == ({"no"}, 0.25)


def test_a_recorded_flag_takes_the_place_of_a_threshold():
    rows = block(0.6, 30, 27, acted="yes") + block(0.99, 30, 30, acted=False)
    run = {"path": "demo.jsonl", "fields": {"automated": "acted"}}
    result = judge(rows, run=run, gates={"automation_error": {"max": 0.05}})
    assert (result.metrics["coverage"], result.checks["automation_error"].value) == (0.5, 0.1)
    assert "must be true or false" in refusal(block(0.9, 3, 3, acted="maybe"), run=run)
