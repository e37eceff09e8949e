"""How much of the traffic two runs could automate, if each had the threshold for one error rate."""

from fractions import Fraction

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import ONE, Flags, Floats, Ints
from jev_calibration.stats.beta import z_score
from jev_calibration.stats.bounds import Estimate, Interval
from jev_calibration.stats.paired import Change
from jev_calibration.stats.tally import Design

_STEPS = 1000
_NEVER = _STEPS + 1
_KINDS = 2 * (_NEVER + 1)
_RESAMPLES = 200


class Ranked(Struct, frozen=True):
    """One run's answers to the paired cases."""

    confidence: Ints
    eligible: Flags
    wrong: Flags

    @property
    def kinds(self) -> Ints:
        """Twice the number of thousandths below a confidence of 1, and one more if it is wrong."""
        step = _STEPS - self.confidence.astype(np.int64) * _STEPS // ONE
        kinds: Ints = np.where(self.eligible, step, _NEVER) * 2 + self.wrong
        return kinds


def coverage_change(before: Ranked, after: Ranked, design: Design, error: float) -> Change:
    """The thresholds are fitted to these cases, so a paired bootstrap fits them again each time."""
    unit = 0 if design.unit is None else design.unit.astype(np.int64)
    cells, count = np.unique(
        (unit * _KINDS + before.kinds) * _KINDS + after.kinds, return_counts=True
    )
    old, new, units = cells // _KINDS % _KINDS, cells % _KINDS, cells // _KINDS**2
    weight = 1.0 if design.weights is None else design.weights[units]
    was, now = (Fraction(_coverage(kinds, count * weight, error)) for kinds in (old, new))
    rng, rises = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        if design.groups is None:
            drawn = rng.poisson(count)
        else:
            drawn = count * rng.poisson(1, design.groups.max() + 1)[design.groups[units]]
        rises.append(_coverage(new, drawn * weight, error) - _coverage(old, drawn * weight, error))
    rise, noise = float(now - was), float(np.std(rises))

    def bounds(alpha: float, growth: float) -> Interval:
        reach = z_score(alpha) * noise / growth**0.5
        return max(rise - reach, -1), min(rise + reach, 1)

    return Change(was, now, Estimate(now - was, bounds))


def _coverage(kinds: Ints, mass: Floats, error: float) -> float:
    """The largest share that any threshold automates with at most this share of it wrong."""
    right, wrong = np.bincount(kinds, mass, _KINDS).reshape(-1, 2).cumsum(axis=0).T
    automated = right + wrong
    within = wrong[:_NEVER] <= (error + 1e-12) * automated[:_NEVER]
    return float(automated[:_NEVER][within].max(initial=0) / (automated[-1] or 1))
