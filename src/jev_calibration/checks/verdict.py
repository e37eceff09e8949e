"""Turns a measurement and a limit into a verdict. This is the only place that compares them."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil, floor, isfinite, isnan, log, log10

from msgspec import Struct

from jev_calibration.checks.check import Check, Evidence
from jev_calibration.contract.model import Contract, Gate
from jev_calibration.figures import Unit, figure, limit_figure
from jev_calibration.metrics.metric import Measurement, Metric
from jev_calibration.metrics.offenders import Offenders
from jev_calibration.metrics.sample import Sample
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.bounds import ALPHA, Bounds, Ends, Interval


class Risk(Struct, frozen=True):
    """The chance of error allowed at each end of an interval."""

    of_breach: float = ALPHA
    of_within: float = ALPHA

    @classmethod
    def of(cls, gate: Gate, together: Sequence[Gate]) -> "Risk":
        """The `significant` checks split one alpha (Bonferroni), so they rarely cry wolf."""
        sharing = sum(
            other.decide == "significant" and other.kind != "monitor" for other in together
        )
        alpha = ALPHA / max(sharing, 1) if gate.decide == "significant" else ALPHA
        return cls(alpha, alpha)

    def interval(self, bounds: Bounds, gate: Gate, growth: float = 1.0) -> Interval:
        below, above = (self.of_breach, self.of_within)[:: 1 if gate.bound == "max" else -1]
        if isinstance(bounds, Ends):
            return float(bounds.lower(below, growth)), float(bounds.upper(above, growth))
        ends = {risk: bounds(risk, growth) for risk in {below, above}}
        return float(ends[below][0]), float(ends[above][1])


def beyond(value: Fraction | float, gate: Gate) -> bool:
    """A value equal to its limit is not beyond it."""
    limit = gate.limit if isinstance(value, float) else gate.exact_limit
    return value > limit if gate.bound == "max" else value < limit


def evidence_of(interval: Interval, gate: Gate) -> Evidence:
    ends = [beyond(end, gate) for end in interval]
    return "breach" if all(ends) else "unclear" if any(ends) else "within"


def judge(gate: Gate, measurement: Measurement, unit: Unit, risk: Risk, cases: int) -> Check:
    value, bounds, unjudged = measurement.value, measurement.bounds, measurement.unjudged
    if value is None or not isfinite(value):
        return not_judged(gate, unjudged or "the metric gave no number", unit)
    if bounds is None and gate.decide != "measured":
        unjudged = f"`decide: {gate.decide}` needs an interval, and this metric gives none"
    if unjudged:
        return not_judged(gate, unjudged, unit)
    value = value if isinstance(value, Fraction) else float(value)
    interval = bounds and risk.interval(bounds, gate)
    if interval and any(map(isnan, interval)):
        return not_judged(gate, "the metric's interval is not a pair of numbers", unit)
    evidence = interval and evidence_of(interval, gate)
    held = not beyond(value, gate)
    passed = {
        "measured": held,
        "significant": evidence != "breach",
        "certified": evidence == "within" and held,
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
    return Check.of(
        gate,
        passed,
        f"{finding}; {rule} {limit_figure(gate.limit, unit)}"
        + (f". {measurement.advice}" if measurement.advice and not passed else ""),
        value=float(value),
        unit=unit,
        interval=interval,
        evidence=evidence,
        cases_needed=needed,
        bins=measurement.bins,
        offenders=Offenders() if passed else measurement.offenders(),
    )


def judge_gate(sample: Sample, gate: Gate, metric: Metric, risk: Risk) -> Check:
    measurement = metric(sample, gate.exact_limit, **gate.options)
    is_part = len(sample.rows) < len(sample.run)
    if is_part and metric.labelled and (outage := sample.outage(sample.rows)):
        return not_judged(gate, outage, metric.unit)
    return judge(gate, measurement, metric.unit, risk, len(sample))


def bin_evidence(bin: Bin, contract: Contract) -> Evidence:
    """Of the size of a bin's gap, against the limit of `bin_gap`, else of `ece`, else 0."""
    limits = (*map(contract.limit_of, ("bin_gap", "ece")), 0.0)
    gate = Gate("bin_gap", "max", next(limit for limit in limits if limit is not None))
    low, high = (end - bin.mean_score for end in bin.interval)
    return evidence_of((max(low, -high, 0.0), max(high, -low)), gate)


def not_judged(gate: Gate, reason: str, unit: Unit = "number") -> Check:
    return Check.of(gate, False, f"not judged: {reason.removesuffix('.')}", unit=unit)


def _cases_needed(
    value: float, interval: Interval, bounds: Bounds, gate: Gate, risk: Risk, cases: int
) -> int | None:
    """The cases at which the interval's arm toward the limit would no longer reach it."""
    distance, end = abs(value - gate.limit), int(value < gate.limit)
    if distance < 1e-9 or not isfinite(interval[end]):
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
