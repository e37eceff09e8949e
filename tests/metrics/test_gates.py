"""Each gate's value, cases and edge rules, and the three ways to decide."""

import pytest
from report_support import report_of
from scipy import stats
from support import (
    block,
    calibrated,
    check,
    choice,
    failed,
    inverted,
    judge,
    noul_block,
    write_contract,
)

from jev_calibration import Measurement, Metric, evaluate

pytestmark = pytest.mark.usefixtures("folder")

NOUL = {"type": "noul"}
AT_90 = {"threshold": 0.9}


@pytest.mark.parametrize(
    ("name", "value", "offenders"),
    [
        ("accuracy", 0.8, 40),
        ("auroc", 0.734375, 40),
        ("brier", 0.136, 40),
        ("brier_skill", 0.15, 40),
        ("coverage", 0.625, 10),
        ("automation_error", 0.08, 10),
    ],
)
def test_a_gate_passes_on_its_limit_and_fails_past_it(name, value, offenders):
    rows = block(0.6, 75, 45) + block(0.92, 125, 115)
    on = check(name, rows, value, automation=AT_90)
    assert (on.value, on.passed, on.case_ids) == (value, True, [])
    past = check(name, rows, value + (0.001 if on.bound == "min" else -0.001), automation=AT_90)
    assert not past.passed
    assert len(past.case_ids) == offenders
    assert past.case_ids[0] == "c190"


def test_a_model_that_always_says_the_base_rate_is_caught():
    gates = {"ece": {"max": 0.01}, "auroc": {"min": 0.6}, "brier_skill": {"min": 0.05}}
    checks = judge(block(0.8, 1000, 800), gates=gates, decide="significant").checks
    assert checks["ece"].passed
    assert (checks["auroc"].value, checks["auroc"].passed) == (0.5, False)
    assert (checks["brier_skill"].value, checks["brier_skill"].passed) == (0, False)


@pytest.mark.parametrize("name", ["auroc", "brier_skill"])
@pytest.mark.parametrize("right", [0, 40])
def test_one_outcome_cannot_be_ranked(name, right):
    found = check(name, block(0.9, 40, right), 0)
    assert (found.value, found.passed) == (None, False)


def test_bin_gap_sees_both_directions():
    found = check("bin_gap", block(0.5, 40, 32) + block(0.7, 40, 28) + block(0.9, 40, 28), 0.1)
    assert found.value == 0.3
    assert "above the mean score in bin 0.50–0.60" in found.message
    assert found.case_ids == [f"c{place:03}" for place in (*range(32), *range(108, 120))]
    assert check("bin_gap", block(0.5, 40, 32), 0.3).passed


def test_bin_gap_needs_a_full_bin():
    assert check("bin_gap", block(0.5, 19, 10) + block(0.9, 19, 17), 0.1).value is None
    assert check("bin_gap", block(0.5, 20, 10) + block(0.9, 19, 17), 0.1).value == 0


def test_cost_sends_failures_to_review():
    rows = [
        *block(0.95, 50, 47),
        *block(0.6, 45, 20),
        *[failed()] * 5,
        choice(0.95) | {"expected": None},
    ]
    found = check("cost", rows, 0.7, automation=AT_90 | {"cost": {"error": 10, "review": 1}})
    assert (found.value, found.passed) == (0.8, False)
    assert found.case_ids == ["c047", "c048", "c049"]
    assert found.interval[0] < 0.8 < found.interval[1] < 10


def test_failure_rate_counts_failed_and_invalid_rows():
    invalid = {"expected": "a", "actual": {"type": "noul", "noul": 0.5}}
    rows = [failed(), invalid, choice(0.5, edited=True), *block(0.9, 97, 90)]
    found = check("failure_rate", rows, 0.01)
    assert (found.value, found.case_ids) == (0.02, ["c000", "c001"])


@pytest.mark.parametrize("name", ["ordering", "automation_gap", "bin_gap"])
@pytest.mark.parametrize(("cases", "right", "passes"), [(15, 0, False), (3, 2, True)])
def test_a_sparse_bin_counts_only_beyond_noise(name, cases, right, passes):
    rows = block(0.7, 500, 350) + block(0.85, 500, 425) + block(0.99, cases, right)
    found = check(name, rows, 0.1, automation={"threshold": 0.8})
    assert found.passed == passes
    assert len(found.case_ids) == (0 if passes else 15)
    assert (found.value > 0.8) != passes


