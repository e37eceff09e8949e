"""Array types, and the unit in which scores are counted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]

ONE = 10**9
"""A score of 1. Scores are rounded once to billionths, so edges, ties and limits are exact."""

HALF = ONE // 2

MISSING = -1
"""Stands for no value, in a column of scores or of indexes."""


def billionths(score: float) -> int:
    return round(score * ONE)


def starts(ordered: Ints) -> Ints:
    """Where each stretch of equal values begins."""
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(first)


def straddling(group: Ints, side: Ints | Flags) -> Flags:
    """Which rows are in a group that has rows on different sides."""
    some_side = np.zeros(group.max(initial=0) + 1, side.dtype)
    some_side[group] = side
    mixed = np.zeros(len(some_side), bool)
    mixed[group[some_side[group] != side]] = True
    return mixed[group]
