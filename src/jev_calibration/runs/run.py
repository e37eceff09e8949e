"""A run as columns: one entry for each case of the contract's split."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import ONE, Flags, Ints
from jev_calibration.runs.extract import Field, Origin
from jev_calibration.sources.columns import MISSING, Category
from jev_calibration.sources.ids import Ids
from jev_calibration.stats.tally import Design

OTHER_SIGNAL = {"confidence": "probability", "probability": "confidence"}


class Kind(IntEnum):
    valid = 0
    failed = 1
    invalid = 2
    unlabelled = 3
    edited = 4


class Population(Struct, frozen=True):
    """`rows` is the sum of the other counts."""

    rows: int = 0
    valid: int = 0
    failed: int = 0
    invalid: int = 0
    unlabelled: int = 0
    edited: int = 0
    other_splits: int = 0

    @classmethod
    def of(cls, kinds: Ints, other_splits: int = 0) -> "Population":
        counts = [int(np.count_nonzero(kinds == kind.value)) for kind in Kind]
        return cls(len(kinds) + other_splits, *counts, other_splits)  # type: ignore[call-arg]

    @property
    def exclusions(self) -> str:
        counts = {kind.name: getattr(self, kind.name) for kind in Kind if kind != Kind.valid}
        return ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)


class Case(Struct, frozen=True):
    """One case, for people and tests to read. It never holds the state."""

    id: str
    kind: str
    score: float | None
    answer: str | None
    expected: str | None
    wrong: bool
    automated: bool
    source: str
    """Its file and line."""
    note: str | None = None
    """Why it is not valid, or what else is wrong with it."""


class Run(Struct, frozen=True, kw_only=True):
    ids: Ids
    origin: Origin
    kind: Ints
    note: Category
    score: Ints
    """The contract's signal in billionths, or MISSING."""
    other_score: Ints
    """The other signal, where it was recorded."""
    answer: Category
    expected: Category
    """Shares its names with `answer`."""
    outcome: Flags
    asserted: Flags
    wrong: Flags
    eligible: Flags
    """Whether the answer may be automated at some score."""
    automated: Flags
    design: Design
    recorded: Flags
    """False for a case that only the labels file has."""
    pair_keys: Ids
    split: str | None
    """None if the run has no splits and counts whole."""
    other_splits: int
    dropped: int
    """Rows that `where` left out."""
    leaks: Sequence[Case]
    models: Category
    contract_versions: Category
    dataset_versions: Sequence[str]
    fields: dict[Field, Category]

    def __repr__(self) -> str:
        return f"<Run of {len(self):,} cases>"

    def __len__(self) -> int:
        return len(self.kind)

    def __iter__(self) -> Iterator[Case]:
        return map(self.case, range(len(self)))

    @property
    def population(self) -> Population:
        return Population.of(self.kind, self.other_splits)

    def case(self, row: int) -> Case:
        score = int(self.score[row])
        return Case(
            self.ids.text(row),
            Kind(self.kind[row]).name,
            None if score == MISSING else score / ONE,
            self.answer.name(row),
            self.expected.name(row),
            bool(self.wrong[row]),
            bool(self.automated[row]),
            self.origin.of(row),
            self.note.name(row),
        )

    def column(self, field: Field) -> Category:
        """A field to slice by."""
        known = {Field("answer"): self.answer, Field("expected"): self.expected}
        return (self.fields | known)[field]
