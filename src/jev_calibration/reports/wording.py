"""The sentences that every report shares, as plain text that is not yet escaped."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.errors import listing, quoted
from jev_calibration.figures import Unit, figure, limit_figure
from jev_calibration.metrics.diagnosis import CONFIDENT
from jev_calibration.reports.model import (
    BaselineEntry,
    CheckEntry,
    Report,
    WeakSpotEntry,
)
from jev_calibration.reports.plain_words import NOT_CALIBRATION
from jev_calibration.stats.bounds import Interval
from jev_calibration.text import counted

_SUFFIXES = {"points": " pt"}


def interval_text(interval: Interval | None, unit: Unit) -> str:
    return " to ".join(figure(end, unit) for end in interval) if interval else ""


def status(check: CheckEntry) -> str:
    if check.skipped:
        return "skip"
    if check.accepted:
        return "known"
    return "pass" if check.passed else "FAIL"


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
    if check.name == "ece" and (floor := report.metrics.get("ece_noise_floor")) is not None:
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
    if population.unlabelled and (report.sampling or not report.needs_labels):
        cases += f"; {population.unlabelled:,} not picked for labels"
        population = replace(population, unlabelled=0)
    cases += f"; excluded: {population.exclusions or 'none'}"
    cases += f"; {population.other_splits:,} in other splits" if population.other_splits else ""
    if dropped := report.left_out_by_where:
        cases += f"; {counted(dropped, 'row')} left out by `where`"
    dataset = f", dataset {contract.dataset_version}" if contract.dataset_version else ""
    facts = {
        "contract": f"{contract.file}, version {contract.version}{dataset}",
        "model": models_text(report),
        "signal": f"{score_name(report)} of a {str(contract.type).title()}"
        if report.signal
        else "",
        "outcome": report.outcome_rule,
        "fields": ", ".join(
            path if path.rpartition(".")[2] == name else f"{name} from {path}"
            for name, path in report.fields.items()
        ),
        "assumed": "; ".join(report.assumptions),
        "cases": cases,
        "sampling": _sampling_text(report),
        "bins": f"{bins}; sparse under {counted(rule.min_cases, 'case')}" if report.bins else "",
        "automation": report.region.description if report.region else "",
        "monitor": _timeline_text(report),
    }
    return {name: fact for name, fact in facts.items() if fact}


def models_text(report: Report) -> str:
    pinned = report.contract.model
    text = f"{pinned} (no row names it)" if pinned else "not named"
    text = listing(report.models) if report.models else text
    for name, baseline in (("baseline", report.baseline), ("pinned baseline", report.pinned)):
        if earlier := other_models(report, baseline):
            text += f"; the {name} came from {earlier}"
    return text


def other_models(report: Report, baseline: BaselineEntry | None) -> str:
    """The baseline's models, if they are not today's."""
    differ = baseline and baseline.models and set(baseline.models) != set(report.models)
    return listing(baseline.models) if baseline and differ else ""


def _sampling_text(report: Report) -> str:
    if (sampling := report.sampling) is None:
        return ""
    return (
        f"{counted(sampling.labelled, 'labelled case')}, worth {sampling.effective:,.0f} effective "
        f"cases, represent {sampling.traffic:,.0f} cases of traffic; {sampling.description}"
    )


def _timeline_text(report: Report) -> str:
    if not (windows := report.timeline):
        return ""
    text = f"{counted(len(windows), 'window')}, {windows[0].name} to {windows[-1].name}"
    if new := [
        f"{listing(window.new_models)} from {window.name}"
        for window in windows
        if window.new_models
    ]:
        text += f"; new model: {listing(new, 5)}"
    if any(check.metric == "drift" for check in report.checks):
        text += f". {NOT_CALIBRATION}"
    return text


def caveats(report: Report) -> dict[str, str]:
    """What a verdict rests on that a reader would not take for granted."""
    notes = {
        "accepted": " ".join(
            f"{check.name}: {check.message}." for check in report.checks if check.accepted
        )
    }
    reasons: dict[str, list[str]] = {}
    for check in report.checks:
        if check.skipped:
            reasons.setdefault(check.message, []).append(check.name)
    notes["skipped"] = " ".join(f"{listing(names)}: {why}." for why, names in reasons.items())
    return {name: note for name, note in notes.items() if note}


def premises(report: Report) -> dict[str, str]:
    """The part of what was measured that even the shortest output gives."""
    measured = what_was_measured(report)
    changed = other_models(report, report.baseline) or other_models(report, report.pinned)
    names = ["model"] * bool(changed) + ["assumed", "sampling"]
    return {name: measured[name] for name in names if name in measured}


def subgroup(spot: WeakSpotEntry) -> str:
    return " and ".join(f"{field} is {quoted(value)}" for field, value in spot.where.items())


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
        pair = "action → right action" if report.outcome == "action" else "answer → gold"
        notes["confusions"] = f"{pair}, {among}: {', '.join(pairs)}"
    if diagnosis.weak_spots:
        notes["weak spots"] = "; ".join(
            f"{subgroup(spot)}: {figure(spot.gap, 'points')} points in "
            f"{counted(spot.cases, 'case')}"
            for spot in diagnosis.weak_spots[:3]
        )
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


def baseline_notes(report: Report) -> dict[str, str]:
    notes = {}
    if report.regression_unchecked:
        notes["baseline"] = "none was given, so `regression` was not checked"
    for name, baseline in (("baseline", report.baseline), ("pinned", report.pinned)):
        if baseline and baseline.paired is not None:
            notes[name] = f"{baseline.source}, {counted(baseline.paired, 'paired case')}"
        elif baseline:
            fate = "the contract is new since then" if baseline.new else "it cannot be used"
            notes[name] = f"{baseline.source}; {fate}, so there is nothing to compare"
    return notes


class Change(Struct, frozen=True):
    """One of the baseline's lists of cases."""

    key: str
    count: int
    first_ids: Sequence[str]

    @property
    def title(self) -> str:
        return self.key.replace("_", " ")


def changed_cases(report: Report, most: int | None, but: Collection[str] = ()) -> list[Change]:
    """Each with at most so many of its ids, less those that are shown elsewhere."""
    baseline = report.baseline
    return [
        Change(key, count, [id for id in getattr(baseline, key)[:most] if id not in but])
        for key, count in (baseline.counts if baseline else {}).items()
        if count
    ]


def small_values_note(check: CheckEntry) -> str:
    values = check.values if check.slice else ()
    small = [f"{value.name} ({value.cases})" for value in values if value.too_small]
    return f"too small to count, unless beyond noise: {listing(small, 10)}" if small else ""


def lost_coverage_note(check: CheckEntry) -> str:
    if not (right := check.case_count - check.to_open):
        return ""
    return (
        "Where scores claim too little, they cost coverage and not errors, so "
        f"{counted(right, 'right answer')} there need no reading."
    )
