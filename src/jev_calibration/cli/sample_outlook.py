"""What a sheet's labels can be expected to settle, said before anyone spends time on them."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from jev_calibration.arrays import Flags, Floats, Ints
from jev_calibration.contract.model import Gate
from jev_calibration.figures import figure, limit_figure
from jev_calibration.metrics.sample import Sample, make_bins
from jev_calibration.stats.beta import z_score
from jev_calibration.stats.bounds import ALPHA, MARGIN, bisect, rate
from jev_calibration.stats.ece import noise_floor
from jev_calibration.stats.tally import Design, Tally
from jev_calibration.text import counted

_POWER = z_score(0.2)
"""Each forecast comes true about four times in five."""


def outlook(sample: Sample, rows: Ints, weights: Floats, differs: Flags | None) -> Iterator[str]:
    """`rows` will be the labelled ones, with these weights."""
    run, design = sample.run, Design.of(weight=weights)
    if differs is not None:
        share = float(differs[sample.answered].mean())
        yield _on_a_fall(share, design[differs[rows]].effective(int(differs[rows].sum())))
    for gate in sample.contract.gates:
        if gate.slice or gate.kind == "regression":
            continue
        if gate.metric == "automation_error":
            inside = run.automated[rows]
            yield _on_a_share(gate, "error", design[inside].effective(int(inside.sum())))
        elif gate.metric == "accuracy":
            yield _on_a_share(gate, "accuracy", design.effective(len(rows)))
        elif gate.metric == "ece" and len(rows):
            tally = Tally.of(run.score[rows].clip(min=0), np.ones(len(rows), bool), False, design)
            floor = noise_floor(tally, make_bins(tally, sample.contract.bins))
            verdict = "is within" if floor <= gate.limit else "takes a larger budget to stay within"
            yield (
                f"ece: noise alone may read as up to {figure(floor, 'number')}, which {verdict} "
                f"the limit of {limit_figure(gate.limit, 'number')}."
            )
    if sample.contract.needs_labels:
        worth = counted(round(design.effective(len(rows))), "evenly picked case")
        yield f"Together, the {counted(len(rows), 'label')} are worth {worth}."


def _on_a_fall(share: float, labels: float) -> str:
    if not labels:
        return "regression.accuracy: the runs give the same answers, so there is no fall to find."
    fall = share * min((z_score(ALPHA * MARGIN) + _POWER) / sqrt(labels), 1)
    return (
        f"regression.accuracy: the runs disagree on {figure(share, 'percent')} of cases, and a "
        f"fall of {figure(fall, 'points')} points or more is likely to be caught."
    )


def _on_a_share(gate: Gate, noun: str, cases: float) -> str:
    if cases < 1:
        return f"{gate.name}: no label will count toward it."
    limit = gate.limit if gate.bound == "max" else 1 - gate.limit

    def bound(true: float, side: int) -> float:
        """The bound on this side, after a sample that is unlucky one time in five."""
        seen = min(max(true + side * _POWER * sqrt(true * (1 - true) / cases), 0), 1)
        summary = rate(seen * cases, cases)
        return summary.upper(ALPHA) if side > 0 else summary.lower(ALPHA)

    def shown(error: float) -> str:
        return figure(error if gate.bound == "max" else 1 - error, "percent")

    better, worse = ("less", "more") if gate.bound == "max" else ("more", "less")
    broken = shown(bisect(lambda true: bound(true, -1) - limit, limit, 1))
    breach = f"a breach is likely to show if the true {noun} is {broken} or {worse}"
    stated = limit_figure(gate.limit, "percent")
    if bound(0, 1) > limit:
        return f"{gate.name}: the labels are too few to certify {stated}, but {breach}."
    kept = shown(bisect(lambda true: bound(true, 1) - limit, 0, limit))
    return (
        f"{gate.name}: {breach}, and {stated} is likely to be certified if it is {kept} or "
        f"{better}."
    )
