"""Expected calibration error, its bounds and its noise floor."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import erf, exp, pi, sqrt

import numpy as np

from jev_calibration.arrays import ONE, Floats
from jev_calibration.stats.beta import z_score
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.bounds import MARGIN, Estimate, Interval, Mean, crossing, design_effect
from jev_calibration.stats.tally import Tally

_DRAWS = 4000
_SEED = 20270102

_FOLDED_MEAN = sqrt(2 / pi)

# Past this shift abs() changes nothing, and the moments' formulas only lose precision.
_NEVER_FOLDED = 8


def ece(tally: Tally, bins: Sequence[Bin]) -> Estimate:
    """Σ (n_b/N)·abs(gap_b) over the bins of `tally`."""
    cases = tally.cases
    value = Fraction(sum(abs(each.hits * ONE - each.score_sum) for each in bins), cases * ONE)
    measured = float(value)
    count = np.array([each.count for each in bins], float)
    observed = np.array([each.observed for each in bins])
    claimed = np.array([each.mean_score for each in bins])
    weight = count / cases

    @cache
    def dependence() -> tuple[float, list[tuple[Mean, float]]]:
        # Gaps of one sign add up in an overall rate, whose bounds are exact.
        overall = [(tally.rate(tally.outcome), tally.total(tally.score) / (cases * ONE))]
        if tally.noul:
            overall.append(
                (tally.rate(~tally.wrong), tally.total(tally.confidence) / (cases * ONE))
            )
        return _inflation(tally, bins), overall

    def bounds(alpha: float, growth: float) -> Interval:
        inflation, overall = dependence()
        size = count * growth / inflation
        z = z_score(alpha * MARGIN)
        smoothed = (observed * size + z * z / 2) / (size + z * z)
        variance = smoothed * (1 - smoothed)

        # Were the true gaps smaller, the true rates would lie nearer the scores.
        noise = weight * np.sqrt(np.maximum(variance, claimed * (1 - claimed)) / size)
        low = measured - _folded_quantile(noise, z_score(alpha * MARGIN / 2))

        between = float((weight * (abs(observed - claimed) - measured) ** 2).sum())
        high = _largest_plausible(
            measured, weight * np.sqrt(variance / size), z, between / size.sum()
        )

        risk = alpha / 4 / len(overall)
        for rate, score in overall:
            low = max(low, rate.lower(risk, growth) - score, score - rate.upper(risk, growth))
            high = max(high, rate.upper(alpha, growth) - score, score - rate.lower(alpha, growth))
        return min(max(low, 0.0), measured), min(max(high, measured), 1.0)

    return Estimate(value, bounds)


def noise_floor(tally: Tally, bins: Sequence[Bin]) -> float:
    """The 95th percentile of the ECE of a perfectly calibrated model with these very scores."""
    random = np.random.default_rng(_SEED)
    inflation = _inflation(tally, bins)
    total = np.zeros(_DRAWS)
    for each in bins:
        pooled = each.count * each.mean_score * (1 - each.mean_score)
        if pooled:
            # One binomial for the bin, narrowed to the variance that its own scores give.
            hits = random.binomial(each.count, each.mean_score, _DRAWS)
            total += abs(hits - each.score_sum / ONE) * sqrt(_calibrated_variance(each) / pooled)
    total.sort()
    return min(float(total[int(0.95 * _DRAWS)]) * sqrt(inflation) / tally.cases, 1.0)


def expected_noise(bins: Sequence[Bin]) -> float:
    """The mean ECE of a perfectly calibrated model with these very scores."""
    spread = sum(sqrt(_calibrated_variance(each)) for each in bins)
    return _FOLDED_MEAN * spread / sum(each.count for each in bins)


def _calibrated_variance(each: Bin) -> float:
    score = each.cells.score / ONE
    return float((score * (1 - score) * each.cells.count).sum())


def _inflation(tally: Tally, bins: Sequence[Bin]) -> float:
    """The design effect of the gaps, whether they truly have one sign or the signs seen."""
    if tally.group is None:
        return 1.0
    residual = np.concatenate([each.cells.outcome - each.observed for each in bins])
    sign = np.concatenate([np.full(len(each.cells.count), each.gap >= 0) for each in bins]) * 2 - 1
    return max(design_effect(r, tally.count, tally.group) for r in (residual, residual * sign))


def _folded_quantile(scale: Floats, z: float, shift: float = 0.0, extra: float = 0.0) -> float:
    """A quantile of Σ scale·abs(shift + Z) from its first three moments (Cornish-Fisher).

    `z` is the same quantile of a standard normal, and `extra` is further variance.
    """
    bell, tilt = _FOLDED_MEAN * exp(-shift * shift / 2), erf(shift / sqrt(2))
    mean, second = bell + shift * tilt, 1 + shift**2
    third = (shift**2 + 2) * bell + (shift**3 + 3 * shift) * tilt - 3 * mean * second + 2 * mean**3
    variance = second - mean**2
    if shift > _NEVER_FOLDED:
        variance, third = 1.0, 0.0
    variance = variance * float(scale @ scale) + extra
    skew = third * float(scale @ scale**2) / variance
    return mean * float(scale.sum()) + sqrt(variance) * z + skew * (z * z - 1) / 6


def _largest_plausible(measured: float, scale: Floats, z: float, extra: float) -> float:
    """The true ECE under which a measurement this small is as rare as `z` standard deviations.

    A true ECE hides best when every bin's gap is the same multiple of its standard error.
    """
    total = float(scale.sum())
    unbiased = measured + z * sqrt(float(scale @ scale) + extra)
    return crossing(
        lambda true: _folded_quantile(scale, -z, true / total, extra) - measured, 0, unbiased, 20
    )
