"""Weighs labelled rows by the traffic that they stand for, and checks how they were picked."""

from collections.abc import Iterator
from itertools import pairwise
from math import sqrt

import numpy as np
from msgspec.structs import replace

from jev_calibration.arrays import MISSING, ONE, Flags, Floats, Ints
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Sampling
from jev_calibration.errors import RunError, listing, quoted
from jev_calibration.runs.extract import Field
from jev_calibration.runs.run import ANSWERED, LABELLED, Kind, Run, of_kind
from jev_calibration.stats.strata import CHANGE, rate_strata, unevenness
from jev_calibration.stats.tally import Design

MATERIAL = 0.05
"""The share of traffic that may go unaccounted for, as `excluded_rate` allows by default."""

_SIGMAS = 3.5
_SCORE_PARTS = 4

_HOW_TO_SAY = "Say how they were picked with `sampling`, or label the rest"


def with_sampling(contract: Contract, run: Run) -> Run:
    """The run with its weights, and with what is wrong with its labels as a sample."""
    sampling, answered = contract.sampling, of_kind(run.kind, *ANSWERED)
    labelled = of_kind(run.kind, *LABELLED)
    if sampling is None:
        whole = not contract.needs_labels or np.array_equal(answered, labelled)
        faults = [] if whole else list(_uneven(run, answered, labelled))
        return replace(run, provenance=replace(run.provenance, sampling_faults=faults))
    traffic, unlabelled, faults = None, [], []
    if sampling.weight:
        weight = traffic = _stated(run, sampling.weight, labelled)
        if traffic[answered & ~labelled].sum() > MATERIAL * traffic.sum() and contract.needs_labels:
            faults.append(
                "rows with no label have a weight, so the labelled ones do not stand for all the "
                "traffic. Export only the labelled rows, or use `rate`"
            )
    else:
        parts = _parts(run, sampling, answered)
        if sampling.rate:
            weight = _from_rates(run, sampling.rate, labelled)
            faults += _left_blank(run, sampling.rate, answered, labelled)
        else:
            weight = _counted(run, sampling, answered, labelled)
        needed = _needed(contract, run, answered)
        for name, rows in parts.items():
            total, weights = int(np.count_nonzero(rows)), weight[rows & labelled]
            if not len(weights):
                problem = f"none of the {total:,} rows {name} has a label. Label a sample of them"
            elif not stands_for(weights, total):
                problem = (
                    f"the {len(weights):,} labels {name} stand for {weights.sum():,.0f} rows at "
                    f"the stated rates, and there are {total:,}. Correct the rates, or finish "
                    "the labels"
                )
            else:
                continue
            unlabelled.append(name)
            if np.count_nonzero(rows & needed) > MATERIAL * np.count_nonzero(
                needed & (run.automated if name.startswith("inside") else True)
            ):
                faults.append(problem)
            elif not np.count_nonzero(rows & ~needed) > MATERIAL * np.count_nonzero(answered):
                unlabelled.pop()
    group = run.design.group
    return replace(
        run,
        design=Design.of(group, weight),
        traffic=Design.of(group, traffic),
        provenance=replace(run.provenance, sampling_faults=faults[:4], unlabelled_parts=unlabelled),
    )


def stands_for(weights: Floats, total: int) -> bool:
    """Whether a sample with these weights could have been drawn from `total` rows.

    The sum of the weights estimates the total, with variance Σw(w − 1) (Horvitz-Thompson). That
    is scaled up to the total where labels are short, since a short sample understates it.
    """
    estimate = float(weights.sum())
    variance = float((weights * (weights - 1)).sum()) * max(total / estimate, 1)
    return abs(estimate - total) <= max(_SIGMAS * sqrt(variance), MATERIAL * total)


def _needed(contract: Contract, run: Run, answered: Flags) -> Flags:
    """The rows that the contract's gates need labels for."""
    if not contract.needs_labels:
        return np.zeros(len(run), bool)
    return answered & run.automated if contract.labels_only_automated else answered


