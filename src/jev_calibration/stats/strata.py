"""Finds the stretches of score within which rows were labelled at one rate."""

import numpy as np

from jev_calibration.arrays import ONE, Flags, Floats, Ints, starts

CHANGE = 20.0
"""The G statistic past which a rate has changed. By chance the best cut reaches it under 0.1% of
the time."""

_STEPS = 1000


def unevenness(level: Ints, labelled: Flags) -> tuple[float, int]:
    """The largest G statistic of a cut between levels, and the first level above that cut."""
    return _best_cut(np.bincount(level).astype(float), np.bincount(level, labelled).astype(float))


def rate_strata(cell: Ints, score: Ints, labelled: Flags) -> Ints:
    """Number each row's stratum: its cell, cut wherever the labelled share changes with the score.

    Each cut is the one with the largest G statistic, and its two sides are then searched in turn
    (binary segmentation).
    """
    key = cell * (_STEPS + 1) + score.clip(min=0) // (ONE // _STEPS)
    if key.max(initial=0) < 10 * len(key):
        keys = np.flatnonzero(np.bincount(key))
        places = np.zeros(key.max(initial=0) + 1, np.int32)
        places[keys] = np.arange(len(keys))
        place = places[key]
    else:
        keys, place = np.unique(key, return_inverse=True)
    rows, labels = np.bincount(place).astype(float), np.bincount(place, labelled).astype(float)
    cuts = starts(keys // (_STEPS + 1)).tolist()
    pending = list(zip(cuts, [*cuts[1:], len(keys)], strict=False))
    while pending:
        low, high = pending.pop()
        statistic, cut = _best_cut(rows[low:high], labels[low:high])
        if statistic > CHANGE:
            cuts.append(low + cut)
            pending += [(low, low + cut), (low + cut, high)]
    strata = np.searchsorted(sorted(cuts), np.arange(len(keys)), side="right") - 1
    return np.asarray(strata[place])


def _best_cut(rows: Floats, labels: Floats) -> tuple[float, int]:
    if len(rows) < 2:
        return 0.0, 0
    rows, labels = np.cumsum(rows), np.cumsum(labels)
    below = _log_likelihood(labels, rows)
    above = _log_likelihood(labels[-1] - labels, rows[-1] - rows)
    gain = 2 * (below + above - below[-1])[:-1]
    return float(gain.max()), int(gain.argmax()) + 1


def _log_likelihood(labels: Floats, rows: Floats) -> Floats:
    """Of a binomial at its own observed rate, with 0·log 0 taken as 0."""
    total = np.zeros(len(rows))
    for count in (labels, rows - labels):
        total += count * np.log(count.clip(min=1) / rows.clip(min=1))
    return total
