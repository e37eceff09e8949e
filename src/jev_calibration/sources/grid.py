"""Cells of text under a header row, as CSV and spreadsheets have them."""

from collections.abc import Sequence
from itertools import chain

from jev_calibration.arrays import Ints
from jev_calibration.errors import RunError, quoted
from jev_calibration.paths import File
from jev_calibration.sources.batch import KEY, Column
from jev_calibration.sources.table import Header, Table
from jev_calibration.text import fold

HEADER_WITHIN = 50
"""How many rows may stand above the header."""


class Grid(Table):
    def __init__(self, header: Header, cells: list[str], lines: Ints) -> None:
        """`cells` holds the rows end to end."""
        super().__init__(header, lines)
        self._all = cells
        self._width = len(cells) // max(len(lines), 1)

    @classmethod
    def of(cls, header: Header, rows: list[list[str]], lines: Ints) -> "Grid":
        return cls(header, list(chain.from_iterable(rows)), lines)

    def only(self, rows: Sequence[int]) -> "Grid":
        kept = [self._all[row * self._width : (row + 1) * self._width] for row in rows]
        return Grid.of(self.header, kept, self.lines[rows])

    def _cells(self, place: int) -> Column:
        return [cell.strip() or None for cell in self._all[place :: self._width or 1]]


def header_fit(cells: Sequence[str], row: int, known: set[str]) -> tuple[int, int]:
    """The header is the first row with the most known names; failing that, with the most cells."""
    names = {fold(cell).strip('"').strip() for cell in cells} - {""}
    return len(names & known), -row if names & known else len(names)


def read_header(cells: list[str], known: set[str], file: File, line: int) -> Header:
    seen = set()
    for name in map(fold, cells):
        if name in seen and name in known:
            raise RunError(f"two columns are named {quoted(name)}. Rename one.", file.name, line)
        seen.add(name)
    # pandas and R write a frame's index first, with no name.
    indexed = len(cells) > 1 and not cells[0].strip() and "id" not in seen
    return Header([KEY, *cells[1:]] if indexed else cells)
