"""How much worse one run is than another on the same cases. Worse is always positive."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import sqrt
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from jev_calibration.arrays import ONE, Flags, Floats, Ints
from jev_calibration.stats.beta import z_score
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.bounds import Bounds, Estimate, Interval, mean_of
from jev_calibration.stats.ece import ece, expected_noise
from jev_calibration.stats.scoring import brier
from jev_calibration.stats.tally import Design, Tally, confidence


class Side(Struct, frozen=True):
    """One run's answers to the paired cases. The columns mean what they do in a Tally."""

    score: Ints
    outcome: Flags
    asserted: Flags
    automated: Flags

    def __getitem__(self, cases: Ints) -> "Side":
        return Side(*(column[cases] for column in astuple(self)))

    @property
    def wrong(self) -> Flags:
        return np.not_equal(self.outcome, self.asserted)

    def tally(self, design: Design) -> Tally:
        return Tally.of(self.score, self.outcome, self.automated, design, self.asserted)


class Change(Struct, frozen=True):
    before: Fraction
    after: Fraction
    worsening: Estimate


class Pairs:
    """Two runs' answers, aligned case by case."""

    def __init__(
        self, before: Side, after: Side, design: Design, binning: Callable[[Tally], Sequence[Bin]]
    ) -> None:
        # Sums of floats depend on their order, so the pairs are put in one of their own.
        key: Any = np.zeros(len(before.score), np.uint64)
        for side in (before, after):
            key = key << 30 | side.score.astype(np.uint64)
            key = (key << 1 | side.outcome) << 1 | side.automated
        order = np.argsort(key) if design.unit is None else np.lexsort((design.unit, key))
        self.before, self.after, self.design = before[order], after[order], design[order]
        self.tallies = before.tally(design), after.tally(design)
        self.bins = [binning(tally) for tally in self.tallies]

    def bounds(self, rise: Floats) -> Bounds:
        """Normal bounds on the mean of each case's rise, with one imagined flip each way.

        The imagined flips keep the interval honest when few cases differ (Bonett and Price).
        """
        summary = mean_of(rise, np.ones(len(rise), np.int64), self.design.group, -0.5, 0.5)

        def bounds(alpha: float, growth: float) -> Interval:
            cases = summary.cases * growth
            centre = summary.mean * cases / (cases + 2)
            square = ((summary.variance + summary.mean**2) * cases + 2) / (cases + 2)
            reach = z_score(alpha) * sqrt((square - centre**2) / (cases + 2))
            low, high = min(centre - reach, summary.mean), max(centre + reach, summary.mean)
            return max(low, -1), min(high, 1)

        return bounds


def _fall_in_share(pairs: Pairs, before: Flags, after: Flags) -> Change:
    was, now = (Fraction(int(event.sum()), len(event)) for event in (before, after))
    return Change(was, now, Estimate(was - now, pairs.bounds(before.astype(float) - after)))


def accuracy_change(pairs: Pairs) -> Change:
    return _fall_in_share(pairs, ~pairs.before.wrong, ~pairs.after.wrong)


def coverage_change(pairs: Pairs) -> Change:
    return _fall_in_share(pairs, pairs.before.automated, pairs.after.automated)


def brier_change(pairs: Pairs) -> Change:
    was, now = (brier(tally).value for tally in pairs.tallies)
    old, new = ((side.score / ONE - side.outcome) ** 2 for side in (pairs.before, pairs.after))
    return Change(was, now, Estimate(now - was, pairs.bounds(new - old)))


def automation_error_change(pairs: Pairs) -> Change:
    """Needs automated cases on both sides. Each ratio is linearised around its estimate."""
    errors, pulls = [], []
    for side in (pairs.before, pairs.after):
        error = Fraction(int((side.wrong & side.automated).sum()), int(side.automated.sum()))
        errors.append(error)
        pulls.append(
            side.automated * (side.wrong - float(error)) + float(error) * side.automated.mean()
        )
    was, now = errors
    old_share, new_share = pairs.before.automated.mean(), pairs.after.automated.mean()
    share = float(min(old_share, new_share))
    scaled = pairs.bounds((pulls[1] / new_share - pulls[0] / old_share) * share)

    def bounds(alpha: float, growth: float) -> Interval:
        low, high = scaled(alpha, growth)
        return max(low / share, -1.0), min(high / share, 1.0)

    return Change(was, now, Estimate(now - was, bounds))


def overconfidence_change(pairs: Pairs) -> Change:
    """The rise in mean confidence less accuracy, where underconfidence counts as zero."""
    sides = pairs.before, pairs.after
    claims = [confidence(side.score, side.asserted).astype(np.int64) for side in sides]
    old, new = (claim - ~side.wrong * ONE for claim, side in zip(claims, sides, strict=True))
    was, now = (max(Fraction(int(over.sum()), len(over) * ONE), Fraction(0)) for over in (old, new))
    shift, before, after = (pairs.bounds(over / ONE) for over in (new - old, old, new))

    def bounds(alpha: float, growth: float) -> Interval:
        low, high = shift(alpha, growth)
        least, most = after(alpha, growth)
        if before(alpha, growth)[1] < 0:
            # The baseline was underconfident beyond noise, so only what is past zero is a rise.
            low = max(least, 0.0)
        return min(low, float(now - was)), max(min(high, most), 0.0, float(now - was))

    return Change(was, now, Estimate(now - was, bounds))


def ece_change(pairs: Pairs) -> Change:
    was, now = (estimate.value for estimate in map(ece, pairs.tallies, pairs.bins))
    old, new = map(_share_of_ece, (pairs.before, pairs.after), pairs.bins)
    paired = pairs.bounds(new - old)
    # Noise alone lifts an ECE, and lifts it more where the scores are more spread out.
    lift = expected_noise(pairs.bins[1]) - expected_noise(pairs.bins[0])

    def bounds(alpha: float, growth: float) -> Interval:
        low, high = paired(alpha, growth)
        return low - max(lift, 0) / sqrt(growth), high - min(lift, 0) / sqrt(growth)

    return Change(was, now, Estimate(now - was, bounds))


def _share_of_ece(side: Side, bins: Sequence[Bin]) -> Floats:
    """Each case's residual, signed like its bin's gap, so that their mean is the ECE."""
    lowest = [bin.cells.score[0] for bin in bins]
    sign = np.array([1.0 if bin.gap >= 0 else -1.0 for bin in bins])
    place = np.searchsorted(lowest, side.score, side="right") - 1
    share: Floats = sign[place] * (side.outcome - side.score / ONE)
    return share
