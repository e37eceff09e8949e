"""The sentences and tables that every report shares, as plain text that is not yet escaped."""

from collections.abc import Sequence

from msgspec import Struct

from jev_calibration.errors import listing
from jev_calibration.figures import Unit, figure, limit_figure, score_range
from jev_calibration.metrics.diagnosis import CONFIDENT
from jev_calibration.reports.model import BinEntry, CheckEntry, Report, ValueEntry
from jev_calibration.runs.run import Case
from jev_calibration.stats.bounds import Interval
from jev_calibration.text import counted

_SUFFIXES = {"points": " pt"}


class Table(Struct, frozen=True):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    """For each column, < for text or > for numbers."""


def interval_text(interval: Interval | None, unit: Unit) -> str:
    return " to ".join(figure(end, unit) for end in interval) if interval else ""


def status(check: CheckEntry) -> str:
    return (
        "skip"
        if check.skipped
        else "known"
        if check.accepted
        else "pass"
        if check.passed
        else "FAIL"
    )


def value_text(check: CheckEntry) -> str:
    if check.value is None:
        return "skipped" if check.skipped else "not judged"
    return figure(check.value, check.unit, check.limit) + _SUFFIXES.get(check.unit, "")


def limit_text(check: CheckEntry) -> str:
    if check.limit is None:
        return ""
    return f"{check.bound} {limit_figure(check.limit, check.unit)}{_SUFFIXES.get(check.unit, '')}"


def noise_note(report: Report, check: CheckEntry) -> str:
    """Whether the figure could be noise, and what would settle it."""
    if check.interval is None or check.unit == "count":
        return ""
    interval = f"the interval, {interval_text(check.interval, check.unit)},"
    note = {
        "breach": f"This is beyond noise: {interval} is wholly past the limit.",
        "within": f"This is within the limit beyond noise: {interval} does not reach it.",
        "unclear": f"This could be noise: {interval} includes the limit.",
    }[check.evidence or "unclear"]
    if check.evidence == "unclear":
        note += (
            f" About {check.cases_needed:,} cases would settle it."
            if check.cases_needed
            else " The figure is on its limit, so more cases would settle it only by moving it."
        )
        if check.decide == "certified":
            note += " `decide: certified` passes only when the whole interval is within the limit."
    if check.name == "ece" and (floor := report.metrics["ece_noise_floor"]) is not None:
        note += f" A perfectly calibrated model with these scores shows up to {figure(floor)}."
    return note


def verdict(report: Report) -> str:
    failed, total = len(report.failed), len(report.checks)
    others = {
        "skipped": sum(check.skipped for check in report.checks),
        "accepted as failing": sum(bool(check.accepted) for check in report.checks),
    }
    rest = "".join(f", {count} {fate}" for fate, count in others.items() if count)
    if failed:
        return f"{failed} of {total} checks failed{rest}"
    return (
        f"{total - sum(others.values())} checks passed{rest}"
        if rest
        else f"all {total} checks passed"
    )


def what_was_measured(report: Report) -> dict[str, str]:
    contract, population, rule = report.contract, report.population, report.binning
    bins = f"{rule.method}, {rule.count} asked for and {len(report.bins)} formed"
    bins += ", closed on the right" if rule.closed == "right" else ""
    cases = f"{population.valid:,} valid" + (f" in split {report.split}" if report.split else "")
    cases += f"; excluded: {population.exclusions or 'none'}"
    cases += f"; {population.other_splits:,} in other splits" if population.other_splits else ""
    if dropped := report.left_out_by_where:
        cases += f"; {counted(dropped, 'row')} left out by `where`"
    pinned = f"{contract.model} (no row names it)" if contract.model else "not named"
    dataset = f", dataset {contract.dataset_version}" if contract.dataset_version else ""
    facts = {
        "contract": f"{contract.file}, version {contract.version}{dataset}",
        "model": listing(report.models) if report.models else pinned,
        "signal": f"{score_name(report)} of a {str(contract.type).title()}"
        if report.signal
        else "",
        "outcome": report.outcome_rule,
        "fields": ", ".join(
            name if name == path else f"{name} from {path}" for name, path in report.fields.items()
        ),
        "assumed": "; ".join(report.assumptions),
        "cases": cases,
        "sampling": _sampling_text(report),
        "bins": f"{bins}; sparse under {counted(rule.min_cases, 'case')}" if report.signal else "",
        "automation": report.region.description if report.region else "",
    }
    return {name: fact for name, fact in facts.items() if fact}


def _sampling_text(report: Report) -> str:
    if (sampling := report.sampling) is None:
        return ""
    return (
        f"{counted(sampling.labelled, 'labelled case')}, worth {sampling.effective:,.0f} effective "
        f"cases, stand for {sampling.traffic:,.0f} of traffic; {sampling.description}"
    )


def score_name(report: Report) -> str:
    return "P(yes)" if report.outcome == "yes" else str(report.signal)


def figures_text(report: Report) -> str:
    parts = []
    for name, (title, unit) in report.figures.items():
        if (value := report.metrics[name]) is not None:
            floor = report.metrics.get(f"{name}_noise_floor")
            noise = "" if floor is None else f" (noise floor {figure(floor)})"
            parts.append(f"{title} {figure(value, unit)}{noise}")
    return ", ".join(parts)


