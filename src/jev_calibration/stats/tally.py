"""Cases counted into cells, in an order that does not depend on the order of the rows."""

from fractions import Fraction
from typing import Any, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.arrays import ONE, Flags, Floats, Ints, starts, straddling
from jev_calibration.stats.bounds import Estimate, Mean, mean_of, rate

_UNIT_BITS = 30


class Design(Struct, frozen=True):
    """How cases were drawn: in groups or independently, and for how much traffic each stands.

    Each case has a `unit`, which is an index into `groups` and `weights`.
    """

    unit: Ints | None = None
    groups: Ints | None = None
    weights: Floats | None = None

    @classmethod
    def of(cls, group: Ints | None = None, weight: Floats | None = None) -> Self:
        if weight is None or (weight == 1).all():
            return cls() if group is None else cls(group, np.arange(group.max(initial=0) + 1))
        weights = np.unique(weight)
        unit = np.searchsorted(weights, weight)
        if group is None:
            return cls(unit.astype(np.int32), None, weights)
        pairs, unit = np.unique(group * np.int64(len(weights)) + unit, return_inverse=True)
        return cls(unit, pairs // len(weights), weights[pairs % len(weights)])

    def __getitem__(self, cases: Ints | Flags | slice) -> "Design":
        return self if self.unit is None else Design(self.unit[cases], self.groups, self.weights)

    @property
    def group(self) -> Ints | None:
        return None if self.groups is None else self.groups[self.unit]

    @property
    def weight(self) -> Floats | None:
        return None if self.weights is None else self.weights[self.unit]


INDEPENDENT = Design()


class Tally(Struct, frozen=True):
    """Each cell is `count` cases that are alike in every other column. Cells rise by score."""

    score: Ints
    outcome: Flags
    """Whether the event happened of which `score` is the chance."""
    asserted: Flags
    """Whether the answer says that it happens. A selected option always does, and a no does not."""
    automated: Flags
    design: Design
    count: Ints

    @classmethod
    def of(
        cls,
        score: Ints,
        outcome: Flags,
        automated: Flags | bool = False,
        design: Design = INDEPENDENT,
        asserted: Flags | bool = True,
    ) -> Self:
        key = score.astype(np.int64)
        for flag in (outcome, asserted, automated):
            key <<= 1
            key |= flag
        if design.unit is not None:
            key <<= _UNIT_BITS
            key |= design.unit
        key.sort()
        first = starts(key)
        count, key = np.diff(first, append=len(key)), key[first]
        if design.unit is not None:
            design = Design(key & (2**_UNIT_BITS - 1), design.groups, design.weights)
            key >>= _UNIT_BITS
        return cls(key >> 3, key & 4 > 0, key & 2 > 0, key & 1 > 0, design, count)

    @classmethod
    def of_events(cls, event: Flags, automated: Flags, design: Design) -> "Tally":
        """Cases with no score. Independent ones fall in four cells, and need no sorting."""
        if design.unit is not None:
            return cls.of(np.zeros(len(event), np.int8), event, automated, design)
        count = np.bincount(event.view(np.uint8) * 2 + automated, minlength=4)
        cell = np.flatnonzero(count)
        return cls(cell * 0, cell > 1, cell >= 0, cell % 2 == 1, design, count[cell])

    def __getitem__(self, cells: slice | Flags) -> "Tally":
        flags = self.outcome[cells], self.asserted[cells], self.automated[cells]
        return Tally(self.score[cells], *flags, self.design[cells], self.count[cells])

    @property
    def cases(self) -> int:
        return int(self.count.sum())

    @property
    def mass(self) -> Any:
        """The traffic that each cell stands for. Without weights, these are exact integers."""
        weight = self.design.weight
        return self.count if weight is None else self.count * weight

    @property
    def wrong(self) -> Flags:
        return np.not_equal(self.outcome, self.asserted)

    @property
    def confidence(self) -> Ints:
        return confidence(self.score, self.asserted)

    def cases_with(self, event: Flags) -> int:
        return int(self.count[event].sum())

    def total(self, values: Ints | Flags | Floats | int = 1) -> float:
        """The weighted sum of `values`, which is an exact integer if they are and weights are 1."""
        total: float = (values * self.mass).sum().item()
        return total

    def average(self, values: Ints | Flags | Floats) -> Fraction:
        return Fraction(self.total(values)) / Fraction(self.total())

    def overlap(self, side: Ints | Flags) -> float:
        """The share of cases whose group is on more than one side.

        It is used as the worst-case correlation when the intervals of two sides are combined.
        """
        group = self.design.group
        return 0.0 if group is None else float(self.average(straddling(group, side)))

    def rate(self, event: Flags) -> Mean:
        if self.design.unit is None:
            return rate(self.total(event), self.cases)
        return replace(self.mean(event.astype(float)), least=0.0, most=1.0)

    def share(self, event: Flags) -> Estimate:
        return Estimate(self.average(event), self.rate(event).bounds)

    def mean(self, values: Floats, floor: float = 0.0, ceiling: float = 1.0) -> Mean:
        return mean_of(values, self.count, self.design.group, floor, ceiling, self.design.weight)


def confidence(score: Ints, asserted: Flags) -> Ints:
    """The claimed chance that the answer is right."""
    return np.where(asserted, score, ONE - score)
