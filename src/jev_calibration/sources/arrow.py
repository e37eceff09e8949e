"""Arrow's record batches, from Parquet or from memory. A row's number stands in for its line."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from jev_calibration.arrays import Ints
from jev_calibration.sources.batch import Batch, Column
from jev_calibration.sources.objects import float_column
from jev_calibration.sources.table import Header, Table


class ArrowRows(Table):
    def __init__(self, header: Header, arrays: list[Any], lines: Ints) -> None:
        super().__init__(header, lines)
        self._arrays = arrays

    def only(self, rows: Sequence[int]) -> "ArrowRows":
        kept = pa.array(rows, pa.int64())
        arrays = [array.take(kept) for array in self._arrays]
        return ArrowRows(self.header, arrays, self.lines[rows])

    def _cells(self, place: int) -> Column:
        return _values(self._arrays[place])


def read_arrow(batches: Iterable[Any]) -> Iterator[Batch]:
    header, done = None, 0
    for batch in batches:
        columns = list(_flat(batch.schema.names, batch.columns))
        header = header or Header([name for name, _ in columns])
        yield ArrowRows(header, [array for _, array in columns], np.arange(len(batch)) + done + 1)
        done += len(batch)


def _flat(names: Iterable[str], arrays: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for name, array in zip(names, arrays, strict=True):
        if pa.types.is_string_view(array.type):
            array = array.cast(pa.large_string())
        yield name, array
        if pa.types.is_struct(array.type):
            yield from _flat([f"{name}.{key}" for key in array.type.names], array.flatten())


def _values(array: Any) -> Column:
    """The values as JSON would give them."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if pa.types.is_floating(kind):
        return float_column(array.to_numpy(zero_copy_only=False))
    if pa.types.is_decimal(kind) or pa.types.is_temporal(kind):
        return _values(array.cast(pa.string()))
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        texts: Column = array.to_numpy(zero_copy_only=False).tolist()
        return texts
    if pa.types.is_struct(kind) and kind.num_fields:
        rows = zip(*map(_values, array.flatten()), strict=True)
        return _where_valid(array, [dict(zip(kind.names, row, strict=True)) for row in rows])
    if pa.types.is_map(kind):
        entry = pa.struct([("key", kind.key_type), ("value", kind.item_type)])
        maps = _values(array.cast(pa.list_(kind.field(0).with_type(entry))))
        pairs = [{str(entry["key"]): entry["value"] for entry in row or ()} for row in maps]
        return _where_valid(array, pairs)
    if hasattr(array, "value_lengths"):
        items = _values(array.flatten())
        ends = np.cumsum(array.value_lengths().fill_null(0).to_numpy()).tolist()
        lists = [items[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        return _where_valid(array, lists)
    return list(array.to_pylist())


def _where_valid(array: Any, values: Column) -> Column:
    for row in np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False)).tolist():
        values[row] = None
    return values
