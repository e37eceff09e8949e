"""Turns a measurement and a limit into a verdict. This is the only place that compares them."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import ceil, floor, isfinite, isnan, log, log10

from msgspec import Struct

from jev_calibration.checks.check import Check, Evidence
from jev_calibration.checks.figures import Unit, figure, limit_figure
from jev_calibration.checks.metric import Measurement, Metric
from jev_calibration.checks.offenders import Offenders
from jev_calibration.checks.sample import Sample
from jev_calibration.contract.model import Contract, Gate
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.bounds import ALPHA, Bounds, Interval


class Risk(Struct, frozen=True):
    """The chance of error allowed at each end of an interval."""

    of_breach: float = ALPHA
    of_within: float = ALPHA

    @classmethod
    def of(cls, gate: Gate, significant_checks: int) -> "Risk":
        """The `significant` checks share one alpha, so that together they rarely cry wolf."""
        alpha = ALPHA / significant_checks if gate.decide == "significant" else ALPHA
        return cls(alpha, alpha)

    def interval(self, bounds: Bounds, gate: Gate, growth: float = 1.0) -> Interval:
        toward_breach = bounds(self.of_breach, growth)
        toward_within = (
            toward_breach if self.of_within == self.of_breach else bounds(self.of_within, growth)
        )
        low, high = (
            (toward_breach, toward_within)
            if gate.bound == "max"
            else (toward_within, toward_breach)
        )
        return float(low[0]), float(high[1])


def beyond(value: Fraction | float, gate: Gate) -> bool:
    """A value equal to its limit is not beyond it."""
    limit = gate.limit if isinstance(value, float) else gate.exact_limit
    return value > limit if gate.bound == "max" else value < limit


def evidence_of(interval: Interval, gate: Gate) -> Evidence:
    ends = [beyond(end, gate) for end in interval]
    return "breach" if all(ends) else "unclear" if any(ends) else "within"


def judge(
    name: str, gate: Gate, measurement: Measurement, unit: Unit, risk: Risk, cases: int
) -> Check:
    value, bounds, unjudged = measurement.value, measurement.bounds, measurement.unjudged
    if value is None or not isfinite(value):
        return not_judged(name, gate, unjudged or "the metric gave no number", unit)
    if bounds is None and gate.decide != "measured":
        unjudged = f"`decide: {gate.decide}` needs an interval, and this metric gives none"
    if unjudged:
        return not_judged(name, gate, unjudged, unit)
    value = value if isinstance(value, Fraction) else float(value)
    interval = bounds and risk.interval(bounds, gate)
    if interval and any(map(isnan, interval)):
        return not_judged(name, gate, "the metric's interval is not a pair of numbers", unit)
    evidence = interval and evidence_of(interval, gate)
    passed = {
        "measured": not beyond(value, gate),
        "significant": evidence != "breach",
        "certified": evidence == "within" and not beyond(value, gate),
    }[gate.decide]
    needed = None
    if bounds and interval and evidence == "unclear":
        needed = _cases_needed(
            float(value), interval, bounds, gate, risk, measurement.cases or cases
        )
    finding = (measurement.finding or f"{gate.metric} is {{}}").replace(
        "{}", figure(float(value), unit, gate.limit), 1
    )
    rule = "the limit is" if gate.bound == "max" else "the minimum is"
    return Check(
        name=name,
        passed=passed,
        message=f"{finding}; {rule} {limit_figure(gate.limit, unit)}",
        value=float(value),
        limit=gate.limit,
        bound=gate.bound,
        unit=unit,
        decide=gate.decide,
        interval=interval,
        evidence=evidence,
        cases_needed=needed,
        line=gate.line,
        bins=measurement.bins,
        offenders=Offenders() if passed else measurement.offenders(),
    )


def judge_gates(
    sample: Sample,
    gates: Sequence[Gate],
    table: Mapping[str, Metric],
    significant: int | None = None,
) -> list[Check]:
    """`significant` is the number of checks that share an alpha, if there are more than these."""
    shares = significant or sum(gate.decide == "significant" for gate in gates)
    checks = []
    for gate in gates:
        metric = table[gate.metric]
        measurement = metric(sample, gate.exact_limit)
        checks.append(
            judge(gate.metric, gate, measurement, metric.unit, Risk.of(gate, shares), len(sample))
        )
    return checks


def bin_evidence(each: Bin, contract: Contract) -> Evidence:
    """Of the size of a bin's gap, against the limit of `bin_gap`, else of `ece`, else 0."""
    limits = {gate.metric: gate.limit for gate in contract.gates}
    low, high = (end - each.mean_score for end in each.interval)
    size = max(low, -high, 0.0), max(high, -low)
    return evidence_of(size, Gate("bin_gap", "max", limits.get("bin_gap", limits.get("ece", 0.0))))


def not_judged(name: str, gate: Gate, reason: str, unit: Unit = "number") -> Check:
    message = f"not judged: {reason.removesuffix('.')}"
    return Check(
        name=name,
        passed=False,
        message=message,
        limit=gate.limit,
        bound=gate.bound,
        unit=unit,
        decide=gate.decide,
        line=gate.line,
    )


def _cases_needed(
    value: float, interval: Interval, bounds: Bounds, gate: Gate, risk: Risk, cases: int
) -> int | None:
    """The cases at which the interval's arm toward the limit would no longer reach it."""
    distance, end = abs(value - gate.limit), int(value < gate.limit)
    if distance < 1e-9:
        return None
    # An arm shrinks as a power of the cases: the square root as a rule, faster near 0 and 1.
    # Each step learns that power from the last two arms.
    growth, excess, power = 1.0, abs(interval[end] - value) / distance, 0.5
    for _ in range(2):
        factor = min(excess ** (1 / power), 1e8)
        if abs(factor - 1) < 0.02:
            break
        growth = max(growth * factor, 1.0)
        arm = max(abs(risk.interval(bounds, gate, growth)[end] - value), 1e-12)
        power = min(max(log(excess * distance / arm) / log(factor), 0.4), 1.0)
        excess = arm / distance
    needed = max(cases * growth * excess ** (1 / power), cases + 1)
    step: int = 10 ** max(floor(log10(needed)) - 1, 0)
    return step * ceil(float(needed) / step)
