"""Pairs a run's cases with those of its baseline."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import Flags
from jev_calibration.contract.model import Contract
from jev_calibration.metrics.offenders import Offenders
from jev_calibration.metrics.sample import Sample, make_bins
from jev_calibration.runs.options import UNKNOWN, Options
from jev_calibration.runs.run import Kind, Run
from jev_calibration.sources.columns import MISSING
from jev_calibration.stats.paired import Pairs, Side


class BaselineRun(Struct, frozen=True):
    """A baseline. It has no run if it is new, or if `error` says why it could not be read."""

    source: str
    contract: Contract | None = None
    run: Run | None = None
    loosened: Sequence[str] = ()
    error: str | None = None


class Comparison:
    """The cases that are valid in both runs."""

    def __init__(self, sample: Sample, contract: Contract, before: Run) -> None:
        now = self.run = sample.run
        self.contract, self.before_contract, self.before = sample.contract, contract, before
        found = before.pair_keys.find_in(now.pair_keys)
        kind_now = np.append(now.kind, np.int8(Kind.unlabelled))[found]
        was_valid = before.kind == Kind.valid.value
        lost = (found == MISSING) | (was_valid & (kind_now == Kind.unlabelled.value))
        self.gone = Offenders.of(before, np.flatnonzero(lost & before.recorded))
        self._old_rows = np.flatnonzero(was_valid & (kind_now == Kind.valid.value))
        self.rows = found[self._old_rows]
        self._outcome, self._relabelled, self.mismatch = self._rejudged()
        self._was_wrong = self._outcome != before.asserted[self._old_rows]

    def __len__(self) -> int:
        return len(self.rows)

    def _rejudged(self) -> tuple[Flags, Flags, float]:
        """The baseline's outcomes, which labels changed, and the share that changed option.

        An answer that stayed the same is judged by today's label in both runs, so that mending a
        label is no regression. One that changed keeps its own, so that relabelling hides nothing.
        """
        before, now = self.before, self.run
        old_labels, labels = before.expected.names, now.expected.names
        if self.contract.outcome.ordered and len(old_labels) == len(labels):
            codes = list(range(len(labels)))
        else:
            codes = list(map(Options.of(old_labels).find, labels))
        gold, answer = (labels[self.rows].translate(codes) for labels in (now.expected, now.answer))
        relabelled = gold != before.expected.codes[self._old_rows]
        same_answer = answer == before.answer.codes[self._old_rows]
        outcome = np.where(same_answer, now.outcome[self.rows], before.outcome[self._old_rows])
        # A label that the baseline never had is a renamed option, not a sign of another case.
        moved = np.count_nonzero(relabelled & (gold != UNKNOWN))
        return outcome, relabelled, moved / max(len(gold), 1)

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
        return Pairs(
            Side(before.score[old], self._outcome, before.asserted[old], before.automated[old]),
            Side(now.score[new], now.outcome[new], now.asserted[new], now.automated[new]),
            now.design[new],
            lambda tally: make_bins(tally, self.contract.bins),
        )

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

    def _named(self, flagged: Flags) -> Offenders:
        return Offenders.by_confidence(self.run, self.rows[flagged])
