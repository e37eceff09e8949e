"""One check for a gate over all the values of a slice."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from jev_calibration import limits
from jev_calibration.arrays import MISSING
from jev_calibration.checks.check import Check, SliceValue
from jev_calibration.checks.verdict import (
    Risk,
    Ruling,
    beyond,
    evidence_of,
    largest_growth,
    not_judged,
    rule_on,
)
from jev_calibration.contract.model import Gate, Slice
from jev_calibration.errors import listing, quoted
from jev_calibration.figures import Unit
from jev_calibration.metrics.metric import Measurement, Metric
from jev_calibration.metrics.sample import NO_VALUE, Offenders, Sample
from jev_calibration.runs.fields import Field

SMALL = 30


def split_by(sample: Sample, by: Slice) -> dict[str, Sample]:
    values = sample.column(Field(by.field, by.window))
    if len(values.names) > limits.SLICE_VALUES and len(values.present()) > limits.SLICE_VALUES:
        problem = f"slice {by.name} has over {limits.SLICE_VALUES:,} values, the limit."
        remedy = "Slice by a coarser field, or give a time its `window`."
        raise sample.contract.error(f"{problem} {remedy}", "slices", by.name)
    parts = dict(sample.split(values))
    if by.field == "expected" and len(gold := sample.run.gold) > 1:
        # A case counts for each of its right labels, and not just the one nearest its answer.
        for code in np.setdiff1d(gold[:, sample.rows], MISSING).tolist():
            parts[values.names[code]] = sample.where((gold == code).any(axis=0))
    if by.field == "expected" and sample.contract.sampling:
        # The rows that were never labelled are no gold label of their own.
        parts.pop(NO_VALUE, None)
    return parts


def judge_slice(gate: Gate, metric: Metric, parts: dict[str, Sample], risk: Risk) -> Check:
    """Judge a gate on each value. One that is too small counts only for a breach beyond noise."""
    # A slice with k values tests each at 1/k of the check's false-alarm rate (Bonferroni).
    risk = replace(risk, of_breach=risk.of_breach / max(len(parts), 1))
    values, counted, small, limit = [], [], [], gate.exact_limit
    for value, sample in parts.items():
        measurement = metric(sample, limit, **gate.options)
        cases = len(sample) if measurement.cases is None else measurement.cases
        too_small = _is_too_small(gate, metric, value, sample, measurement, cases)
        if metric.labelled and value != NO_VALUE and (outage := _outage(sample)):
            measurement = replace(measurement, unjudged=outage, advice=None, reason="outage")
            too_small = False
        judged = replace(measurement, unjudged=None) if too_small else measurement
        ruling = rule_on(gate, judged, risk, cases)
        excused = too_small and ruling.evidence != "breach"
        offenders = Offenders() if excused else ruling.offenders()
        figures = ruling.value, ruling.interval, ruling.evidence
        verdict = SliceValue(value, cases, excused or ruling.passed, too_small, *figures, offenders)
        values.append(verdict)
        if not excused:
            counted.append((verdict, ruling))
        elif ruling.interval and not measurement.unjudged:
            small.append((verdict, ruling))
    if not counted and gate.decide == "significant":
        # Only a breach beyond noise would fail a large value too, so the small ones are judged.
        counted = small
    if not counted:
        problem = f"no value of the slice has enough cases: it takes {SMALL}, and what the gate"
        problem += " itself needs"
        return replace(not_judged(gate, problem, reason="few_cases"), values=values)
    return _combined(gate, metric.unit, counted, values)


def _outage(sample: Sample) -> str | None:
    """Say if most of a value's calls failed. One with no valid case at all has its own rule."""
    rows = len(sample.rows)
    mostly_lacking = rows >= SMALL and 0 < len(sample) < rows / 2
    return sample.outage(sample.rows) if mostly_lacking else None


def _is_too_small(
    gate: Gate, metric: Metric, value: str, sample: Sample, measurement: Measurement, cases: int
) -> bool:
    """Whether a value counts only when its breach is beyond noise."""
    if measurement.unjudged is None:
        return cases < SMALL
    answered = len(sample.answered)
    never_labelled = metric.labelled and not len(sample) and answered >= SMALL
    if answered and cases < SMALL and not never_labelled:
        return True
    usable = answered if sample.contract.sampling or not metric.labelled else len(sample)
    if not usable:
        # Fail a value that has 30 or more rows and no valid case. `(none)` is exempt, because
        # failed rows often lack the field.
        return len(sample.rows) < SMALL or value == NO_VALUE
    # An answer that is excluded from automation has nothing there to judge.
    excluded = (
        metric.needs in ("automation", "cost") and not sample.run.eligible[sample.answered].any()
    )
    return excluded or (gate.decide == "significant" and metric.labelled and not sample.wrong.all())


def _combined(
    gate: Gate, unit: Unit, counted: list[tuple[SliceValue, Ruling]], values: Sequence[SliceValue]
) -> Check:
    """Return the check of the slice's worst value, with an interval and cases that cover all."""
    sign, worse = (1, max) if gate.bound == "max" else (-1, min)
    counted.sort(
        key=lambda pair: (pair[1].passed, pair[1].value is None, -sign * (pair[1].value or 0))
    )
    verdicts, rulings = [verdict for verdict, _ in counted], [ruling for _, ruling in counted]
    worst, worst_value = rulings[0].check(unit), quoted(verdicts[0].name)
    broken = [verdict.name for verdict in verdicts if not verdict.passed]
    intervals = [ruling.interval for ruling in rulings if ruling.interval]
    interval = None
    if len(intervals) == len(counted):
        interval = (worse(low for low, _ in intervals), worse(high for _, high in intervals))
    evidence = interval and evidence_of(interval, gate)
    needed = None
    if evidence == "unclear":
        # One breach settles the slice, but it is within its limit only once every value is.
        over = worst.value is not None and beyond(worst.value, gate)
        if growth := largest_growth(rulings[:1] if over else rulings):
            needed = int(float(f"{growth * sum(value.cases for value in values):.2g}"))
    lead = f"for {worst_value}" if broken else f"at worst, for {worst_value}"
    others = f"; also broken for {listing(map(quoted, broken[1:]), 10)}" if broken[1:] else ""
    offenders = Offenders.chain(verdict.offenders for verdict in verdicts)
    worst = worst.amended(problem=f"{lead}, {worst.problem}{others}", offenders=offenders)
    return replace(worst, interval=interval, evidence=evidence, cases_needed=needed, values=values)
