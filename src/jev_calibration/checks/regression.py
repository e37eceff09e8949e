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
    if reason := _too_few(gate, comparison):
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


def _too_few(gate: Gate, comparison: Comparison) -> str | None:
    contract = comparison.contract
    least = next(each.limit for each in contract.gates if each.metric == "cases")
    if len(comparison) < least:
        return f"{counted(len(comparison), 'valid case')} are in both runs, and it takes {least:g}"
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
    gone, now = len(comparison.gone), comparison.contract.dataset_version
    stated = comparison.before_contract.dataset_version
    before = [stated] if stated else list(comparison.before.dataset_versions)
    # A baseline file that names no version cannot show that today's is a new one.
    known = bool(before) or comparison.before_contract.path != comparison.contract.path
    renewed = now is not None and known and now not in before
    message = "every case of the baseline is still here"
    if gone:
        message = (
            f"{counted(gone, 'case')} of the baseline {'is' if gone == 1 else 'are'} gone or lost "
            "the label"
        )
        if renewed:
            message += f", under the new dataset_version {now}"
        else:
            message += "; restore them, or say so with a new `dataset_version`"
            message += (
                ""
                if known
                else " and give the old one as `baseline: {path: ..., dataset_version: ...}`"
            )
    passed = not gone or renewed
    check = Check(
        name=name,
        passed=passed,
        message=message,
        value=gone,
        limit=None if renewed else 0,
        line=gate.line,
    )
    return check if passed else replace(check, offenders=comparison.gone)