def test_the_region_as_a_whole_counts_when_its_bins_are_sparse():
    rows = block(0.75, 15, 9) + block(0.85, 15, 10) + block(0.95, 15, 12) + block(0.5, 20, 0)
    found = check("automation_gap", rows, 0.1, automation={"threshold": 0.7})
    assert found.value == pytest.approx(0.85 - 31 / 45)
    assert len(found.case_ids) == 14


def test_a_bin_is_cut_down_to_its_automated_cases():
    other = {"expected": "a", "actual": {"choice": "Other", "confidence": 0.99}}
    rows = block(0.91, 30, 0) + block(0.95, 40, 34) + [other] * 30
    automation = {"threshold": 0.95, "exclude": ["other"]}
    result = judge(rows, automation=automation, gates={"automation_gap": {"max": 0.09}})
    assert result.checks["automation_gap"].value == 0.1
    assert len(result.checks["automation_gap"].case_ids) == 6
    assert (result.population.valid, result.metrics["coverage"]) == (100, 0.4)
    assert [each.count for each in result.diagnosis.eligible_bins] == [70]


def test_underconfidence_is_no_automation_gap():
    assert check("automation_gap", block(0.9, 50, 50), 0, automation=AT_90).value == 0


def test_a_nouls_overconfidence_is_toward_the_nearer_end():
    rows = noul_block(0.05, 100, 20) + noul_block(0.95, 100, 100)
    automation = {"yes_at": 0.9, "no_at": 0.05}
    for bins in ({"count": 1}, {"count": 2}):
        found = check("automation_gap", rows, 0.1, question=NOUL, automation=automation, bins=bins)
        assert found.value == 0.15
        assert found.case_ids == [f"c{place:03}" for place in range(20)]
    assert check("automation_gap", rows, 0.1, question=NOUL, automation={"yes_at": 0.9}).passed


@pytest.mark.parametrize("name", ["automation_gap", "automation_error", "cost"])
@pytest.mark.parametrize(("automated", "judged"), [(0, False), (19, False), (20, True)])
def test_an_automation_gate_needs_min_cases(name, automated, judged):
    rows = block(0.6, 100, 60) + block(0.95, automated, automated)
    found = check(name, rows, 1, automation=AT_90 | {"cost": {"error": 1, "review": 1}})
    assert (found.passed, found.value is not None) == (judged, judged)
    assert judged or f"not judged: {automated} of" in found.message


@pytest.mark.parametrize(
    ("wrong", "evidence", "verdicts"),
    [
        (2, "within", [True, True, True]),
        (8, "unclear", [True, True, False]),
        (12, "unclear", [False, True, False]),
        (20, "breach", [False, False, False]),
    ],
)
def test_the_three_ways_to_decide(wrong, evidence, verdicts):
    for decide, passes in zip(("measured", "significant", "certified"), verdicts, strict=True):
        found = check(
            "automation_error", block(0.95, 200, 200 - wrong), 0.05, automation=AT_90, decide=decide
        )
        exact = stats.binomtest(wrong, 200).proportion_ci(0.9)
        assert (found.passed, found.evidence) == (passes, evidence)
        assert found.interval == pytest.approx(exact, abs=1e-9)
        assert (found.cases_needed is not None) == (evidence == "unclear")


def test_significant_checks_share_their_alpha_and_others_do_not():
    gates = {
        "accuracy": {"min": 0.9},
        "ece": {"max": 0.1},
        "coverage": {"min": 0.1, "decide": "measured"},
    }
    checks = judge(
        block(0.95, 200, 180), gates=gates, automation=AT_90, decide="significant"
    ).checks
    assert checks["accuracy"].interval == pytest.approx(
        stats.binomtest(180, 200).proportion_ci(0.95)
    )
    assert checks["coverage"].interval == pytest.approx(
        stats.binomtest(200, 200).proportion_ci(0.9)
    )


def test_standing_checks_ignore_the_contracts_decide():
    result = judge(calibrated() + [failed()] * 7, decide="significant")
    assert not result.checks["excluded_rate"].passed


