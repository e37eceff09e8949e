"""The tables that every report shares, as cells of plain text that are not yet escaped."""

from collections.abc import Sequence

from msgspec import Struct

from jev_calibration.figures import figure, score_range
from jev_calibration.reports.model import (
    BinEntry,
    CheckEntry,
    Earlier,
    ListedCase,
    Report,
    ValueEntry,
)
from jev_calibration.reports.wording import interval_text, limit_text, status, value_text
from jev_calibration.runs.run import Case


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


def cases_table(cases: Sequence[Case]) -> Table:
    if cases and all(map(is_noted, cases)):
        rows = [[case.id, case.source, case.kind, case.note or ""] for case in cases]
        return Table(["case", "where", "kind", "why"], rows, "<<<<")
    if all(case.score is None for case in cases) and any(case.answers for case in cases):
        rows = [
            [case.id, case.source, case.answer or "", case.expected or "", case.answers or ""]
            for case in cases
        ]
        return Table(["case", "where", "action", "right action", "answers"], rows, "<<<<<")
    rows = [
        [case.id, case.source, _score(case.score), case.answer or "", case.expected or ""]
        for case in cases
    ]
    return Table(["case", "where", "score", "answer", "gold"], rows, "<<><<")


def is_noted(case: Case) -> bool:
    """Whether it is listed for what is wrong with the row, such as a failed call."""
    return bool(case.note)


def by_columns(cases: Sequence[ListedCase]) -> list[list[ListedCase]]:
    """Cases with a note need other columns, so they get a table of their own."""
    groups = (
        [listed for listed in cases if is_noted(listed.case) == noted] for noted in (False, True)
    )
    return [group for group in groups if group]


def listed_table(cases: Sequence[ListedCase]) -> Table:
    """Cases that regressed or changed have the baseline's record beside today's."""
    table = cases_table([listed.case for listed in cases])
    names = (name for listed in cases for name in listed.named_by)
    if any(listed.changes for listed in cases) or any(
        name.startswith("regression.") for name in names
    ):
        earlier = [listed.before or Earlier(None, None, None) for listed in cases]
        noun, right = ("action", "right") if "action" in table.header else ("answer", "gold")
        table = table.with_column("old score", [_score(old.score) for old in earlier], ">")
        table = table.with_column(f"old {noun}", [old.answer or "" for old in earlier])
        table = table.with_column(f"old {right}", [old.expected or "" for old in earlier])
    return table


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
            (cutoff for cutoff in report.diagnosis.thresholds if cutoff.threshold >= threshold),
            None,
        ):
            shares = (figure(share, "percent") for share in (cutoff.coverage, cutoff.accuracy))
            rows.append([f"{threshold:.2f}", f"{cutoff.automated:,}", f"{cutoff.wrong:,}", *shares])
    return Table(["threshold", "automated", "wrong", "coverage", "accuracy"], rows, ">>>>>")
