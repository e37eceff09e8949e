"""The sentences and tables that every report shares, as plain text that is not yet escaped."""

from collections.abc import Sequence

from msgspec import Struct

from jev_calibration.checks.check import Check, SliceValue
from jev_calibration.checks.diagnosis import CONFIDENT
from jev_calibration.checks.figures import Unit, figure, limit_figure, score_range
from jev_calibration.checks.rates import exclusions
from jev_calibration.contract.model import Contract
from jev_calibration.errors import listing
from jev_calibration.result import Result
from jev_calibration.runs.run import Case
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.bounds import Interval
from jev_calibration.text import counted

_FIGURES: dict[str, tuple[str, Unit]] = {
    "accuracy": ("accuracy", "percent"),
    "brier": ("Brier", "number"),
    "auroc": ("AUROC", "number"),
    "coverage": ("coverage", "percent"),
    "automation_error": ("automation error", "percent"),
}
_SUFFIXES = {"points": " pt"}


class Table(Struct, frozen=True):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    """For each column, < for text or > for numbers."""


def interval_text(interval: Interval | None, unit: Unit) -> str:
    return " to ".join(figure(end, unit) for end in interval) if interval else ""


def value_text(check: Check) -> str:
    if check.value is None:
        return "new" if check.passed else "not judged"
    return figure(check.value, check.unit, check.limit) + _SUFFIXES.get(check.unit, "")


def limit_text(check: Check) -> str:
    if check.limit is None:
        return ""
    return f"{check.bound} {limit_figure(check.limit, check.unit)}{_SUFFIXES.get(check.unit, '')}"


def noise_note(result: Result, check: Check) -> str:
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
    if check.name == "ece" and (floor := result.metrics["ece_noise_floor"]) is not None:
        note += f" A perfectly calibrated model with these scores shows up to {figure(floor)}."
    return note


def verdict(result: Result) -> str:
    failed = sum(not check.passed for check in result.checks)
    total = len(result.checks)
    return f"{failed} of {total} checks failed" if failed else f"all {total} checks passed"


def what_was_measured(result: Result) -> dict[str, str]:
    contract, run, population = result.contract, result.run, result.population
    rule = contract.bins
    bins = f"{rule.method}, {result.bin_count} asked for and {len(result.bins)} formed"
    bins += ", closed on the right" if rule.closed == "right" else ""
    cases = f"{population.valid:,} valid" + (f" in split {run.split}" if run.split else "")
    cases += f"; excluded: {exclusions(population) or 'none'}"
    cases += f"; {population.other_splits:,} in other splits" if population.other_splits else ""
    cases += f"; {counted(run.dropped, 'row')} left out by `where`" if run.dropped else ""
    pinned = f"{contract.model} (no row names it)" if contract.model else "not named"
    dataset = f", dataset {contract.dataset_version}" if contract.dataset_version else ""
    facts = {
        "contract": f"{contract.file}, version {contract.version}{dataset}",
        "model": listing(result.models) if result.models else pinned,
        "signal": "P(yes) of a Noul"
        if contract.noul
        else f"{contract.signal} of a {contract.question.type.title()}",
        "cases": cases,
        "bins": f"{bins}; sparse under {counted(rule.min_cases, 'case')}",
        "automation": automation_text(contract),
    }
    return {name: fact for name, fact in facts.items() if fact}


def automation_text(contract: Contract) -> str:
    if (automation := contract.automation) is None:
        return ""
    ends = {
        "from {:g} up": automation.threshold,
        "yes from {:g} up": automation.yes_at,
        "no from {:g} down": automation.no_at,
    }
    text = ", ".join(phrase.format(end) for phrase, end in ends.items() if end is not None)
    return text + (f", except {listing(automation.excluded)}" if automation.excluded else "")


def figures_text(result: Result) -> str:
    ece, floor = result.metrics["ece"], result.metrics["ece_noise_floor"]
    if ece is None or floor is None:
        return ""
    parts = [f"ECE {figure(ece)} (noise floor {figure(floor)})"]
    for name, (title, unit) in _FIGURES.items():
        if (value := result.metrics.get(name)) is not None:
            parts.append(f"{title} {figure(value, unit)}")
    return ", ".join(parts)


