"""How much a report may show, so that it stays under a size whatever the input."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from jev_calibration.reports.tabulation import Table
from jev_calibration.text import counted, printable

_SHORTEST_CELL = 60
_CELLS_IN_A_SENTENCE = 10


class Excerpt(Struct, frozen=True):
    """Part of a table, with a sentence on the rest if there is any."""

    table: Table
    left_out: str


class Budget(Struct, frozen=True, kw_only=True):
    sections: int
    """The failed checks to explain, and also the checks of slices to show."""
    cases: int
    rows: int
    diagrams: int = 0
    """For each slice."""
    characters: int = 200
    """In an id, a label or any other cell."""

    def narrowed(self) -> "Budget":
        return Budget(
            sections=max(self.sections * 3 // 4, 1),
            cases=max(self.cases // 2, 1),
            rows=max(self.rows // 2, 1),
            diagrams=self.diagrams // 2,
            characters=max(self.characters // 2, _SHORTEST_CELL),
        )

    def cell(self, text: str) -> str:
        return clipped(text, self.characters)

    def sentence(self, text: str) -> str:
        return clipped(text, self.characters * _CELLS_IN_A_SENTENCE)

    def facts(self, facts: Mapping[str, str]) -> dict[str, str]:
        return {self.cell(name): self.sentence(fact) for name, fact in facts.items() if fact}

    def lines(self, lines: Sequence[str], noun: str) -> list[str]:
        shown = [self.sentence(line) for line in lines[: self.rows]]
        rest = left_out(len(shown), len(lines), noun)
        return [*shown, rest] if rest else shown

    def excerpt(self, table: Table, noun: str, total: int | None = None) -> Excerpt:
        """`total` is the number of rows that there were, if the table is already a selection."""
        rows = table.rows if total is not None else table.rows[: self.rows]
        shown = Table(table.header, rows, table.align).filled()
        header, *cells = (list(map(self.cell, row)) for row in (shown.header, *shown.rows))
        rest = left_out(len(rows), len(table.rows) if total is None else total, noun)
        return Excerpt(Table(header, cells, shown.align), rest)


def left_out(shown: int, total: int, noun: str) -> str:
    if shown >= total:
        return ""
    return f"Showing {shown:,} of {counted(total, noun)}. The JSON report has them all."


def render_within(render: Callable[[Budget], str], budget: Budget, most_bytes: int) -> str:
    """Render with an ever smaller budget until the report fits. The smallest always does."""
    while len((report := render(budget)).encode()) >= most_bytes and budget.narrowed() != budget:
        budget = budget.narrowed()
    return report


def clipped(text: str, most: int) -> str:
    """Long ids often differ only at one end, so it is the middle that goes."""
    text = printable(text)
    if len(text) <= most:
        return text
    kept = most // 2 - 15
    return f"{text[:kept]}…[{len(text) - 2 * kept:,} characters cut]…{text[-kept:]}"
