"""From a measurement to a verdict: alone, and over the values of a slice."""

import pytest
from report_support import report_of
from scipy import stats
from support import block, calibrated, judge, write_contract

from jev_calibration import CalibrationError, Measurement, Metric, evaluate, limits

pytestmark = pytest.mark.usefixtures("folder")


def judged(measurement, limit, **keys):
    """The check of a metric that gives this measurement of 120 cases."""
    contract = write_contract(".", calibrated(), gates={"mine": {"max": limit}}, **keys)
    return evaluate(contract, metrics=[Metric("mine", lambda *_: measurement)]).checks["mine"]


def by_language(gate, *blocks, **keys):
    rows = [row for name, *shape in blocks for row in block(*shape, language=name)]
    result = judge(rows, slices={"language": {"field": "language", "gates": gate}}, **keys)
    return result.checks[f"{next(iter(gate))}[language]"]


@pytest.mark.parametrize(
    ("decide", "value"), [("measured", 0.1), ("significant", None), ("certified", None)]
)
def test_only_measured_can_do_without_an_interval(decide, value):
    found = judged(Measurement(0.1), 0.2, decide=decide)
    assert (found.value, found.passed) == (value, value is not None)


@pytest.mark.parametrize("limit", [0.08, 0.12])
@pytest.mark.parametrize(
    ("arm", "power", "needed"),
    [(0.047, 0.5, 670), (0.047, 0.7, 410), (0.047, 1, 290), (0.047, 0.4, 1100), (0.021, 0.5, 140)],
)
def test_the_cases_needed_follow_the_arm_and_are_rounded_up(limit, arm, power, needed):
    # 120 · (arm / 0.02)^(1 / power) is 663, 407, 282, 1016 and 132.3.
    def bounds(alpha, growth):
        return 0.1 - arm / growth**power, 0.1 + arm / growth**power

    assert judged(Measurement(0.1, bounds), limit).cases_needed == needed


def test_a_slice_needs_the_growth_of_its_slowest_value_and_not_of_its_widest():
    # Against a distance of 0.01, `de` needs 5 times its cases, `en` 4^2.5 = 32, and `fr` 1.21.
    arms = {40: (0.05, 1), 50: (0.04, 0.4), 60: (0.011, 0.5)}

    def measure(sample, limit):
        arm, power = arms[len(sample)]
        return Measurement(0.1, lambda _, growth: (0.0, 0.1 + arm / growth**power))

    sizes = {"de": 40, "en": 50, "fr": 60}
    rows = [row for name, size in sizes.items() for row in block(0.8, size, 30, language=name)]
    slices = {"language": {"field": "language", "gates": {"mine": {"max": 0.11}}}}
    result = evaluate(write_contract(".", rows, slices=slices), metrics=[Metric("mine", measure)])
    assert result.checks["mine[language]"].cases_needed == pytest.approx(32 * 150, rel=0.1)


@pytest.mark.parametrize(
    ("decide", "worst", "growth"),
    [("significant", 0.15, 4), ("measured", 0.15, 4), ("certified", 0.1, 100)],
)
def test_one_breach_settles_a_slice_but_a_pass_takes_every_value(decide, worst, growth):
    # Over the limit of 0.11, `de` needs (0.08 / 0.04)² = 4 times its cases, and under it 64.
    # `en` needs (0.2 / 0.02)² = 100 times.
    figures = {40: (worst, 0.08), 60: (0.09, 0.2)}

    def measure(sample, limit):
        value, arm = figures[len(sample)]
        return Measurement(value, lambda _, by: (value - arm / by**0.5, value + arm / by**0.5))

    rows = [*block(0.8, 40, 30, language="de"), *block(0.8, 60, 30, language="en")]
    slices = {"language": {"field": "language", "gates": {"mine": {"max": 0.11, "decide": decide}}}}
    result = evaluate(write_contract(".", rows, slices=slices), metrics=[Metric("mine", measure)])
    assert result.checks["mine[language]"].cases_needed == pytest.approx(growth * 100, rel=0.11)


def test_an_interval_that_ends_on_the_limit_needs_one_more_case():
    def bounds(alpha, growth):
        return 0.5 - 0.25 / growth**0.5, 0.5 + 0.25 / growth**0.5

    found = judged(Measurement(0.5, bounds, cases=7), 0.25)
    assert (found.evidence, found.cases_needed) == ("unclear", 8)


def test_gates_and_slices_share_one_alpha():
    gate = {"accuracy": {"min": 0.5}}
    slices = {"language": {"field": "language", "gates": gate}}
    rows = block(0.8, 100, 80, language="de")
    checks = judge(rows, gates=gate, slices=slices, decide="significant").checks
    exact = stats.binomtest(80, 100).proportion_ci(0.95)
    assert checks["accuracy"].interval == pytest.approx(exact)
    assert checks["accuracy[language]"].interval == pytest.approx(exact)