@pytest.mark.parametrize(("cases", "wrong"), [(30, 0), (100, 3), (100, 7), (1000, 45)])
def test_the_cases_that_would_settle_a_check_do_settle_it(cases, wrong):
    needed = check(
        "automation_error", block(0.95, cases, cases - wrong), 0.05, automation=AT_90
    ).cases_needed

    def settled(size):
        errors = size * wrong / cases
        return (
            stats.beta.ppf(0.95, errors + 1, size - errors) <= 0.05
            or stats.beta.ppf(0.05, errors, size - errors + 1) > 0.05
        )

    assert settled(needed * 1.03)
    assert not settled(needed * 0.85)


def test_noise_is_told_from_a_defect():
    noisy = block(0.54, 30, 19) + block(0.69, 30, 18) + block(0.82, 30, 27) + block(0.93, 30, 26)
    result = judge(noisy, decide="significant")
    assert 0.05 < result.ece < result.metrics["ece_noise_floor"]
    assert result.checks["ece"].interval[0] == 0
    assert result.passed
    assert not judge(inverted() * 2, decide="significant").passed


def test_copies_in_a_group_are_worth_one_case():
    originals = block(0.95, 40, 36)
    copies = [
        row | {"group": f"g{place}"} for place, row in enumerate(originals) for _ in range(10)
    ]
    alone = [row | {"group": f"g{place}"} for place, row in enumerate(originals)]
    for name in ("automation_error", "ece", "brier", "bin_gap"):
        plain = check(name, originals, 0.5, automation=AT_90).interval
        assert check(name, copies, 0.5, automation=AT_90).interval == pytest.approx(plain, abs=1e-5)
        assert check(name, alone, 0.5, automation=AT_90).interval == pytest.approx(plain)


@pytest.mark.parametrize("name", ["ordering", "auroc"])
def test_groups_that_tilt_either_way_do_not_narrow_an_interval(name):
    # In half of the groups only the low score is right, and in the rest only the high one.
    rows = [
        choice(score, (score > 0.5) == group % 2, group=group)
        for group in range(400)
        for score in (0.3, 0.7)
    ]
    found = check(name, rows, 0.5)
    error = {"ordering": 1, "auroc": 0.5}[name] / 400**0.5
    assert found.interval[1] - found.value >= 1.645 * error


def test_an_interval_of_nan_is_not_judged():
    metric = Metric("mine", lambda *_: Measurement(0.9, lambda *_: (float("nan"), float("nan"))))
    contract = write_contract(
        ".", calibrated(), gates={"mine": {"max": 0.05}}, decide="significant"
    )
    assert not evaluate(contract, metrics=[metric]).passed


def test_no_errors_in_few_groups_certify_nothing():
    rows = [choice(0.99, group=place // 50) for place in range(500)]
    assert not check("automation_error", rows, 0.05, automation=AT_90, decide="certified").passed


def test_bins_carry_evidence_against_the_limit():
    result = judge(block(0.5, 2000, 1000) + block(0.7, 20, 14) + block(0.9, 100, 60))
    assert [bin.evidence for bin in report_of(result).bins] == ["within", "unclear", "breach"]


def test_diagnosis():
    def row(answer, gold, confidence):
        actual = {"choice": answer, "confidence": confidence, "probabilities": {answer: 0.5}}
        return {"expected": gold, "actual": actual}

    rows = [row("a", "b", 0.95)] * 2 + [row("c", "b", 0.9)] * 3 + [row("a", "c", 0.6)] * 5
    rows += [row("a", "a", 0.95)] * 10 + [row("a", None, 0.95)] * 15
    diagnosis = judge(rows, automation=AT_90, signal="confidence").diagnosis
    assert [(each.answer, each.expected, each.count) for each in diagnosis.confusions] == [
        ("c", "b", 3),
        ("a", "b", 2),
    ]
    assert (diagnosis.other_signal.signal, diagnosis.other_signal.ece) == ("probability", 0)
    assert [(each.threshold, each.coverage, each.wrong) for each in diagnosis.cutoffs] == [
        (0.6, 1, 10),
        (0.9, 0.75, 5),
        (0.95, 0.6, 2),
    ]
    assert diagnosis.cutoffs[-1].accuracy == pytest.approx(10 / 12)
    assert {place: each.share for place, each in diagnosis.labelled.items()} == {
        "inside": 0.5,
        "outside": 1,
    }
