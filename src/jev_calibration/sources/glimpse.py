"""Some rows from all over a source, to learn which fields it has without decoding it whole."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec.structs import replace

from jev_calibration.paths import File
from jev_calibration.sources.batch import Batch, Keys, Rows, parse_json
from jev_calibration.sources.files import byte_blocks, reading
from jev_calibration.sources.objects import ObjectRows
from jev_calibration.sources.source import LINE_SUFFIXES, RowSource
from jev_calibration.sources.table import Table

_ROWS = 600
_TABLE_ROWS = 20_000


def glimpse(source: RowSource, hints: Sequence[Keys], rows: int) -> Rows:
    """`rows` is about how many the source has. `hints` help to find a table's header."""
    seen: list[dict[str, Any]] = []
    for file in source.files:
        if file.suffix in LINE_SUFFIXES:
            seen += _lines(file, _ROWS // len(source.files) + 1)
            continue
        for _, batch in replace(source, files=[file], where={}).batches(hints, whole=True):
            seen += _dicts(batch, _spread(len(batch), _ROWS * len(batch) // rows + 1))
            if isinstance(batch, Table) and batch.position >= _TABLE_ROWS:
                # Its header has named the columns.
                break
    return ObjectRows(seen, np.arange(len(seen)))


def _spread(length: int, count: int) -> list[int]:
    """Places that cover a length evenly, but in no rhythm that the rows could share."""
    golden = (5**0.5 - 1) / 2
    return sorted({int(step * golden % 1 * length) for step in range(count)})


def _lines(file: File, count: int) -> Iterator[dict[str, Any]]:
    with reading(file.name):
        size = file.path.stat().st_size
    for block in byte_blocks(file):
        places = _spread(len(block), count * len(block) // size + 1)
        for start in sorted({block.rfind(b"\n", 0, place) + 1 for place in places}):
            # Lines may also end in a carriage return alone.
            for line in block[start : block.find(b"\n", start) + 1 or None].splitlines():
                with suppress(ValueError, RecursionError):
                    if isinstance(row := parse_json(line), dict):
                        yield row


def _dicts(batch: Batch, rows: Sequence[int]) -> list[dict[str, Any]]:
    """Arrow cannot convert some of its types, such as intervals, and those are passed over."""
    columns = {}
    with suppress(NotImplementedError):
        batch = batch.only(rows)
        if isinstance(batch, Rows):
            return batch.rows
        for name in batch.names():
            with suppress(NotImplementedError):
                columns[name] = batch.column((name,)) or [None] * len(batch)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
