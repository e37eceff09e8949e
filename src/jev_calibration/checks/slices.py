"""One check for a gate over all the values of a slice."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from jev_calibration import limits
from jev_calibration.arrays import MISSING
from jev_calibration.checks.check import Check, SliceValue
from jev_calibration.checks.verdict import Risk, evidence_of, judge, not_judged
from jev_calibration.contract.model import Gate, Slice
from jev_calibration.errors import listing, quoted
from jev_calibration.metrics.metric import Measurement, Metric
from jev_calibration.metrics.offenders import Offenders
from jev_calibration.metrics.sample import NO_VALUE, Sample
from jev_calibration.runs.extract import Field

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
    # A slice with k values tests each at 1/k of the check's false-alarm rate (Bonferroni).
    risk = replace(risk, of_breach=risk.of_breach / max(len(parts), 1))
    values, counted, small, limit = [], [], [], gate.exact_limit
    for value, sample in parts.items():
        measurement = metric(sample, limit, **gate.options)
        cases = len(sample) if measurement.cases is None else measurement.cases
        too_small = _is_too_small(gate, metric, value, sample, measurement, cases)
        if metric.labelled and value != NO_VALUE and (outage := _outage(sample)):
            measurement, too_small = replace(measurement, unjudged=outage), False
        judged = replace(measurement, unjudged=None) if too_small else measurement
        check = judge(gate, judged, metric.unit, risk, cases)
        if too_small and check.evidence != "breach":
            check = replace(check, passed=True, offenders=Offenders())
            small += [(value, check)] if check.interval and not measurement.unjudged else []
        else:
            counted.append((value, check))
        figures = check.value, check.interval, check.evidence
        values.append(SliceValue(value, cases, check.passed, too_small, *figures, check.offenders))
    if not counted and gate.decide == "significant":
        # Only a breach beyond noise would fail a large value too, so the small ones are judged.
        counted = small
    if not counted:
        reason = f"no value of the slice has enough cases: it takes {SMALL}, and what the gate"
        reason += " itself needs"
        return replace(not_judged(gate, reason, metric.unit), values=values)
    return _combined(gate, counted, values)


def _outage(sample: Sample) -> str | None:
    """A value with no answer at all is left to the rule for values that have no valid case."""
    lacking = len(sample.rows) >= SMALL and 0 < len(sample) < len(sample.rows)
    return sample.outage(sample.rows) if lacking else None


def _is_too_small(
    gate: Gate, metric: Metric, value: str, sample: Sample, measurement: Measurement, cases: int
) -> bool:
    """Whether a value counts only when its breach is beyond noise."""
    if measurement.unjudged is None or (
        len(sample.answered)
        and cases < SMALL
        and (len(sample) or not metric.labelled or len(sample.answered) < SMALL)
    ):
        return cases < SMALL
    if not len(
        sample.answered if sample.contract.sampling or not metric.labelled else sample.valid
    ):
        # Fail a value that has 30 or more rows and no valid case. `(none)` is exempt, because
        # failed rows often lack the field.
        return len(sample.rows) < SMALL or value == NO_VALUE
    # An answer that is excluded from automation has nothing there to judge.
    excluded = (
        metric.needs in ("automation", "cost") and not sample.run.eligible[sample.answered].any()
    )
    return excluded or (gate.decide == "significant" and metric.labelled and not sample.wrong.all())


def _combined(gate: Gate, counted: list[tuple[str, Check]], values: Sequence[SliceValue]) -> Check:
    """The slice's figure is that of its worst value."""
    sign, worse = (1, max) if gate.bound == "max" else (-1, min)
    counted.sort(
        key=lambda pair: (pair[1].passed, pair[1].value is None, -sign * (pair[1].value or 0))
    )
    worst_value, worst = counted[0]
    broken = [value for value, check in counted if not check.passed]
    intervals = [check.interval for _, check in counted if check.interval]
    interval = None
    if len(intervals) == len(counted):
        interval = (worse(low for low, _ in intervals), worse(high for _, high in intervals))
    evidence = interval and evidence_of(interval, gate)
    sizes = {value.name: value.cases for value in values}
    growths = [check.cases_needed / sizes[value] for value, check in counted if check.cases_needed]
    needed = None
    if evidence == "unclear" and growths:
        growth = growths[0] if worst.cases_needed and not worst.passed else max(growths)
        needed = int(float(f"{growth * sum(sizes.values()):.2g}"))
    lead = f"for {quoted(worst_value)}" if broken else f"at worst, for {quoted(worst_value)}"
    others = f"; also broken for {listing(map(quoted, broken[1:]), 10)}" if broken[1:] else ""
    offenders = Offenders.chain(check.offenders for _, check in counted)
    worst = replace(worst, message=f"{lead}, {worst.message}{others}", offenders=offenders)
    return replace(worst, interval=interval, evidence=evidence, cases_needed=needed, values=values)
