"""Parquet, through pyarrow. A row's number stands in for its line."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jev_calibration.arrays import Ints
from jev_calibration.errors import RunError
from jev_calibration.paths import File
from jev_calibration.sources.batch import LONE, Batch, Column, Keys
from jev_calibration.sources.files import whole
from jev_calibration.text import fold

_ROWS_PER_BATCH = 16_384


class Arrow(Batch):
    def __init__(self, batch: Any, lines: Ints) -> None:
        super().__init__(lines)
        self._batch = batch
        self._names = {fold(name): name for name in batch.schema.names}

    def names(self) -> list[str]:
        return [name for field in self._batch.schema for name in _names(field)]

    def only(self, rows: Sequence[int]) -> "Arrow":
        return Arrow(self._batch.take(pa.array(rows, pa.int64())), self.lines[rows])

    def _array(self, keys: Keys) -> Any:
        name = self._names.get(fold(".".join(keys)))
        if name is not None:
            return self._batch.column(name)
        parent = self._array(keys[:-1]) if len(keys) > 1 else None
        if parent is None or not pa.types.is_struct(parent.type):
            return None
        if keys[-1] == LONE and parent.type.num_fields == 1:
            return pc.struct_field(parent, 0)
        return pc.struct_field(parent, keys[-1:]) if keys[-1] in parent.type.names else None

    def _fetch(self, keys: Keys) -> Column | None:
        array = self._array(keys)
        if array is not None:
            return _values(array.cast(_readable(array.type)))
        parent = self._array(keys[:-1]) if len(keys) > 1 else None
        absent = parent is not None and pa.types.is_struct(parent.type) and keys[-1] != LONE
        return None if absent or len(keys) == 1 else self._within(keys)


def read_parquet(file: File, wanted: Sequence[Keys]) -> Iterator[Batch]:
    names = {fold(".".join(keys[:depth])) for keys in wanted for depth in range(1, len(keys) + 1)}
    row = 1
    try:
        with pq.ParquetFile(
            pa.BufferReader(whole(file)) if file.compressed else file.path
        ) as table:
            columns = [name for name in table.schema_arrow.names if fold(name) in names]
            for batch in table.iter_batches(_ROWS_PER_BATCH, columns=columns or None):
                batch.validate(full=True)
                yield Arrow(batch, np.arange(row, row + len(batch)))
                row += len(batch)
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        raise RunError("this is not a whole Parquet file. Write it again.", file.name) from None


def _values(array: Any) -> Column:
    maps = "lossy" if "map<" in str(array.type) else None
    plain = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)
    return list(array.to_numpy(False).tolist() if plain else array.to_pylist(maps_as_pydicts=maps))


def _readable(kind: Any) -> Any:
    """Narrow floats go by their decimal spelling: as a double, a float32 0.9 is below 0.9."""
    if pa.types.is_float32(kind) or pa.types.is_decimal(kind) or pa.types.is_temporal(kind):
        return pa.string()
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_readable(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _readable(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_readable(kind.value_type))
    return kind


def _names(field: Any, prefix: str = "") -> Iterator[str]:
    yield prefix + field.name
    if pa.types.is_struct(field.type) and field.name != "probabilities":
        for inner in field.type:
            yield from _names(inner, f"{prefix}{field.name}.")
