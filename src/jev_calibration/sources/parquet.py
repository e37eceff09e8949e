"""Parquet files, through pyarrow."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from jev_calibration.errors import RunError
from jev_calibration.paths import File
from jev_calibration.sources.arrow import read_arrow
from jev_calibration.sources.batch import STAR, Batch, Keys
from jev_calibration.sources.files import whole
from jev_calibration.sources.table import column_names
from jev_calibration.text import fold

_ROWS_PER_BATCH = 16_384
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(file: File, wanted: Sequence[Keys]) -> Iterator[Batch]:
    return read_arrow(_record_batches(file, wanted))


def _record_batches(file: File, wanted: Sequence[Keys]) -> Iterator[Any]:
    try:
        with pq.ParquetFile(
            pa.BufferReader(whole(file)) if file.compressed else file.path
        ) as table:
            columns = _needed(table.schema_arrow.names, wanted)
            own = set(map(fold, table.schema_arrow.names))
            partitions = {
                name: None if value == _NO_PARTITION else value
                for name, value in file.partitions
                if fold(name) not in own
            }
            for batch in table.iter_batches(_ROWS_PER_BATCH, columns=columns or None):
                batch.validate(full=True)
                for name, value in partitions.items():
                    batch = batch.append_column(name, pa.repeat(value, len(batch)))
                yield batch
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        raise RunError("this is not a whole Parquet file. Write it again.", file.name) from None


def _needed(columns: list[str], wanted: Sequence[Keys]) -> list[str]:
    roots = {name.partition(".")[0] for name in column_names(wanted)}
    if any(STAR in root for root in roots):
        return columns
    return [name for name in columns if fold(name).partition(".")[0] in roots]
