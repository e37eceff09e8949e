"""The sentences and tables that every report shares, as plain text that is not yet escaped."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.errors import listing, quoted
from jev_calibration.figures import Unit, figure, limit_figure, score_range
from jev_calibration.metrics.diagnosis import CONFIDENT
from jev_calibration.reports.model import (
    BaselineEntry,
    BinEntry,
    CheckEntry,
    Earlier,
    ListedCase,
    Report,
    ValueEntry,
    WeakSpotEntry,
)
from jev_calibration.reports.plain_words import NOT_CALIBRATION
from jev_calibration.runs.run import Case
from jev_calibration.stats.bounds import Interval
from jev_calibration.text import counted

_SUFFIXES = {"points": " pt"}


class Table(Struct, frozen=True):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    """For each column, < for text or > for numbers."""

    def column(self, name: str) -> list[str]:
        place = list(self.header).index(name)
        return [row[place] for row in self.rows]

    def with_column(self, name: str, cells: Sequence[str], align: str = "<") -> "Table":
        """A column with nothing in it is left out."""
        if not any(cells):
            return self
        rows = [[*row, cell] for row, cell in zip(self.rows, cells, strict=True)]
        return Table([*self.header, name], rows, self.align + align)

    def only(self, places: Sequence[int]) -> "Table":
        header, *rows = ([row[place] for place in places] for row in (self.header, *self.rows))
        return Table(header, rows, "".join(self.align[place] for place in places))

    def without(self, name: str) -> "Table":
        return self.only([place for place, own in enumerate(self.header) if own != name])

    def filled(self) -> "Table":
        """Less the columns that have nothing in them."""
        places = range(len(self.header))
        return self.only([place for place in places if any(row[place] for row in self.rows)])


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
    if new := [f"{listing(w.new_models)} from {w.name}" for w in windows if w.new_models]:
        text += f"; new model: {listing(new, 5)}"
    if any(check.metric == "drift" for check in report.checks):
        text += f". {NOT_CALIBRATION}"
    return text


def caveats(report: Report) -> dict[str, str]:
    """What a verdict rests on that a reader would not take for granted."""
    notes = {"accepted": " ".join(f"{c.name}: {c.message}." for c in report.checks if c.accepted)}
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
            _value_status(check, value),
            value.name,
            f"{value.cases:,}",
            "no figure" if value.value is None else figure(value.value, check.unit, check.limit),
            interval_text(value.interval, check.unit),
            "too small" if value.too_small else value.evidence or "",
        ]
        for value in values
    ]
    name = "window" if check.kind == "monitor" else "value"
    return Table(["", name, "cases", "figure", "interval", "evidence"], rows, "<<>><<")


def _value_status(check: CheckEntry, value: ValueEntry) -> str:
    """A monitor judges its windows together, so no one window passes or fails."""
    if not value.passed:
        return "known" if check.accepted else "alarm" if check.kind == "monitor" else "FAIL"
    return "" if value.too_small or check.kind == "monitor" else "pass"


def telling_windows(check: CheckEntry, most: int | None) -> Sequence[ValueEntry]:
    """The latest, or those around the start of the trouble."""
    names = [value.name for value in check.values]
    if most is None:
        return check.values
    start = len(names) - most
    if check.began:
        start = min(start, names.index(check.began) - most // 3)
    return check.values[max(start, 0) :][:most]


def small_values_note(check: CheckEntry) -> str:
    values = check.values if check.slice else ()
    small = [f"{value.name} ({value.cases})" for value in values if value.too_small]
    return f"too small to count, unless beyond noise: {listing(small, 10)}" if small else ""


def cases_table(cases: Sequence[Case]) -> Table:
    if cases and all(map(is_noted, cases)):
        rows = [[case.id, case.source, case.kind, case.note or ""] for case in cases]
        return Table(["case", "where", "kind", "why"], rows, "<<<<")
    if all(case.score is None for case in cases) and any(case.answers for case in cases):
        rows = [[c.id, c.source, c.answer or "", c.expected or "", c.answers or ""] for c in cases]
        return Table(["case", "where", "action", "right action", "answers"], rows, "<<<<<")
    rows = [[c.id, c.source, _score(c.score), c.answer or "", c.expected or ""] for c in cases]
    return Table(["case", "where", "score", "answer", "gold"], rows, "<<><<")


def is_noted(case: Case) -> bool:
    """Whether it is listed for what is wrong with the row, such as a failed call."""
    return bool(case.note)


def by_columns(cases: Sequence[ListedCase]) -> list[list[ListedCase]]:
    """Cases with a note need other columns, so they get a table of their own."""
    groups = ([one for one in cases if is_noted(one.case) == noted] for noted in (False, True))
    return [group for group in groups if group]


def listed_table(cases: Sequence[ListedCase]) -> Table:
    """Cases that regressed or changed have the baseline's record beside today's."""
    table = cases_table([listed.case for listed in cases])
    names = (name for listed in cases for name in listed.named_by)
    if any(listed.changes for listed in cases) or any(n.startswith("regression.") for n in names):
        earlier = [listed.before or Earlier(None, None, None) for listed in cases]
        noun, right = ("action", "right") if "action" in table.header else ("answer", "gold")
        table = table.with_column("old score", [_score(old.score) for old in earlier], ">")
        table = table.with_column(f"old {noun}", [old.answer or "" for old in earlier])
        table = table.with_column(f"old {right}", [old.expected or "" for old in earlier])
    return table


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.9f}".rstrip("0").ljust(4, "0")


def lost_coverage_note(check: CheckEntry) -> str:
    if not (right := check.case_count - check.to_open):
        return ""
    return (
        "Where scores claim too little, they cost coverage and not errors, so "
        f"{counted(right, 'right answer')} there need no reading."
    )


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
