"""Recall, miss rate, precision, distance, flip rate, latency and spend."""

import numpy as np
import pytest
from scipy.stats import quantile_test
from sklearn.metrics import precision_score, recall_score
from support import block, compare, exact, failed, ids, judge, noul_block, numbered, rated, refusal

pytestmark = pytest.mark.usefixtures("folder")

LEVELS = {"type": "score", "criteria": ["low", "mid", "high"]}


def said(answer, gold, score, cases):
    return [{"expected": gold, "choice": answer, "confidence": score}] * cases


FRAUD = (
    said("fraud", "fraud", 0.95, 20)
    + said("fraud", "fraud", 0.6, 10)
    + said("fine", "fraud", 0.95, 6)
    + said("fine", "fraud", 0.6, 4)
    + said("fraud", "fine", 0.95, 5)
    + said("fine", "fine", 0.95, 55)
)
OF_FRAUD = {
    "recall": {"min": 0.9, "label": "fraud"},
    "miss_rate": {"max": 0.1, "label": "Fraud"},
    "precision": {"min": 0.9, "label": "fraud"},
}


def test_with_automation_only_automated_cases_are_found_or_missed():
    checks = judge(FRAUD, automation={"threshold": 0.9}, gates=OF_FRAUD).checks
    assert [checks[name].value for name in OF_FRAUD] == [0.5, 0.15, 0.8]
    assert checks["recall"].case_ids == ids((30, 36), (20, 30), (36, 40))
    assert checks["miss_rate"].case_ids == ids((30, 36))
    assert checks["precision"].case_ids == ids((40, 45))
    assert checks["miss_rate"].interval == pytest.approx(exact(6, 40, 0.05))


def test_with_none_they_are_scikit_learns():
    checks = judge(FRAUD, gates=OF_FRAUD).checks
    gold, answers = ([row[key] for row in FRAUD] for key in ("expected", "choice"))
    recall, precision = (
        score(gold, answers, pos_label="fraud") for score in (recall_score, precision_score)
    )
    assert [checks[name].value for name in OF_FRAUD] == pytest.approx(
        [recall, 1 - recall, precision]
    )


def test_a_slice_by_gold_takes_every_label():
    slices = {
        "gold": {"field": "expected", "gates": {"recall": {"min": 0.8}, "miss_rate": {"max": 0.3}}}
    }
    checks = judge(FRAUD, slices=slices).checks
    assert [(value.name, value.value, value.passed) for value in checks["recall[gold]"].values] == [
        ("fine", 55 / 60, True),
        ("fraud", 0.75, False),
    ]
    assert checks["miss_rate[gold]"].value == 0.25


def test_the_label_is_yes_for_a_noul_and_needed_otherwise():
    rows = noul_block(0.9, 30, 30) + noul_block(0.1, 40, 10)
    assert (
        judge(rows, question={"type": "noul"}, gates={"recall": {"min": 0.5}})
        .checks["recall"]
        .value
        == 0.75
    )
    assert "needs a `label`" in refusal(FRAUD, gates={"recall": {"min": 0.5}})
    assert "Did you mean 'fraud'" in refusal(
        FRAUD, gates={"recall": {"min": 0.5, "label": "fraude"}}
    )


@pytest.mark.parametrize("label", ["rare", "absent"])
def test_a_label_with_too_few_cases_is_not_judged(label):
    rows = FRAUD + said("rare", "rare", 0.9, 3)
    check = judge(rows, gates={"miss_rate": {"max": 0.1, "label": label}}).checks["miss_rate"]
    assert (check.passed, check.value) == (False, None)


def test_a_fall_in_recall_is_a_regression_though_accuracy_holds():
    before = (
        said("fraud", "fraud", 0.9, 60)
        + said("fraud", "fine", 0.9, 20)
        + said("fine", "fine", 0.9, 100)
    )
    after = said("fine", "fraud", 0.9, 20) + before[20:60] + said("fine", "fine", 0.9, 120)
    regression = {"accuracy": 0, "recall": 0, "miss_rate": 0}
    checks = compare(before, after, gates=OF_FRAUD, regression=regression).checks
    assert [checks[f"regression.{name}"].passed for name in regression] == [True, False, False]
    assert (checks["regression.recall"].value, checks["regression.recall"].case_ids) == (
        1 / 3,
        ids((0, 20)),
    )


def test_an_error_may_cost_more_for_one_answer():
    def cost(error):
        automation = {"threshold": 0.9, "cost": {"error": error, "review": 0.1}}
        return {"automation": automation, "gates": {"cost": {"max": 3.114}}}

    for error in ({"fine": 50, "fraud": 2}, {"fine": 50, "default": 2}):
        check = judge(FRAUD, **cost(error)).checks["cost"]
        assert (check.value, check.passed) == ((6 * 50 + 5 * 2 + 1.4) / 100, True)
    assert "'fraud' is automated, and its error has no cost" in refusal(FRAUD, **cost({"fine": 50}))


