"""The checks that a run is no worse than its baseline."""

from msgspec.structs import replace

from jev_calibration.checks.check import Check
from jev_calibration.checks.verdict import Risk, judge, not_judged
from jev_calibration.contract.model import Gate
from jev_calibration.figures import Unit, figure
from jev_calibration.metrics.comparison import BaselineRun, Comparison
from jev_calibration.metrics.metric import Measurement, Metric
from jev_calibration.text import counted

_MOST_RELABELLED = 0.25


def judge_regression(
    gate: Gate, metric: Metric, baseline: BaselineRun, comparison: Comparison | None, risk: Risk
) -> Check:
    if baseline.error:
        return not_judged(gate, f"the baseline cannot be used: {baseline.error}")
    if comparison is None:
        message = f"the contract is new since {baseline.source}, so there is nothing to compare"
        return Check.of(gate, True, message)
    if metric.change is None:
        return _cases_check(gate, comparison)
    if reason := _unpairable(gate, comparison):
        return not_judged(gate, reason)
    change = metric.change(comparison.pairs)
    before, after = float(change.before), float(change.after)
    unit: Unit = "points" if metric.unit == "percent" else metric.unit
    finding = (
        f"{metric.title or metric.name} went from {figure(before, metric.unit)} to "
        f"{figure(after, metric.unit)} on {len(comparison):,} paired cases, a worsening of {{}}"
        + (" points" if unit == "points" else "")
    )
    worsening = change.worsening
    measurement = Measurement(worsening.value, worsening.bounds, finding, lambda: comparison.worse)
    return replace(
        judge(gate, measurement, unit, risk, len(comparison)), before=before, after=after
    )


def _unpairable(gate: Gate, comparison: Comparison) -> str | None:
    contract = comparison.contract
    least = contract.limit_of("cases") or 0
    if len(comparison) < least:
        return f"{counted(len(comparison), 'valid case')} are in both runs, and it takes {least:g}"
    if comparison.mismatch > _MOST_RELABELLED and not comparison.dataset_is_new:
        return (
            f"{comparison.mismatch:.0%} of the paired ids have another gold label, so they may not "
            "be the same cases. Give cases stable ids or, if they were relabelled, "
            f"{_renewal(comparison)}"
        )
    if gate.metric == "automation_error":
        before, after = (
            int(side.automated.sum()) for side in (comparison.pairs.before, comparison.pairs.after)
        )
        if not before or after < contract.bins.min_cases:
            return (
                f"{before:,} paired cases were automated and {after:,} are now; it takes "
                f"{contract.bins.min_cases:,} (`min_cases`)"
            )
    return None


def _cases_check(gate: Gate, comparison: Comparison) -> Check:
    gone, renewed = len(comparison.gone), comparison.dataset_is_new
    message = "every case of the baseline is still here"
    if gone:
        message = f"the baseline has {counted(gone, 'case')} now gone or without a label"
        if renewed:
            message += f", under the new dataset_version {comparison.contract.dataset_version}"
        else:
            message += f"; restore them, or {_renewal(comparison)}"
    if renewed:
        return Check.of(gate, True, message, value=gone, limit=None)
    return Check.of(gate, not gone, message, value=gone, offenders=comparison.gone)


def _renewal(comparison: Comparison) -> str:
    advice = "say so with a new `dataset_version`"
    if comparison.earlier_dataset_versions is None:
        advice += " and give the old one as `baseline: {path: ..., dataset_version: ...}`"
    return advice
