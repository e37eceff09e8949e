"""How useful the scores are: Brier score, its skill, and AUROC."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np
from msgspec.structs import replace

from jev_calibration.arrays import ONE, starts
from jev_calibration.stats.bounds import MARGIN, Estimate, Interval, Mean, bisect, joined_arms
from jev_calibration.stats.tally import Tally

_WORST_RATIO = 1e4


def brier(tally: Tally) -> Estimate:
    """The mean of (score − outcome)². It is 0 at best, and 0.25 for always saying a half."""
    square = (tally.score - tally.outcome * ONE) ** 2
    # Summed in two halves, because the whole would overflow 64 bits.
    total = tally.total(square // ONE) * ONE + tally.total(square % ONE)

    def bounds(alpha: float, growth: float) -> Interval:
        return tally.mean(square / ONE**2).bounds(alpha * MARGIN, growth)

    return Estimate(Fraction(total) / Fraction(tally.total() * ONE**2), bounds)


def brier_skill(tally: Tally) -> Estimate:
    """1 − Brier / (the Brier of always saying the base rate). Needs both outcomes."""
    base = tally.average(tally.outcome)
    ratio = brier(tally).value / (base * (1 - base))

    def bounds(alpha: float, growth: float) -> Interval:
        # The reference is flat around the measured base rate, which would hide how much worse
        # the skill is at the true one. So the lower bound also tries each end of that rate.
        risk, measured = alpha * MARGIN, float(ratio)
        centres = (float(base), *tally.rate(tally.outcome).bounds(risk, growth))
        excesses = [_excess_loss(tally, centre, measured) for centre in centres]
        low = bisect(lambda guess: -excesses[0](guess).lower(risk, growth), 0.0, measured, 20)
        high = bisect(
            lambda guess: -max(excess(guess).upper(risk, growth) for excess in excesses),
            measured,
            measured + _WORST_RATIO,
        )
        return 1 - high, 1 - low

    return Estimate(1 - ratio, bounds)


def _excess_loss(tally: Tally, centre: float, measured: float) -> Callable[[float], Mean]:
    """Loss less `ratio` times the loss of always saying `centre`, for any ratio.

    A ratio of the two losses is plausible while this may average zero (Fieller's method).
    """
    score = tally.score / ONE
    loss, reference = (score - tally.outcome) ** 2, (centre - tally.outcome) ** 2
    ours, theirs = tally.mean(loss), tally.mean(reference)
    joint = tally.total((loss - ours.mean) * reference) / tally.total()
    worth = tally.mean(loss - ours.mean - measured * (reference - theirs.mean))
    corners = [
        ((float(end) - outcome) ** 2, (centre - outcome) ** 2)
        for end in (score[0], score[-1])
        for outcome in (0, 1)
    ]

    def excess(ratio: float) -> Mean:
        ends = [mine - ratio * other for mine, other in corners]
        variance = max(ours.variance - 2 * ratio * joint + ratio**2 * theirs.variance, 0.0)
        least, most = min(ends), max(ends)
        mean = ours.mean - ratio * theirs.mean
        return Mean(mean, variance, worth.cases, least, most, least, most, worth.heaviest)

    return excess


def auroc(tally: Tally) -> Estimate:
    """The chance that a hit outscores a miss, a tie counting half. Needs both outcomes."""
    first = starts(tally.score)
    hits = np.add.reduceat(tally.mass * tally.outcome, first)
    misses = np.add.reduceat(tally.mass * ~tally.outcome, first)
    all_hits, all_misses = hits.sum().item(), misses.sum().item()
    twice_below = 2 * np.cumsum(misses) - misses
    value = Fraction((hits * twice_below).sum().item()) / Fraction(2 * all_hits * all_misses)

    def bounds(alpha: float, growth: float) -> Interval:
        # AUROC is the mean placement of either outcome among the other (DeLong).
        width = np.diff(first, append=len(tally.count))
        of_hits = np.repeat(twice_below / (2 * all_misses), width)
        of_misses = np.repeat(1 - (np.cumsum(hits) - hits / 2) / all_hits, width)
        (hit_low, hit_high), (miss_low, miss_high) = (
            replace(tally[side], design=tally.design[side])
            .mean(placement[side])
            .bounds(alpha * MARGIN, growth)
            for placement, side in ((of_hits, tally.outcome), (of_misses, ~tally.outcome))
        )
        area, overlap = float(value), tally.overlap(tally.outcome)
        low = area - joined_arms(area - hit_low, area - miss_low, overlap)
        high = area + joined_arms(hit_high - area, miss_high - area, overlap)
        return max(low, 0.0), min(high, 1.0)

    return Estimate(value, bounds)
