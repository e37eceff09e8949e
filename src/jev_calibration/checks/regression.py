"""The checks that a run is no worse than its baseline."""

from collections.abc import Callable

from msgspec.structs import replace

from jev_calibration.checks.check import Check
from jev_calibration.checks.comparison import Comparison, Earlier
from jev_calibration.checks.figures import Unit, figure
from jev_calibration.checks.metric import Measurement
from jev_calibration.checks.verdict import Risk, judge, not_judged
from jev_calibration.contract.model import Gate
from jev_calibration.stats import paired
from jev_calibration.text import counted

_MOST_RELABELLED = 0.25

_CHANGES: dict[str, tuple[Callable[[paired.Pairs], paired.Change], str, Unit]] = {
    "accuracy": (paired.accuracy_change, "accuracy", "points"),
    "overconfidence": (paired.overconfidence_change, "overconfidence", "points"),
    "brier": (paired.brier_change, "the Brier score", "number"),
    "automation_error": (paired.automation_error_change, "automation error", "points"),
    "ece": (paired.ece_change, "ECE", "number"),
    "coverage": (paired.coverage_change, "coverage", "points"),
}


def judge_regression(
    name: str, gate: Gate, earlier: Earlier, comparison: Comparison | None, risk: Risk
) -> Check:
    if earlier.error:
        return not_judged(name, gate, f"the baseline cannot be used: {earlier.error}")
    if comparison is None:
        message = f"the contract is new since {earlier.source}, so there is nothing to compare"
        return Check(
            name=name,
            passed=True,
            message=message,
            limit=gate.limit,
            decide=gate.decide,
            line=gate.line,
        )
    if gate.metric == "cases":
        return _cases_check(name, gate, comparison)
    if reason := _unpairable(gate, comparison):
        return not_judged(name, gate, reason)
    statistic, subject, unit = _CHANGES[gate.metric]
    change = statistic(comparison.pairs)
    before, after = float(change.before), float(change.after)
    was, now = (figure(value, "percent" if unit == "points" else unit) for value in (before, after))
    finding = (
        f"{subject} went from {was} to {now} on {len(comparison):,} paired cases, a "
        f"worsening of {{}}"
    )
    measurement = Measurement(
        change.worsening.value,
        change.worsening.bounds,
        finding + (" points" if unit == "points" else ""),
        lambda: comparison.worse,
    )
    return replace(
        judge(name, gate, measurement, unit, risk, len(comparison)), before=before, after=after
    )


def _unpairable(gate: Gate, comparison: Comparison) -> str | None:
    contract = comparison.contract
    least = next(each.limit for each in contract.gates if each.metric == "cases")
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


def _cases_check(name: str, gate: Gate, comparison: Comparison) -> Check:
    gone, renewed = len(comparison.gone), comparison.dataset_is_new
    message = "every case of the baseline is still here"
    if gone:
        message = f"the baseline has {counted(gone, 'case')} now gone or without a label"
        if renewed:
            message += f", under the new dataset_version {comparison.contract.dataset_version}"
        else:
            message += f"; restore them, or {_renewal(comparison)}"
    check = Check(
        name=name, passed=not gone or renewed, message=message, value=gone, line=gate.line
    )
    return check if renewed else replace(check, limit=0, offenders=comparison.gone)


def _renewal(comparison: Comparison) -> str:
    advice = "say so with a new `dataset_version`"
    if comparison.earlier_dataset_versions is None:
        advice += " and give the old one as `baseline: {path: ..., dataset_version: ...}`"
    return advice
