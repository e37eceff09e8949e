"""CSV and TSV as spreadsheets and people save them."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter

import numpy as np

from jev_calibration import limits
from jev_calibration.arrays import Ints
from jev_calibration.errors import RunError, quoted
from jev_calibration.paths import File
from jev_calibration.sources.batch import Batch, Column, Keys
from jev_calibration.sources.files import line_blocks
from jev_calibration.sources.table import Header, Table, column_names
from jev_calibration.text import fold

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
_ROWS_PER_BATCH = 2048


class CsvRows(Table):
    def __init__(self, header: Header, rows: list[list[str]], lines: Ints) -> None:
        super().__init__(header, lines)
        self._rows = rows

    def only(self, rows: Sequence[int]) -> "CsvRows":
        return CsvRows(self.header, [self._rows[row] for row in rows], self.lines[rows])

    def _cells(self, place: int) -> Column:
        cells = list(map(str.strip, map(itemgetter(place), self._rows)))
        return cells if all(cells) else [cell or None for cell in cells]


def read_csv(file: File, wanted: Sequence[Keys]) -> Iterator[Batch]:
    texts = chain.from_iterable(
        io.StringIO(block.decode(), newline="") for _, _, block in line_blocks(file)
    )
    opening = list(islice(texts, _HEADER_WITHIN))
    names = column_names(wanted)
    delimiter, skipped = _find_header(opening, names)
    reader = csv.reader(
        chain(opening[skipped:], texts), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    # The csv module keeps this limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    try:
        header = next(reader, [])
        _check_unique(header, names, file, skipped + 1)
        named = Header(header)
        while True:
            done = reader.line_num
            rows = list(islice(reader, _ROWS_PER_BATCH))
            if not rows:
                return
            if not any(rows):
                continue
            lines = skipped + done + 1 + _offsets(rows, reader.line_num - done)
            if set(map(len, rows)) != {len(header)} or not all(
                map(str.strip, map(itemgetter(0), rows))
            ):
                rows, lines = _whole_rows(rows, lines, len(header), file)
            yield CsvRows(named, rows, lines)
    except csv.Error as error:
        problem = f"the table breaks here ({error}). Close each quote, and double those inside one."
        raise RunError(problem, file.name, skipped + reader.line_num) from None


def _find_header(opening: list[str], names: set[str]) -> tuple[str, int]:
    """The delimiter and line that give the most known names; failing that, the most columns."""

    def fit(candidate: tuple[str, int]) -> tuple[int, int]:
        delimiter, line = candidate
        cells = {fold(cell).strip('"').strip() for cell in opening[line].split(delimiter)} - {""}
        known = len(cells & names)
        return known, -line if known else len(cells)

    candidates = [(mark, line) for line in range(len(opening)) for mark in _DELIMITERS]
    return max(candidates, key=fit, default=(",", 0))


def _check_unique(header: Iterable[str], names: set[str], file: File, line: int) -> None:
    seen = set()
    for name in map(fold, header):
        if name in seen and name in names:
            raise RunError(f"two columns are named {quoted(name)}. Rename one.", file.name, line)
        seen.add(name)


def _offsets(rows: list[list[str]], lines: int) -> Ints:
    """How many lines after the first each row starts: a quoted cell may hold line breaks."""
    if lines == len(rows):
        return np.arange(lines)
    texts = (",".join(row).replace("\r\n", "\n") for row in rows)
    heights: Ints = np.array([1 + text.count("\n") + text.count("\r") for text in texts])
    return np.concatenate([[0], np.cumsum(heights[:-1])])


def _whole_rows(
    rows: list[list[str]], lines: Ints, width: int, file: File
) -> tuple[list[list[str]], Ints]:
    kept = [place for place, row in enumerate(rows) if "".join(row).strip()]
    for place in kept:
        if len(rows[place]) != width:
            raise RunError(
                f"this row has {len(rows[place])} cells and the header has {width}. Give every "
                "row a cell for each column, and quote cells that hold the separator, such as a "
                "decimal comma.",
                file.name,
                int(lines[place]),
            )
    return [rows[place] for place in kept], lines[kept]
