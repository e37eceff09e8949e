"""A batch's probability distributions as one table of numbers."""

from itertools import chain

import numpy as np
from msgspec import Struct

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
    values = batch.distribution(keys)
    return None if values is None else tabulate(values)


def tabulate(values: Column) -> Distributions:
    values = unpacked(values)
    if not set(map(type, values)) <= {dict, type(None)}:
        values = [_as_dict(row, value) for row, value in enumerate(values)]
    given = np.fromiter((value is not None for value in values), bool, len(values))
    filled = list(filter(None, values))
    sizes = np.zeros(len(values), np.int64)
    sizes[given] = [len(value) for value in values if value is not None]
    names = CategoryBuilder(lambda key: as_text(key) or "")
    codes = names.encode(list(chain.from_iterable(filled)) or None, int(sizes.sum()))
    cells = list(chain.from_iterable(map(dict.values, filled)))
    shares = numbers(cells)
    for cell in np.flatnonzero(np.isnan(shares)).tolist():
        if not is_blank(cells[cell]):
            shares[cell] = np.inf
    listed = np.arange(max(sizes.max(), 1)) < sizes[:, None]
    option, value = np.zeros(listed.shape, np.int32), np.full(listed.shape, np.nan)
    option[listed], value[listed] = codes, shares
    return Distributions(names.names or [""], option.T, np.ascontiguousarray(value.T), given)


def _as_dict(row: int, value: object) -> dict[str, object] | None:
    if isinstance(value, list):
        return by_position(value)
    if isinstance(value, dict):
        return value
    if is_absent(as_text(value) or ""):
        return None
    problem = "probabilities must be an object with a number for each option."
    raise RowError(row, f"{problem} Map a single number as `probability`.")