def diagnosis_notes(report: Report) -> dict[str, str]:
    diagnosis, notes = report.diagnosis, {}
    if diagnosis.confusions:
        among = "automated" if report.region else f"from {CONFIDENT} up"
        pairs = (
            f"{entry.answer} → {entry.expected} ×{entry.count:,}"
            for entry in diagnosis.confusions[:5]
        )
        notes["confusions"] = f"answer → gold, {among}: {', '.join(pairs)}"
    if other := diagnosis.other_signal:
        notes["other signal"] = f"ECE is {figure(other.ece)} on {other.signal}"
    if report.population.unlabelled and diagnosis.labelled:
        shares = (
            f"{figure(entry.share, 'percent')} of {entry.answered:,} {place}"
            for place, entry in diagnosis.labelled.items()
            if entry.share is not None
        )
        notes["labelled"] = f"{' and '.join(shares)} the automation region"
    return notes


def baseline_notes(report: Report, most: int = 5) -> dict[str, str]:
    if (baseline := report.baseline) is None:
        unchecked = "none was given, so `regression` was not checked"
        return {"baseline": unchecked} if report.regression_unchecked else {}
    if baseline.paired is None:
        return {
            "baseline": next(check.message for check in report.checks if check.kind == "regression")
        }
    notes = {"baseline": f"{baseline.source}, {counted(baseline.paired, 'paired case')}"}
    if baseline.models and list(baseline.models) != list(report.models):
        notes["baseline"] += f", from the model {listing(baseline.models)}"
    if report.pinned:
        notes["pinned"] = (
            f"{report.pinned.source}, {counted(report.pinned.paired or 0, 'paired case')}"
        )
    for name, count in baseline.counts.items():
        if count:
            ids = ", ".join(getattr(baseline, name)[:most]) + (", ..." if count > most else "")
            notes[name.replace("_", " ")] = f"{count:,}: {ids}"
    if baseline.loosened:
        notes["loosened"] = "; ".join(baseline.loosened)
    return notes


def checks_table(checks: Sequence[CheckEntry]) -> Table:
    rows = []
    for check in checks:
        evidence = "" if check.unit == "count" else check.evidence or ""
        needs = f"~{check.cases_needed:,}" if check.cases_needed else ""
        rows.append(
            [status(check), check.name, value_text(check), limit_text(check), evidence, needs]
        )
    needs = "needs cases" if any(check.cases_needed for check in checks) else ""
    return Table(["", "check", "value", "limit", "evidence", needs], rows, "<<><<<")


def bins_table(report: Report, bins: Sequence[BinEntry]) -> Table:
    rows = [
        [
            score_range(bin),
            f"{bin.count:,}",
            f"{bin.hits:,}",
            figure(bin.mean_score),
            figure(bin.observed),
            f"{bin.gap:+z.3f}",
            "–".join(f"{end:.2f}" for end in bin.interval),
            "sparse" if bin.sparse else "",
        ]
        for bin in bins
    ]
    return Table(
        ["scores", "cases", report.outcome, "mean", "observed", "gap", "interval", ""],
        rows,
        "<>>>>><<",
    )


def values_table(check: CheckEntry, values: Sequence[ValueEntry]) -> Table:
    rows = [
        [
            "FAIL" if not value.passed else "" if value.too_small else "pass",
            value.name,
            f"{value.cases:,}",
            "not judged" if value.value is None else figure(value.value, check.unit, check.limit),
            interval_text(value.interval, check.unit),
            "too small" if value.too_small else value.evidence or "",
        ]
        for value in values
    ]
    return Table(["", "value", "cases", "figure", "interval", "evidence"], rows, "<<>><<")


def small_values_note(check: CheckEntry) -> str:
    small = [f"{value.name} ({value.cases})" for value in check.values if value.too_small]
    return f"too small to count, unless beyond noise: {listing(small, 10)}" if small else ""


def cases_table(cases: Sequence[Case]) -> Table:
    if cases and all(case.note for case in cases):
        rows = [[case.id, case.source, case.kind, case.note or ""] for case in cases]
        return Table(["case", "where", "kind", "why"], rows, "<<<<")
    if any(case.answers for case in cases):
        rows = [[c.id, c.source, c.answer or "", c.expected or "", c.answers or ""] for c in cases]
        return Table(["case", "where", "action", "right action", "answers"], rows, "<<<<<")
    rows = [[c.id, c.source, _score(c.score), c.answer or "", c.expected or ""] for c in cases]
    return Table(["case", "where", "score", "answer", "gold"], rows, "<<><<")


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.9f}".rstrip("0").ljust(4, "0")


def narrower_bins(report: Report) -> Sequence[BinEntry]:
    """The bins of the answers that may be automated, if some may not."""
    bins = report.diagnosis.eligible_bins
    return () if sum(bin.count for bin in bins) == report.population.valid else bins


def cutoffs_table(report: Report) -> Table:
    """The cutoffs at round thresholds."""
    rows = []
    for threshold in (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99, 1.0):
        if cutoff := next(
            (c for c in report.diagnosis.thresholds if c.threshold >= threshold), None
        ):
            shares = (figure(share, "percent") for share in (cutoff.coverage, cutoff.accuracy))
            rows.append([f"{threshold:.2f}", f"{cutoff.automated:,}", f"{cutoff.wrong:,}", *shares])
    return Table(["threshold", "automated", "wrong", "coverage", "accuracy"], rows, ">>>>>")
