"""Figures that are a mean, a share or a quantile of one value for each case."""

from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction
from math import inf
from typing import Any

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import Floats, Ints, starts
from jev_calibration.stats.bounds import MARGIN, Estimate, Interval, Mean, mean_of
from jev_calibration.stats.tally import Design, Tally


class Terms(Struct, frozen=True):
    """The cases that a figure is taken over, and the value of each. Flags make it a share."""

    rows: Ints
    values: Any
    design: Design
    """Of all the run's rows."""
    ceiling: float = 1.0
    """The largest value that a case could have."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def events(self) -> int:
        return int(np.count_nonzero(self.values))

    def mean(self) -> Estimate:
        """Σwv/Σw. Without weights, a share has exact bounds and a mean of integers is exact."""
        design = self.design[self.rows]
        if self.values.dtype == bool:
            tally = Tally.of_events(self.values, design)
            return tally.share(tally.outcome)
        values, count, design = _cells(self.values, design)
        mass = count if design.weight is None else count * design.weight
        value = Fraction((values * mass).sum().item()) / Fraction(mass.sum().item())
        summary = summarise(self.values, self.design[self.rows], 0, self.ceiling)
        return Estimate(value, lambda alpha, growth: summary.bounds(alpha * MARGIN, growth))

    def quantile(self, share: float) -> Estimate:
        """The smallest value that at least `share` of the cases do not exceed (nearest rank).

        Each bound is the value at which the bound on that share crosses it (Woodruff's method).
        With too few cases to bound the tail, the upper one is infinite.
        """
        values, count, design = _cells(self.values, self.design[self.rows])
        mass = np.cumsum(count if design.weight is None else count * design.weight)
        value = values[np.searchsorted(mass, share * mass[-1] * (1 - 1e-12))]
        distinct, cell = np.append([0], values[starts(values)]), np.zeros(len(values), bool)
        cells = Tally(cell.astype(np.int8), cell, cell, cell, design, count)

        def bounds(alpha: float, growth: float) -> Interval:
            def first_to_reach(bound: Callable[[Mean, float, float], float]) -> float:
                def reaches(value: float) -> bool:
                    return bound(cells.rate(values <= value), alpha, growth) >= share

                place = bisect_left(distinct, True, key=reaches)
                return float(distinct[place]) if place < len(distinct) else inf

            return first_to_reach(Mean.upper), first_to_reach(Mean.lower)

        return Estimate(Fraction(repr(float(value))), bounds)


def summarise(values: Floats, design: Design, floor: float, ceiling: float) -> Mean:
    cells, count, design = _cells(values, design)
    return mean_of(
        cells.astype(float), count, design.group, floor, ceiling, design.weight, design.unseen
    )


def _cells(values: Any, design: Design) -> tuple[Any, Ints, Design]:
    """The values in rising order, so that no sum of floats depends on the order of the rows."""
    if design.unit is None:
        values = np.sort(values)
        first = starts(values)
        return values[first], np.diff(first, append=len(values)), design
    order = np.lexsort((design.unit, values))
    return values[order], np.ones(len(order), np.int64), design[order]
