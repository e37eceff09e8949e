"""Joins a run's rows with its labels file, and finds which of them are in the gated split."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import Flags, Ints, straddling
from jev_calibration.contract.model import Contract
from jev_calibration.errors import RunError, listing, quoted
from jev_calibration.runs.extract import Extract, Field, Origin, extract
from jev_calibration.runs.layout import labels_layout, run_layout
from jev_calibration.runs.run import Case
from jev_calibration.sources.columns import MISSING, Category
from jev_calibration.sources.ids import Ids
from jev_calibration.sources.source import RowSource
from jev_calibration.text import fold

_ROW_FIELDS = ("error", "edited", "model", "contract_version", "dataset_version")
_CASE_FIELDS = ("expected", "split", "group")


def split_key(name: str) -> str:
    """`Held-out` and `heldout.` are `heldout`: as other splits, their rows would go unseen."""
    return re.sub(r"(?<!\d)[-_. ]|[-_. ](?!\d)", "", fold(name))


class Sources(Struct, frozen=True):
    """Where a contract's rows come from."""

    run: RowSource
    labels: RowSource | None = None
    levels: list[str] | None = None
    """A Score's levels, in a format that keeps them apart from the rows."""


class Joined:
    """The run's rows, followed by the labelled cases that have no row."""

    def __init__(self, contract: Contract, sources: Sources, extra: Sequence[Field]) -> None:
        self.source, self.layout = sources.run, run_layout(contract.run, contract.question)
        self.levels = sources.levels
        shared = [*map(Field, _CASE_FIELDS), *extra]
        own = [*map(Field, _ROW_FIELDS), *(shared[1:] if sources.labels else shared)]
        self.rows = extract(self.source, self.layout, own, answers=True)
        self.ids, self.origin = self.rows.ids, self.rows.origin
        self.labels: Extract | None = None
        self.gold_source, self.gold_layout = self.source, self.layout
        if sources.labels:
            self.gold_source = sources.labels
            self.gold_layout = labels_layout(contract.run, contract.question)
            self._join(extract(self.gold_source, self.gold_layout, shared, answers=False))
        self.split = self.column(Field("split")).merged(split_key)
        self.group = self.column(Field("group")).merged(str)
        self.gated = self._gated(contract.split)

    def __len__(self) -> int:
        return len(self.ids)

    def _join(self, labels: Extract) -> None:
        for first, second, *_ in labels.ids.repeats()[:1]:
            raise labels.error(
                second, f"this id is already at {labels.origin.of(first)}. Keep one."
            )
        self.labels = labels
        found = self.rows.ids.find_in(labels.ids)
        absent = np.ones(len(labels) + 1, bool)
        absent[found] = False
        rowless = np.flatnonzero(absent[:-1])
        self.label_rows = np.concatenate([found, rowless], dtype=np.int32)
        if len(rowless):
            self.ids = Ids.joined([self.rows.ids, labels.ids[rowless]])
            ours, theirs = self.rows.origin, labels.origin[rowless]
            files = np.concatenate([ours.file.codes, theirs.file.codes + len(ours.file.names)])
            names = [*ours.file.names, *theirs.file.names]
            self.origin = Origin(Category(files, names), np.concatenate([ours.line, theirs.line]))

    def padded(self, values: Any, filler: int = MISSING) -> Any:
        """A column of the run's rows, extended over the cases that have none."""
        if extra := len(self) - len(values):
            return np.concatenate([values, np.full(extra, filler, values.dtype)])
        return values

    def column(self, field: Field) -> Category:
        """A field from the row, or else from the labels file."""
        own = self.rows.columns.get(field)
        own = own and Category(self.padded(own.codes), own.names)
        theirs = self.labels.columns.get(field) if self.labels is not None else None
        if own is not None and (theirs is None or not theirs.names):
            return own
        assert theirs is not None
        codes = np.append(theirs.codes, np.int32(MISSING))[self.label_rows]
        if own is None or not own.names:
            return Category(codes, theirs.names)
        codes = np.where(own.codes == MISSING, codes, own.codes + len(theirs.names))
        return Category(codes, [*theirs.names, *own.names])

    def fields(self, fields: Sequence[Field]) -> dict[Field, Category]:
        """Fields of the gated cases, with values that differ only in spelling merged."""
        return {field: self.column(field)[self.gated].merged() for field in fields}

    def gold_error(self, row: int, problem: str) -> RunError:
        if self.labels is None:
            return self.rows.error(row, problem)
        return self.labels.error(int(self.label_rows[row]), problem)

    def _gated(self, split: str) -> Flags | slice:
        if not self.split.names:
            return slice(None)
        unsplit = self.split.codes == MISSING
        for row in np.flatnonzero(unsplit[: len(self.rows)])[:1]:
            known = listing(self.split.names)
            raise self.rows.error(
                row, f"this row has no split, though others do ({known}). Give it one."
            )
        gated = self.split.among(lambda name: split_key(name) == split_key(split))
        if not gated.any():
            problem = (
                f"no row is in the split {quoted(split)}. It has: {listing(self.split.names)}."
            )
            raise RunError(f"{problem} Set `split` to one of those.", self.source.name)
        gated |= unsplit
        return slice(None) if gated.all() else gated

    def leaks(self) -> list[Case]:
        """The cases whose id or group is in two splits. An id twice in one split is an error."""
        notes: dict[int, str] = {}
        for rows in self.rows.ids.repeats():
            seen: dict[int, int] = {}
            for row in rows:
                first = seen.setdefault(self.split.codes[row], row)
                if first != row:
                    raise self.rows.error(
                        row,
                        f"this id is already at {self.origin.of(first)}. Keep one row for each "
                        "case, or pick rows with `where` or the question's `name`.",
                    )
            splits = listing(sorted(self.split.name(row) or "" for row in rows))
            notes[rows[0]] = f"the id is in the splits {splits}"
        for row in self._in_another_split_when_labelled().tolist():
            notes.setdefault(row, "the run and the labels file put it in different splits")
        for row in self._in_leaking_groups().tolist():
            notes.setdefault(row, f"its group {quoted(self.group.name(row))} is in several splits")
        leaks = {self.ids.text(row): row for row in reversed(notes)}
        return [
            Case(id, "leaked", None, None, None, False, False, self.origin.of(row), notes[row])
            for id, row in sorted(leaks.items())
        ]

    def _in_another_split_when_labelled(self) -> Ints:
        theirs = self.labels.column("split") if self.labels is not None else None
        if theirs is None or not theirs.names or not self.rows.column("split").names:
            return np.empty(0, np.int64)
        places = {split_key(name): place for place, name in enumerate(self.split.names)}
        labelled = theirs.translate(
            [places.get(split_key(name), len(places)) for name in theirs.names]
        )
        labelled = np.append(labelled, np.int32(MISSING))[self.label_rows]
        return np.flatnonzero((labelled != MISSING) & (labelled != self.split.codes))

    def _in_leaking_groups(self) -> Ints:
        if not self.group.names or len(self.split.names) < 2:
            return np.empty(0, np.int64)
        rows = np.flatnonzero((self.group.codes != MISSING) & (self.split.codes != MISSING))
        return rows[straddling(self.group.codes[rows], self.split.codes[rows])]
