"""Figures that no gate judges, and that help to find the cause of a failure."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import ONE, billionths
from jev_calibration.metrics.sample import Sample, make_bins
from jev_calibration.runs.run import OTHER_SIGNAL, Kind
from jev_calibration.sources.columns import MISSING
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.bounds import ALPHA, Interval, rate
from jev_calibration.stats.ece import ece
from jev_calibration.stats.tally import Tally

CONFIDENT = 0.9
"""What counts as confident in a contract with no automation region."""

_CONFUSIONS = 10


class Confusion(Struct, frozen=True):
    answer: str
    expected: str
    count: int


class OtherSignal(Struct, frozen=True):
    signal: str
    ece: float
    cases: int


class Cutoff(Struct, frozen=True):
    """What automating the eligible answers from this confidence up would do."""

    threshold: float
    automated: int
    wrong: int
    coverage: float
    accuracy: float


class Labelled(Struct, frozen=True):
    answered: int
    labelled: int
    share: float | None
    interval: Interval | None


class Diagnosis:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample

    @cached_property
    def confusions(self) -> list[Confusion]:
        """The commonest wrong answers among the automated cases, or else among the confident."""
        sample, run = self._sample, self._sample.run
        confident = sample.automated
        if sample.contract.automation is None:
            confident = sample.confidence >= billionths(CONFIDENT)
        rows, labels = sample.valid[confident & sample.wrong], run.answer.names
        pairs = run.answer.codes[rows].astype(np.int64) * len(labels) + run.expected.codes[rows]
        distinct, counts = np.unique(pairs, return_counts=True)
        answer, gold = divmod(distinct, len(labels))
        return [
            Confusion(labels[answer[place]], labels[gold[place]], int(counts[place]))
            for place in np.argsort(-counts, kind="stable")[:_CONFUSIONS]
        ]

    @cached_property
    def other_signal(self) -> OtherSignal | None:
        sample = self._sample
        score = sample.run.other_score[sample.valid]
        known = score != MISSING
        if not known.any():
            return None
        tally = Tally.of(score[known], sample.outcomes[known], sample.automated[known])
        value = ece(tally, make_bins(tally, sample.contract.bins)).value
        return OtherSignal(OTHER_SIGNAL[sample.contract.signal], float(value), tally.cases)

    @cached_property
    def eligible(self) -> Sample:
        """The cases whose answer is not excluded from automation."""
        return self._sample.where(self._sample.run.eligible)

    @property
    def eligible_bins(self) -> list[Bin]:
        return self.eligible.bins

    @cached_property
    def cutoffs(self) -> list[Cutoff]:
        """One for each hundredth that a case's confidence falls in, rising."""
        tally = self.eligible.tally
        level = tally.confidence * 100 // ONE
        cases, wrong = (
            np.bincount(level, weights, 101) for weights in (tally.count, tally.count * tally.wrong)
        )
        automated, mistakes = (
            np.cumsum(counts[::-1])[::-1].astype(int).tolist() for counts in (cases, wrong)
        )
        return [
            Cutoff(step / 100, count, errors, count / len(self._sample), 1 - errors / count)
            for step, (count, errors) in enumerate(zip(automated, mistakes, strict=True))
            if cases[step]
        ]

    @cached_property
    def labelled(self) -> dict[str, Labelled]:
        """Inside and outside the automation region. Labels from reviews alone flatter a model."""
        sample = self._sample
        if sample.contract.automation is None:
            return {}
        unlabelled = sample.run.automated[sample.rows[sample.kind == Kind.unlabelled.value]]
        shares = {}
        for place, inside in (("inside", True), ("outside", False)):
            labelled = int(np.count_nonzero(sample.automated == inside))
            answered = labelled + int(np.count_nonzero(unlabelled == inside))
            shares[place] = Labelled(answered, labelled, None, None)
            if answered:
                share = rate(labelled, answered)
                shares[place] = Labelled(answered, labelled, share.mean, share.bounds(ALPHA))
        return shares