def _parts(run: Run, sampling: Sampling, answered: Flags) -> dict[str, Flags]:
    """The parts of the traffic that should each have labels, by a phrase that names them."""
    regions = {"in the run": answered}
    if run.automated.any():
        regions = {
            "inside the automation region": answered & run.automated,
            "outside the automation region": answered & ~run.automated,
        }
    parts = {}
    for region, rows in ((name, rows) for name, rows in regions.items() if rows.any()):
        parts[region] = rows
        for path in sampling.within:
            values = run.fields[Field(path)]
            for code in np.flatnonzero(
                np.bincount(values.codes[rows] + 1) > MATERIAL * np.count_nonzero(rows)
            ).tolist():
                value = quoted(values.names[code - 1]) if code else "blank"
                parts[f"{region} whose {path} is {value}"] = rows & (values.codes == code - 1)
        hundredth = (run.score // (ONE // 100)).astype(np.int8)
        share = np.cumsum(
            np.bincount(hundredth[rows].clip(min=0), minlength=101)
        ) / np.count_nonzero(rows)
        edges = sorted(
            {-1, 100, *np.searchsorted(share, np.arange(1, _SCORE_PARTS) / _SCORE_PARTS).tolist()}
        )
        for low, high in pairwise(edges) if len(edges) > 2 else ():
            inside = rows & (hundredth > low) & (hundredth <= high)
            if inside.any():
                parts[f"{region} with scores from {(low + 1) / 100:g} to {high / 100:g}"] = inside
    return parts


def _stated(run: Run, name: str, labelled: Flags) -> Floats:
    """A row with no label and no weight is among those that the labelled rows stand for."""
    weight = run.numbers[name]
    for row in np.flatnonzero(labelled & ~(weight > 0))[:1]:
        raise _error(run, row, f"its {name} must be a number above 0. Give every labelled row one.")
    return np.where(np.isnan(weight), ~of_kind(run.kind, Kind.unlabelled), weight)


def _from_rates(run: Run, name: str, labelled: Flags) -> Floats:
    rate = np.where(labelled & ~np.isnan(run.numbers[name]), run.numbers[name], 1)
    for row in np.flatnonzero((rate < 1e-9) | (rate > 1))[:1]:
        problem = f"its {name} is {rate[row]:g}; a labelled row's chance of being picked is above 0"
        raise _error(run, row, f"{problem} and at most 1. Write 2% as 0.02, or use `weight`.")
    return 1 / rate


def _left_blank(run: Run, name: str, answered: Flags, labelled: Flags) -> Iterator[str]:
    """Rows that were picked and never labelled, which may well be the hard ones.

    A sheet lists just the rows that were picked, so their weights add up to the traffic. A log may
    give every row its rate, which does not say that it was picked unless the rate is 1.
    """
    rate = run.numbers[name]
    stated = answered & ~np.isnan(rate)
    traffic, weight = np.count_nonzero(answered & (stated | ~labelled)), 1 / np.fmax(rate, 1e-9)
    misfits = [abs(weight[rows].sum() - traffic) for rows in (stated, stated & labelled)]
    picked = stated if misfits[0] < misfits[1] else stated & (labelled | (rate == 1))
    blank = np.flatnonzero(picked & ~labelled)
    if len(blank) > MATERIAL * np.count_nonzero(picked):
        ids = listing(sorted(run.ids[blank[:1000]].texts()), 5)
        yield (
            f"{len(blank):,} of the {np.count_nonzero(picked):,} rows that were picked have no "
            f"label ({ids}). Label them all"
        )


def _counted(run: Run, sampling: Sampling, answered: Flags, labelled: Flags) -> Floats:
    """Each labelled row stands for the rows of its stratum over the labels there."""
    cell = run.automated.astype(np.int64)
    columns = [run.fields[Field(path)] for path in sampling.within]
    for values in columns + [run.answer] * (run.provenance.signal is None):
        cell = cell * (len(values.names) + 1) + (values.codes - MISSING)
        if cell.max(initial=0) > len(cell):
            cell = np.unique(cell, return_inverse=True)[1]
    stratum = rate_strata(cell[answered], run.score[answered], labelled[answered])
    labels = np.bincount(stratum, labelled[answered])
    weight = np.ones(len(run))
    weight[labelled] = (np.bincount(stratum) / labels.clip(min=1))[stratum[labelled[answered]]]
    return weight


def _uneven(run: Run, answered: Flags, labelled: Flags) -> Iterator[str]:
    score, automated, marked = run.score[answered], run.automated[answered], labelled[answered]
    sides: tuple[str, str] = ("automated rows", "the others")
    statistic, upper = unevenness(automated.astype(np.int8), marked)[0], automated
    if statistic <= CHANGE / 2:
        statistic, cut = unevenness(_hundredths(score), marked)
        upper, sides = (
            _hundredths(score) >= cut,
            (f"rows with scores from {cut / 100:g} up", "those below"),
        )
        if statistic <= CHANGE:
            return
    high, low = (f"{marked[side].mean():.1%}" for side in (upper, ~upper))
    yield (
        f"{high} of {sides[0]} are labelled and {low} of {sides[1]}, which biases every figure. "
        f"{_HOW_TO_SAY}"
    )


def _hundredths(score: Ints) -> Ints:
    return np.asarray(score.clip(min=0) // (ONE // 100))


def _error(run: Run, row: int, problem: str) -> RunError:
    file, line = run.origin.file.name(row), int(run.origin.line[row])
    return RunError(f"case {quoted(run.ids.text(row))}: {problem}", file, line)