def test_distance():
    rows = [rated([0.9, 0.1, 0], gold) for gold in [0] * 30 + [1] * 6 + [2] * 4]
    check = judge(rows, question=LEVELS, gates={"distance": {"max": 0.3}}).checks["distance"]
    assert (check.value, check.case_ids) == (0.35, ids((36, 40), (30, 36)))
    assert check.interval[0] < 0.35 < check.interval[1]
    assert "needs a Score" in refusal(FRAUD, gates={"distance": {"max": 0.3}})


def test_wrong_answers_that_move_farther_off_are_a_regression_by_default():
    before, after = (
        [rated([1, 0, 0], 0)] * 60 + [rated(shares, 0)] * 20 for shares in ([0, 1, 0], [0, 0, 1])
    )
    checks = compare(before, after, question=LEVELS).checks
    assert (checks["regression.accuracy"].passed, checks["regression.distance"].passed) == (
        True,
        False,
    )
    assert checks["regression.distance"].value == 0.25


def test_a_flip_is_a_change_of_answer_or_of_automation():
    first = numbered(said("a", "a", 0.95, 50))
    second = numbered(said("b", "a", 0.95, 2) + said("a", "a", 0.89, 3) + said("a", "a", 0.91, 35))
    rows = [row | {"repeat": repeat} for repeat, run in enumerate((first, second)) for row in run]
    keys = {"automation": {"threshold": 0.9}, "gates": {"flip_rate": {"max": 0.1}}}
    check = judge(rows, **keys).checks["flip_rate"]
    assert (check.value, check.case_ids) == (0.125, ids((0, 5)))
    assert check.interval == pytest.approx(exact(5, 40, 0.05))
    assert "--repeats" in judge(first, **keys).checks["flip_rate"].message


def timed(milliseconds):
    return [
        row | {"latency_ms": value}
        for row, value in zip(block(0.9, 1000, 900), milliseconds, strict=False)
    ]


@pytest.mark.parametrize("quantile", [None, 0.5])
def test_latency_is_a_quantile_between_order_statistics(quantile):
    values = np.random.default_rng(0).lognormal(5, 0.5, 300).round(3)
    gate = {"max": 100} | ({"quantile": quantile} if quantile else {})
    check = judge(timed(values.tolist()), gates={"latency": gate}).checks["latency"]
    assert check.value == np.quantile(values, quantile or 0.95, method="inverted_cdf")
    assert check.interval == tuple(
        quantile_test(values, p=quantile or 0.95).confidence_interval(0.9)
    )
    assert check.case_ids[0] == f"c{values.argmax():03}"


def test_latency_counts_slow_failures_and_is_not_judged_on_part_of_the_calls():
    gates = {"latency": {"max": 500}}
    assert (
        judge(timed([100] * 40) + [failed(latency_ms=30_000)] * 3, gates=gates)
        .checks["latency"]
        .value
        == 30_000
    )
    assert (
        "10 of 50 answered rows have no"
        in judge(timed([100] * 40 + [None] * 10), gates=gates).checks["latency"].message
    )
    certified = {"latency": {"max": 500, "decide": "certified"}}
    assert [
        judge(timed([100] * cases), gates=certified).checks["latency"].passed for cases in (58, 59)
    ] == [False, True]


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        ({"spend": 0.002, "usage": {"cost": 1, "input_tokens": 1}}, 2),
        ({"usage": {"cost": 0.0001, "input_tokens": 1}}, 0.1),
        ({"provider_metadata": {"gateway": {"cost": "0.0003"}}}, 0.3),
        ({"usage": {"input_tokens": 500}}, 0.021),
        ({"usage": {"inputTokens": 500}}, 0.021),
        ({}, None),
    ],
)
def test_spend_is_for_a_thousand_cases(fields, value):
    check = judge(
        block(0.9, 40, 36, **fields), gates={"spend": {"max": value or 1, "price": 0.042}}
    ).checks["spend"]
    assert (check.value, check.passed) == (value, value is not None)


def test_slower_and_dearer_calls_are_regressions():
    def run(factor):
        return [
            row | {"spend": row["latency_ms"] / 1e6}
            for row in timed([factor * (100 + place) for place in range(200)])
        ]

    regression = {"latency": 50, "spend": 0.05}
    for factor, passes in ((1.1, True), (2, False)):
        checks = compare(run(1), run(factor), regression=regression).checks
        assert [checks[f"regression.{name}"].passed for name in regression] == [passes] * 2
    assert (checks["regression.latency"].value, checks["regression.spend"].value) == pytest.approx(
        (289, 0.1995)
    )
