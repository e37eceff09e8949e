"""The limits of a first contract. They follow from the scores, and never from how well they did."""

from math import ceil, pi, sqrt
from typing import Any

import numpy as np
from msgspec import Struct

from jev_calibration.contract.sections import Binning
from jev_calibration.metrics.sample import Sample
from jev_calibration.stats.beta import z_score
from jev_calibration.stats.binning import default_bin_count
from jev_calibration.stats.bounds import ALPHA
from jev_calibration.text import counted

YES_AT, NO_AT = 0.9, 0.1

_USUAL = 0.05
_LEAST_AUROC = 0.6
_LEAST_OF_EACH_OUTCOME = 10
# The standard deviation of being right, at scores of about 0.8.
_TYPICAL_SPREAD = 0.4
# The noise floor is passed 5% of the time, and the other gates need some of that.
_HEADROOM = 0.002


class Limits(Struct, frozen=True):
    gates: dict[str, dict[str, Any]]
    later: dict[str, dict[str, Any]] = {}
    """The gates that cannot be judged yet."""
    basis: str = ""
    yes_or_no: bool = False


DRAFT_LIMITS = Limits({"ece": {"max": _USUAL}})


def limits_for_run(sample: Sample) -> Limits:
    """ECE may reach the run's own noise floor, which a calibrated model rarely passes."""
    judged = {"ordering"} if sum(not bin.sparse for bin in sample.bins) >= 2 else set()
    yes_or_no, yeses = sample.contract.outcome.kind == "yes", int(sample.outcomes.sum())
    if yes_or_no and min(yeses, len(sample) - yeses) >= _LEAST_OF_EACH_OUTCOME:
        judged.add("auroc")
    # ECE hardly moves when a few confident answers are wrong, as they are where yes is rare.
    confident = np.count_nonzero((sample.scores >= YES_AT) | (sample.scores <= NO_AT))
    if yes_or_no and confident >= 1.5 * sample.contract.bins.min_cases:
        judged.add("automation_gap")
    basis = f"what the scores of {counted(len(sample), 'case')} can resolve"
    return _limits(len(sample), sample.noise_floor, judged, basis, yes_or_no)


def limits_for_cases(cases: int, rarer: int | None) -> Limits:
    """Before there are scores. For a Noul, `rarer` counts the less common of yes and no.

    A gate that needs scores to be spread out could leave a good run unjudged, and so it waits.
    """
    bins = default_bin_count(cases, Binning().min_cases)
    folded = sqrt(2 / pi * bins) + z_score(ALPHA) * sqrt(1 - 2 / pi)
    noise = _TYPICAL_SPREAD * folded / sqrt(max(cases, 1))
    judged = {"auroc"} if (rarer or 0) >= _LEAST_OF_EACH_OUTCOME else set()
    basis = f"what {counted(cases, 'case')} with typical scores can resolve"
    return _limits(cases, noise, judged, basis, rarer is not None)


def _limits(cases: int, noise: float, judged: set[str], basis: str, yes_or_no: bool) -> Limits:
    others: dict[str, dict[str, Any]] = {"ordering": {"max": _USUAL, "decide": "significant"}}
    if yes_or_no:
        # `significant` allows for noise by itself, so a small run needs no room on top of that.
        gap = max(round(_USUAL - 1 / sqrt(max(cases, 1)), 2), 0) or 0
        others["auroc"] = {"min": _LEAST_AUROC}
        others["automation_gap"] = {"max": gap, "decide": "significant"}
    else:
        others["automation_gap"] = {"max": 2 * _USUAL, "decide": "significant"}
    others["automation_error"] = {"max": _USUAL}
    ece = min(max(ceil(200 * (noise + _HEADROOM)) / 200, _USUAL), 1.0)
    gates = {name: limit for name, limit in others.items() if name in judged}
    later = {name: limit for name, limit in others.items() if name not in judged}
    return Limits({"ece": {"max": ece}} | gates, later, basis, yes_or_no)
