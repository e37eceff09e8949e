"""Some of a run's cases, with the figures that several checks share."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from jev_calibration.arrays import ONE, Flags, Floats, Ints, starts
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Binning
from jev_calibration.metrics.offenders import Offenders
from jev_calibration.runs.run import Kind, Population, Run
from jev_calibration.sources.columns import MISSING, Category
from jev_calibration.stats.binning import Bin, default_bin_count, equal_count, equal_width
from jev_calibration.stats.bounds import Estimate
from jev_calibration.stats.ece import ece, noise_floor
from jev_calibration.stats.tally import Tally, confidence

NO_VALUE = "(none)"


def bin_count(rule: Binning, cases: int) -> int:
    return rule.count or (
        10 if rule.method == "equal_width" else default_bin_count(cases, rule.min_cases)
    )


def make_bins(tally: Tally, rule: Binning) -> list[Bin]:
    count = bin_count(rule, tally.cases)
    if rule.method == "equal_width":
        return equal_width(tally, count, rule.min_cases, rule.closed)
    return equal_count(tally, count, rule.min_cases)


class Sample:
    """What a metric measures. `scores`, `outcomes`, `wrong` and `automated` are its valid cases."""

    def __init__(self, contract: Contract, run: Run, rows: Ints | None = None) -> None:
        self.contract = contract
        self.run = run
        self.rows: Ints = np.arange(len(run), dtype=np.int32) if rows is None else rows
        self.kind: Ints = run.kind[self.rows]
        self.valid: Ints = self.rows[self.kind == Kind.valid.value]

    def __len__(self) -> int:
        return len(self.valid)

    @cached_property
    def population(self) -> Population:
        return Population.of(self.kind)

    @cached_property
    def billionths(self) -> Ints:
        return self.run.score[self.valid]

    @property
    def scores(self) -> Floats:
        return self.billionths / ONE

    @cached_property
    def outcomes(self) -> Flags:
        return self.run.outcome[self.valid]

    @cached_property
    def wrong(self) -> Flags:
        return self.run.wrong[self.valid]

    @cached_property
    def automated(self) -> Flags:
        return self.run.automated[self.valid]

    @cached_property
    def asserted(self) -> Flags:
        return self.run.asserted[self.valid]

    @property
    def confidence(self) -> Ints:
        return confidence(self.billionths, self.asserted)

    @property
    def unanswered(self) -> Flags:
        """Which of `rows` failed or are invalid."""
        return np.equal(self.kind, Kind.failed.value) | np.equal(self.kind, Kind.invalid.value)

    @cached_property
    def tally(self) -> Tally:
        design = self.run.design[self.valid]
        return Tally.of(self.billionths, self.outcomes, self.automated, design, self.asserted)

    def count(self, rows: Ints, event: Flags) -> Tally:
        """Tally an event over rows that need not have a score."""
        return Tally.of_events(event, self.run.automated[rows], self.run.design[rows])

    @cached_property
    def bins(self) -> list[Bin]:
        return make_bins(self.tally, self.contract.bins)

    @cached_property
    def ece(self) -> Estimate:
        return ece(self.tally, self.bins)

    @cached_property
    def noise_floor(self) -> float:
        return noise_floor(self.tally, self.bins)

    def where(self, kept: Flags) -> "Sample":
        """Narrow to the rows that are flagged, out of all the run's rows."""
        return Sample(self.contract, self.run, self.rows[kept[self.rows]])

    def split(self, values: Category) -> Iterator[tuple[str, "Sample"]]:
        codes = values.codes[self.rows]
        # numpy sorts 16-bit integers in linear time.
        narrow = codes.astype(np.int16) if len(values.names) < 2**15 else codes
        order = np.argsort(narrow, kind="stable")
        first = starts(codes[order])
        for start, rows in zip(order[first], np.split(self.rows[order], first[1:]), strict=False):
            code = codes[start]
            name = NO_VALUE if code == MISSING else values.names[code]
            yield name, Sample(self.contract, self.run, rows)

    def within(self, bins: Sequence[Bin]) -> Flags:
        """Which valid cases have a score that these bins span."""
        inside = np.zeros(len(self), bool)
        for scores in (bin.cells.score for bin in bins):
            inside |= (self.billionths >= scores[0]) & (self.billionths <= scores[-1])
        return inside

    def offenders(self, flagged: Flags) -> Offenders:
        """The flagged valid cases, most confident first and then by id."""
        return Offenders.by_confidence(self.run, self.valid[flagged])
