"""Pairs a run's cases with those of its baseline."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import Flags, Ints
from jev_calibration.checks.loosening import loosened
from jev_calibration.checks.offenders import Offenders
from jev_calibration.checks.sample import Sample, make_bins
from jev_calibration.contract.model import Contract
from jev_calibration.lock import Lock
from jev_calibration.runs.columns import MISSING
from jev_calibration.runs.options import UNKNOWN, Options
from jev_calibration.runs.run import Kind, Run
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.paired import Pairs
from jev_calibration.stats.tally import confidence, is_wrong


class Earlier(Struct, frozen=True):
    """A baseline. It has no run if it is new, or if `error` says why it could not be read."""

    source: str
    contract: Contract | None = None
    run: Run | None = None
    lock: Lock | None = None
    error: str | None = None


class Comparison:
    """The cases that are valid in both runs."""

    def __init__(self, sample: Sample, source: str, contract: Contract, before: Run) -> None:
        now = self.run = sample.run
        self.source = source
        self.contract = sample.contract
        self.before_contract = contract
        self.before = before
        found = before.pair_keys.find_in(now.pair_keys)
        kind_now = np.append(now.kind, np.int8(Kind.unlabelled))[found]
        was_valid = before.kind == Kind.valid.value
        lost = (found == MISSING) | (was_valid & (kind_now == Kind.unlabelled.value))
        self.gone = Offenders.of(before, np.flatnonzero(lost & before.recorded))
        self._old_rows = np.flatnonzero(was_valid & (kind_now == Kind.valid.value))
        self.rows = found[self._old_rows]
        self._outcome, self._relabelled, self.mismatch = self._rejudged()
        self._was_wrong = is_wrong(before.score[self._old_rows], self._outcome, self.contract.noul)

    def __len__(self) -> int:
        return len(self.rows)

    def _rejudged(self) -> tuple[Flags, Flags, float]:
        """The baseline's outcomes, which labels changed, and the share that changed option.

        An answer that stayed the same is judged by today's label in both runs, so that mending a
        label is no regression. One that changed keeps its own, so that relabelling hides nothing.
        """
        before, now = self.before, self.run
        old_labels, labels = before.expected.names, now.expected.names
        if self.contract.question.type == "score" and len(old_labels) == len(labels):
            codes = list(range(len(labels)))
        else:
            codes = list(map(Options.of(old_labels).find, labels))
        gold, answer = (each[self.rows].translate(codes) for each in (now.expected, now.answer))
        relabelled = gold != before.expected.codes[self._old_rows]
        same_answer = answer == before.answer.codes[self._old_rows]
        outcome = np.where(same_answer, now.outcome[self.rows], before.outcome[self._old_rows])
        # A label that the baseline never had is a renamed option, not a sign of another case.
        return (
            outcome,
            relabelled,
            np.count_nonzero(relabelled & (gold != UNKNOWN)) / max(len(gold), 1),
        )

    @cached_property
    def earlier_dataset_versions(self) -> list[str] | None:
        """None for a baseline file that does not say."""
        if stated := self.before_contract.dataset_version:
            return [stated]
        at_ref = self.before_contract.path != self.contract.path
        return list(self.before.dataset_versions) or ([] if at_ref else None)

    @property
    def dataset_is_new(self) -> bool:
        now, before = self.contract.dataset_version, self.earlier_dataset_versions
        return now is not None and before is not None and now not in before

    @cached_property
    def pairs(self) -> Pairs:
        before, now, old, new = self.before, self.run, self._old_rows, self.rows
        return Pairs.of(
            (before.score[old], self._outcome, before.automated[old]),
            (now.score[new], now.outcome[new], now.automated[new]),
            None if now.group is None else now.group[new],
            lambda tally: make_bins(tally, self.contract.bins),
            noul=self.contract.noul,
        )

    @property
    def baseline_bins(self) -> Sequence[Bin]:
        return self.pairs.before.bins

    @cached_property
    def broken(self) -> Offenders:
        return self._named(self.run.wrong[self.rows] & ~self._was_wrong)

    @cached_property
    def fixed(self) -> Offenders:
        return self._named(~self.run.wrong[self.rows] & self._was_wrong)

    @cached_property
    def worse(self) -> Offenders:
        """Newly wrong, or newly automated and wrong."""
        newly_automated = self.run.automated[self.rows] & ~self.before.automated[self._old_rows]
        return self._named(self.run.wrong[self.rows] & (~self._was_wrong | newly_automated))

    @cached_property
    def relabelled(self) -> Offenders:
        return self._named(self._relabelled)

    @cached_property
    def loosened(self) -> list[str]:
        return loosened(self.before_contract, self.contract)

    def _named(self, flagged: Flags) -> Offenders:
        rows: Ints = self.rows[flagged]
        return Offenders.of(self.run, rows, -confidence(self.run.score[rows], self.contract.noul))