def diagnosis_notes(result: Result) -> dict[str, str]:
    diagnosis, notes = result.diagnosis, {}
    if diagnosis.confusions:
        among = "automated" if result.contract.automation else f"from {CONFIDENT} up"
        pairs = (
            f"{each.answer} → {each.expected} ×{each.count:,}" for each in diagnosis.confusions[:5]
        )
        notes["confusions"] = f"answer → gold, {among}: {', '.join(pairs)}"
    if other := diagnosis.other_signal:
        notes["other signal"] = f"ECE is {figure(other.ece)} on {other.signal}"
    if result.population.unlabelled and diagnosis.labelled:
        shares = (
            f"{figure(each.share, 'percent')} of {each.answered:,} {place}"
            for place, each in diagnosis.labelled.items()
            if each.share is not None
        )
        notes["labelled"] = f"{' and '.join(shares)} the automation region"
    return notes


def baseline_notes(result: Result, most: int = 5) -> dict[str, str]:
    comparison = result.comparison
    if not result.baseline:
        unused = not result.contract.document.child("regression").null
        return {"baseline": "none was given, so `regression` was not checked"} if unused else {}
    if comparison is None:
        return {"baseline": result.checks["regression.cases"].message}
    notes = {"baseline": f"{comparison.source}, {counted(len(comparison), 'paired case')}"}
    for title, cases in (
        ("broken", comparison.broken),
        ("fixed", comparison.fixed),
        ("gold changed", comparison.relabelled),
        ("gone", comparison.gone),
    ):
        if cases:
            notes[title] = (
                f"{len(cases):,}: "
                f"{', '.join(cases.ids(most))}{', ...' if len(cases) > most else ''}"
            )
    if comparison.loosened:
        notes["loosened"] = "; ".join(comparison.loosened)
    return notes


def checks_table(checks: Sequence[Check]) -> Table:
    rows = []
    for check in checks:
        evidence = "" if check.unit == "count" else check.evidence or ""
        needs = f"~{check.cases_needed:,}" if check.cases_needed else ""
        rows.append(
            [
                "pass" if check.passed else "FAIL",
                check.name,
                value_text(check),
                limit_text(check),
                evidence,
                needs,
            ]
        )
    needs = "needs cases" if any(check.cases_needed for check in checks) else ""
    return Table(["", "check", "value", "limit", "evidence", needs], rows, "<<><<<")


def bins_table(result: Result, bins: Sequence[Bin]) -> Table:
    hits = "yes" if result.contract.noul else "right"
    rows = [
        [
            score_range(each),
            f"{each.count:,}",
            f"{each.hits:,}",
            figure(each.mean_score),
            figure(each.observed),
            f"{each.gap:+z.3f}",
            "–".join(f"{end:.2f}" for end in each.interval),
            "sparse" if each.sparse else "",
        ]
        for each in bins
    ]
    return Table(
        ["scores", "cases", hits, "mean", "observed", "gap", "interval", ""], rows, "<>>>>><<"
    )


def values_table(check: Check, values: Sequence[SliceValue]) -> Table:
    rows = [
        [
            "FAIL" if not each.passed else "" if each.too_small else "pass",
            each.name,
            f"{each.cases:,}",
            "not judged" if each.value is None else figure(each.value, check.unit, check.limit),
            interval_text(each.interval, check.unit),
            "too small" if each.too_small else each.evidence or "",
        ]
        for each in values
    ]
    return Table(["", "value", "cases", "figure", "interval", "evidence"], rows, "<<>><<")


def small_values_note(check: Check) -> str:
    small = [f"{each.name} ({each.cases})" for each in check.values if each.too_small]
    return f"too small to count, unless beyond noise: {listing(small, 10)}" if small else ""


def cases_table(cases: Sequence[Case]) -> Table:
    if cases and all(case.note for case in cases):
        rows = [[case.id, case.source, case.kind, case.note or ""] for case in cases]
        return Table(["case", "where", "kind", "why"], rows, "<<<<")
    rows = [
        [
            case.id,
            case.source,
            "" if case.score is None else f"{case.score:.9f}".rstrip("0").ljust(4, "0"),
            case.answer or "",
            case.expected or "",
        ]
        for case in cases
    ]
    return Table(["case", "where", "score", "answer", "gold"], rows, "<<><<")


def cutoffs_table(result: Result) -> Table:
    """The cutoffs at round thresholds."""
    rows = []
    for threshold in (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99, 1.0):
        if each := next((c for c in result.diagnosis.cutoffs if c.threshold >= threshold), None):
            shares = (figure(share, "percent") for share in (each.coverage, each.accuracy))
            rows.append([f"{threshold:.2f}", f"{each.automated:,}", f"{each.wrong:,}", *shares])
    return Table(["threshold", "automated", "wrong", "coverage", "accuracy"], rows, ">>>>>")
