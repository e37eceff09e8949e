"""Statistics that are the worst of many comparisons between bins."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import combinations

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import ratio, starts
from jev_calibration.stats.binning import Bin, bin_of
from jev_calibration.stats.bounds import ALPHA, Ends, Estimate, joined_arms
from jev_calibration.stats.tally import Tally

_NO_GAP = Fraction(0)


class Gap(Struct, frozen=True):
    """One comparison: of a bin with its own scores, or of a lower bin with a higher one."""

    bins: tuple[Bin, ...]
    value: Fraction
    lower: Callable[[float, float], float]
    upper: Callable[[float, float], float]

    @property
    def sparse(self) -> bool:
        return self.bins[0].sparse or self.bins[-1].sparse


class Worst(Struct, frozen=True):
    estimate: Estimate
    counted: list[Gap]
    """The comparisons that count, largest first."""


def worst(gaps: Sequence[Gap], limit: Fraction) -> Worst:
    """The largest gap, or 0. A sparse one counts only when it breaks the limit beyond noise.

    Any comparison could look too large, so they share the lower bound's alpha (Bonferroni).
    Only the truly largest can make the upper bound fail, so that one needs no correction.
    """
    shares = max(len(gaps), 1)
    counted = [
        gap
        for gap in gaps
        if not gap.sparse or (gap.value > limit and gap.lower(ALPHA / shares, 1.0) > limit)
    ]
    counted.sort(key=lambda gap: float(gap.value), reverse=True)
    value = max((gap.value for gap in counted if gap.value.numerator > 0), default=_NO_GAP)
    positive = [gap for gap in gaps if gap.value.numerator > 0]

    def lower(alpha: float, growth: float) -> float:
        low = max([0.0, *(gap.lower(alpha / shares, growth) for gap in positive)])
        return min(low, float(value))

    def upper(alpha: float, growth: float) -> float:
        high = max((gap.upper(alpha, growth) for gap in counted or gaps), default=1.0)
        return min(max(high, float(value)), 1.0)

    return Worst(Estimate(value, Ends(lower, upper)), counted)


def falls(bins: Sequence[Bin], overlap: float = 0.0) -> list[Gap]:
    """The fall in the observed rate from each bin to each higher one."""
    return [_fall(lower, higher, overlap) for lower, higher in combinations(bins, 2)]


def _fall(first: Bin, second: Bin, overlap: float) -> Gap:
    def lower(alpha: float, growth: float) -> float:
        down = first.observed - first.rate.lower(alpha, growth)
        up = second.rate.upper(alpha, growth) - second.observed
        return first.observed - second.observed - joined_arms(down, up, overlap)

    def upper(alpha: float, growth: float) -> float:
        up = first.rate.upper(alpha, growth) - first.observed
        down = second.observed - second.rate.lower(alpha, growth)
        return first.observed - second.observed + joined_arms(up, down, overlap)

    cross = first.hit_mass * second.mass - second.hit_mass * first.mass
    value = ratio(cross, first.mass * second.mass)
    return Gap((first, second), value, lower, upper)


def worst_error_from_the_top(tally: Tally, min_cases: int) -> Estimate | None:
    """The largest error rate among the cases from any confidence up, of `min_cases` or more.

    Accuracy cannot fall to a higher bin by more than that bin's error rate.
    """
    order = np.argsort(-tally.confidence, kind="stable")
    level = tally.confidence[order]
    last = np.append(starts(level)[1:], [len(level)]) - 1
    cases, mass, wrong = (
        np.cumsum(column[order])[last]
        for column in (tally.count, tally.mass, tally.mass * tally.wrong)
    )
    if cases[-1] < min_cases:
        return None
    lowest = level[last[np.where(cases < min_cases, -1, wrong / mass).argmax()]]
    top = tally[tally.confidence >= lowest]
    return top.share(top.wrong)


def misses(bins: Sequence[Bin]) -> list[Gap]:
    """Each bin's gap in both directions, so that the worst is the largest abs(gap)."""
    return [_miss(bin, above) for bin in bins for above in (False, True)]


def _miss(bin: Bin, above: bool) -> Gap:
    """How far the observed rate lies above the mean score, or else below it."""
    sign, score = 1 if above else -1, bin.mean_score
    nearer, farther = (bin.rate.lower, bin.rate.upper)[::sign]
    return Gap(
        (bin,),
        sign * bin.exact_gap,
        lambda alpha, growth: sign * (nearer(alpha, growth) - score),
        lambda alpha, growth: sign * (farther(alpha, growth) - score),
    )


def automated_sides(cells: Tally, min_cases: int) -> list[Bin]:
    """The automated cases among `cells`: a bin for those that say no, and one for the rest."""
    sides = [cells.automated & ~cells.asserted, cells.automated & cells.asserted]
    return [bin_of(cells[side], min_cases) for side in sides if np.count_nonzero(side)]


def overconfidence(side: Bin) -> Gap:
    """Claimed less observed accuracy, of cases that are all on the same side."""
    return _miss(side, above=not side.cells.asserted[0])