def test_asserted_gates_share_an_alpha_of_their_own():
    # 70 of 100 is below 0.78 beyond noise at 5%, and not at 2.5%.
    assert 0.025 < stats.binom.cdf(70, 100, 0.78) < 0.05
    result = judge(block(0.7, 100, 70))
    accuracy = {"min": 0.78, "decide": "significant"}
    result.assert_gates(accuracy=accuracy, ece={"max": 0.5, "decide": "significant"})
    with pytest.raises(AssertionError, match="accuracy is 70"):
        result.assert_gates(accuracy=accuracy, ece={"max": 0.5}, brier={"max": 0.5})


def test_with_no_limit_on_gaps_a_bin_is_held_against_zero():
    result = judge(block(0.7, 100, 70) + block(0.9, 100, 60), gates={"accuracy": {"min": 0.5}})
    assert [bin.evidence for bin in report_of(result).bins] == ["unclear", "breach"]


def test_a_slice_under_a_minimum_shows_its_lowest_value():
    found = by_language({"accuracy": {"min": 0.5}}, ("de", 0.8, 50, 45), ("en", 0.8, 50, 35))
    assert (found.passed, found.value) == (True, 0.7)


def test_a_slice_shows_a_broken_value_before_one_that_cannot_be_judged():
    found = by_language(
        {"automation_error": {"max": 0.05}},
        ("de", 0.5, 50, 25),
        ("en", 0.9, 50, 40),
        automation={"threshold": 0.9},
        decide="certified",
    )
    assert (found.passed, found.value, found.interval) == (False, 0.2, None)


@pytest.mark.parametrize(
    ("rights", "deciding"),
    [
        # One breach settles a slice that fails, but one that passes must clear every value.
        ((70, 76), 70),
        ((77, 80), 77),
    ],
)
def test_the_cases_that_would_settle_a_slice(rights, deciding):
    blocks = [(f"l{right}", 0.8, 100, right) for right in rights]
    found = by_language({"accuracy": {"min": 0.75}}, *blocks)

    def settled(size):
        right = size * deciding / 100
        return (
            stats.beta.ppf(0.05, right, size - right + 1) >= 0.75
            or stats.beta.isf(0.025, right + 1, size - right) < 0.75
        )

    assert settled(found.cases_needed / 2 * 1.03)
    assert not settled(found.cases_needed / 2 * 0.85)


def test_a_small_value_of_a_passing_slice_can_be_the_one_that_takes_most_cases():
    gate, large, small = {"accuracy": {"min": 0.75}}, ("de", 0.8, 400, 312), ("en", 0.8, 40, 32)
    found = by_language(gate, large, small)
    # 80% clears 75% at about 210 cases, which is over five times the 40; 78% takes about 580.
    assert found.value == 0.78
    assert 5 * 440 < found.cases_needed < 6 * 440


def test_a_plain_breach_needs_no_more_cases_whatever_the_other_values():
    found = by_language({"accuracy": {"min": 0.75}}, ("de", 0.8, 100, 40), ("en", 0.8, 100, 77))
    assert (found.evidence, found.cases_needed) == ("breach", None)


@pytest.mark.parametrize(
    ("decide", "cases", "too_small"),
    [("measured", 29, True), ("measured", 30, False), ("certified", 29, True)],
)
def test_a_value_that_cannot_be_judged_is_excused_only_under_thirty_cases(decide, cases, too_small):
    found = by_language(
        {"automation_error": {"max": 0.05}},
        ("de", 0.5, cases, 15),
        ("en", 0.9, 200, 200),
        automation={"threshold": 0.9},
        decide=decide,
    )
    assert (found.values[0].too_small, found.passed) == (too_small, too_small)


def test_a_large_value_is_not_small_because_only_a_plain_breach_fails():
    found = by_language({"ece": {"max": 0.05}}, ("de", 0.8, 100, 80), decide="significant")
    assert not found.values[0].too_small


def test_one_excluded_answer_does_not_excuse_a_value_from_an_automation_gate():
    other = {"expected": "a", "actual": {"choice": "other", "confidence": 0.9}, "language": "de"}
    rows = [other, *block(0.5, 50, 25, language="de"), *block(0.9, 50, 50, language="en")]
    slices = {"language": {"field": "language", "gates": {"automation_error": {"max": 0.05}}}}
    result = judge(rows, slices=slices, automation={"threshold": 0.9, "exclude": ["other"]})
    assert not result.checks["automation_error[language]"].passed


def test_a_slice_may_have_as_many_values_as_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "SLICE_VALUES", 3)
    blocks = [(name, 0.8, 30, 24) for name in "abcd"]
    assert len(by_language({"ece": {"max": 0.1}}, *blocks[:3]).values) == 3
    with pytest.raises(CalibrationError, match="has over 3 values"):
        by_language({"ece": {"max": 0.1}}, *blocks)


def test_a_missing_lock_comes_with_its_remedy():
    found = judge(calibrated(), model="jev-1.14.0").checks["contract"]
    assert not found.passed
    assert found.message.endswith("this very contract: `jev-calibration freeze demo.jev.yaml`")
