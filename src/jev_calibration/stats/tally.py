"""Cases counted into cells, in an order that does not depend on the order of the rows."""

from fractions import Fraction
from typing import Self

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import HALF, ONE, Flags, Floats, Ints, starts, straddling
from jev_calibration.stats.bounds import Estimate, Mean, design_effect, mean_of, rate

_GROUP_BITS = 31


class Tally(Struct, frozen=True):
    """Each cell is `count` cases alike in every other column. Cells rise by score."""

    score: Ints
    outcome: Flags
    automated: Flags
    group: Ints | None
    count: Ints
    noul: bool

    @classmethod
    def of(
        cls,
        score: Ints,
        outcome: Flags,
        automated: Flags,
        group: Ints | None = None,
        *,
        noul: bool = False,
    ) -> Self:
        key = score.astype(np.int64)
        for flag in (outcome, automated):
            key <<= 1
            key |= flag
        if group is not None:
            key <<= _GROUP_BITS
            key |= group
        key.sort()
        first = starts(key)
        count = np.diff(first, append=len(key))
        key = key[first]
        if group is not None:
            group = key & (2**_GROUP_BITS - 1)
            key >>= _GROUP_BITS
        return cls(key >> 2, key & 2 > 0, key & 1 > 0, group, count, noul)

    def __getitem__(self, cells: slice | Flags) -> "Tally":
        group = None if self.group is None else self.group[cells]
        columns = self.score[cells], self.outcome[cells], self.automated[cells]
        return Tally(*columns, group, self.count[cells], self.noul)

    @property
    def cases(self) -> int:
        return int(self.count.sum())

    @property
    def wrong(self) -> Flags:
        return is_wrong(self.score, self.outcome, self.noul)

    @property
    def confidence(self) -> Ints:
        return confidence(self.score, self.noul)

    def overlap(self, side: Ints | Flags) -> float:
        """The share of cases whose group is on more than one side.

        The sides are taken to be this correlated, in whichever way is worse.
        """
        if self.group is None:
            return 0.0
        return self.total(straddling(self.group, side)) / self.cases

    def total(self, values: Ints | Flags) -> int:
        return int((values * self.count).sum())

    def rate(self, event: Flags) -> Mean:
        events, cases = self.total(event), self.cases
        if self.group is None:
            return rate(events, cases)
        return rate(events, cases, design_effect(event - events / cases, self.count, self.group))

    def share(self, event: Flags) -> Estimate:
        return Estimate(Fraction(self.total(event), self.cases), self.rate(event).bounds)

    def mean(self, values: Floats, floor: float = 0.0, ceiling: float = 1.0) -> Mean:
        return mean_of(values, self.count, self.group, floor, ceiling)


def is_wrong(score: Ints, outcome: Flags, noul: bool) -> Flags:
    """A Noul answers yes from 0.5 up; for the others the outcome is being right."""
    return np.not_equal(score >= HALF, outcome) if noul else ~outcome


def confidence(score: Ints, noul: bool) -> Ints:
    """The claimed chance of being right: for a Noul, the distance from the farther end."""
    return np.maximum(score, ONE - score) if noul else score
