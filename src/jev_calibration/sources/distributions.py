"""A batch's probability distributions as one table of numbers."""

from functools import lru_cache
from itertools import chain, compress, repeat
from operator import is_not
from types import NoneType

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from jev_calibration.arrays import Flags, Floats, Ints
from jev_calibration.sources.batch import Batch, Column, Keys, RowError, by_position, unpacked
from jev_calibration.sources.columns import CategoryBuilder, numbers
from jev_calibration.text import as_text, is_absent, is_blank


class Distributions(Struct, frozen=True):
    """Each row of the batch is a column of the table, so that sums run down short columns."""

    names: list[str]
    """The keys that the distributions list. A list's keys are its positions."""
    option: Ints
    """Indexes into `names`, shaped like `value`, or one column if every row lists the same."""
    value: Floats
    """NaN where a row lists fewer keys than the widest, or has null. Text that is no number is
    infinite."""
    given: Flags
    """Which rows have a distribution, even an empty one."""


def read_distributions(batch: Batch, keys: Keys) -> Distributions | None:
    if structs := batch.structs(keys):
        return _from_structs(structs)
    if spread := batch.spread(keys):
        value = np.array([_shares(cells) for cells in spread.values()])
        given = ~np.isnan(value).all(axis=0)
        return _alike(list(spread), value, given) if given.any() else None
    values = batch.column(keys)
    return None if values is None else tabulate(values)


def tabulate(values: Column) -> Distributions:
    values = unpacked(values)
    if not set(map(type, values)) <= {dict, NoneType}:
        values = [_as_dict(row, value) for row, value in enumerate(values)]
    given = _given(values)
    dicts = list(compress(values, given.tolist()))
    keys = list(chain.from_iterable(dicts))
    shares = _shares(list(chain.from_iterable(map(dict.values, dicts))))
    if keys and keys == list(dicts[0]) * len(dicts):
        return _alike(list(dicts[0]), _spaced(shares.reshape(len(dicts), -1), given), given)
    sizes = np.zeros(len(values), np.int64)
    sizes[given] = list(map(len, dicts))
    names = CategoryBuilder(_option_text)
    listed = np.arange(max(sizes.max(), 1)) < sizes[:, None]
    option, value = np.zeros(listed.shape, np.int32), np.full(listed.shape, np.nan)
    option[listed], value[listed] = names.encode(keys or None, len(keys)), shares
    return Distributions(names.names or [""], option.T, np.ascontiguousarray(value.T), given)


def _from_structs(structs: Column) -> Distributions | None:
    """MessagePack gives each float nine bytes, so encoding the rows lays them out as a table."""
    present = list(filter(None, structs))
    if not present:
        return None
    keys = present[0].__struct_encode_fields__
    packed = msgspec.msgpack.encode(list(map(astuple, present)))
    width = len(msgspec.msgpack.encode(astuple(present[0])))
    first = len(packed) - width * (len(present) - 1) - 9 * len(keys) + 1
    shares = np.ndarray((len(present), len(keys)), ">f8", packed, first, (width, 9))
    given = _given(structs) if len(present) < len(structs) else np.ones(len(structs), bool)
    return _alike(list(keys), _spaced(shares, given), given)


def _alike(keys: Column, value: Floats, given: Flags) -> Distributions:
    names, option = _options(tuple(keys))
    return Distributions(list(names), option, value, given)


@lru_cache(maxsize=16)
def _options(keys: tuple[str, ...]) -> tuple[list[str], Ints]:
    names = list(dict.fromkeys(texts := list(map(_option_text, keys))))
    places = {name: place for place, name in enumerate(names)}
    option = np.array([[places[text]] for text in texts], np.int32)
    option.flags.writeable = False
    return names, option


def _spaced(shares: Floats, given: Flags) -> Floats:
    """Turn the rows into columns, with gaps for the rows that have no distribution."""
    value = shares.T.astype(float, order="C")
    if not given.all():
        value = value.take(np.cumsum(given) - 1, axis=1)
        value[:, ~given] = np.nan
    return value


def _given(values: Column) -> Flags:
    return np.frombuffer(bytearray(map(is_not, values, repeat(None))), bool)


def _shares(cells: Column) -> Floats:
    shares = numbers(cells)
    for cell in np.flatnonzero(np.isnan(shares)).tolist():
        if not is_blank(cells[cell]):
            shares[cell] = np.inf
    return shares


def _option_text(key: object) -> str:
    return as_text(key) or ""


def _as_dict(row: int, value: object) -> dict[str, object] | None:
    if isinstance(value, list):
        return by_position(value)
    if isinstance(value, dict):
        return value
    if is_absent(as_text(value) or ""):
        return None
    problem = "probabilities must be an object with a number for each option."
    raise RowError(row, f"{problem} Map a single number as `probability`.")
