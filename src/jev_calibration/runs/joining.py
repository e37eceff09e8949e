"""Joins a run's rows with its labels file, and finds which of them are in the gated split."""

import re
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.arrays import MISSING, Flags, Floats, Ints
from jev_calibration.contract.labels import loosely
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Labels
from jev_calibration.errors import RunError, listing, quoted
from jev_calibration.runs.answers import Detail
from jev_calibration.runs.extract import Extract, Field, either, extract
from jev_calibration.runs.layout import dataset_layout, labels_layout, run_layout
from jev_calibration.sources.columns import Category
from jev_calibration.sources.ids import Ids
from jev_calibration.sources.source import RowSource
from jev_calibration.text import counted, fold

_ROW_FIELDS = (
    "error",
    "status",
    "edited",
    "model",
    "contract_version",
    "dataset_version",
    "repeat",
)
_CASE_FIELDS = ("split", "group")
_GOLD_FIELDS = ("expected", "acceptable", "correct")


def split_key(name: str) -> str:
    """`Held-out` and `heldout.` are `heldout`: as other splits, their rows would go unseen."""
    return re.sub(r"(?<!\d)[-_. ]|[-_. ](?!\d)", "", fold(name))


class Sources(Struct, frozen=True):
    """Where a contract's rows come from."""

    run: RowSource
    labels: RowSource | None = None
    levels: list[str] | None = None
    """A Score's levels, in a format that keeps them apart from the rows."""
    dataset: RowSource | None = None
    """The cases that the run should have."""

    @property
    def all(self) -> list[RowSource]:
        return [self.run, self.labels] if self.labels else [self.run]


class Wanted(Struct, frozen=True):
    """What to read beyond what every run needs."""

    fields: tuple[Field, ...] = ()
    numbers: tuple[str, ...] = ()
    shares: bool = False

    def __or__(self, other: "Wanted") -> "Wanted":
        return Wanted(
            tuple(dict.fromkeys(self.fields + other.fields)),
            tuple(dict.fromkeys(self.numbers + other.numbers)),
            self.shares or other.shares,
        )


class Joined:
    """The run's rows, followed by the labelled cases and the dataset's that have no row."""

    def __init__(self, contract: Contract, sources: Sources, wanted: Wanted) -> None:
        self.contract, self.wanted, self.levels = contract, wanted, sources.levels
        self.source, self.layout = sources.run, run_layout(contract.run, contract.question)
        self.assumptions: list[str] = []
        shared, gold = [*map(Field, _CASE_FIELDS), *wanted.fields], list(map(Field, _GOLD_FIELDS))
        own = [*_ROW_FIELDS, *(name for name in ("automated", "asked") if self.layout.maps(name))]
        # A sample's sheet adds to the labels that the log has. Any other labels file replaces them.
        own_gold = gold * (sources.labels is None or contract.sampling is not None)
        fields = [*map(Field, own), *own_gold, *shared]
        self.rows = extract(self.source, self.layout, fields, wanted.numbers, self._detail())
        self.ids, self.origin = self.rows.ids, self.rows.origin
        self.labels: Extract | None = None
        self.gold_source, self.gold_layout = self.source, self.layout
        if sources.labels:
            self.gold_source = sources.labels
            self.gold_layout = labels_layout(contract.run, contract.question)
            fields, known = [*gold, *shared], self.rows.known_labels
            self._join(
                extract(self.gold_source, self.gold_layout, fields, wanted.numbers, known=known)
            )
        if sources.dataset:
            self._add_unrecorded(sources.dataset)
        self.split = self.column(Field("split")).merged(split_key)
        self.group = self.column(Field("group")).merged(str)
        self._current = self._current_rows()
        self.same_ids = self._same_ids()
        """The rows of each id that occurs more than once."""
        self.gated, self.other_splits = self._gated(contract.split)

    def __len__(self) -> int:
        return len(self.ids)

    def _detail(self) -> Detail:
        contract, question = self.contract, self.contract.question
        margin = contract.automation is not None and contract.automation.signal == "margin"
        # Where levels are named by numbers, only the whole run can say which level a number is.
        numbered = question.type == "score" and any(map(str.isdecimal, question.options or ()))
        shares = self.wanted.shares or contract.outcome.needs_shares or numbered
        return Detail(contract.run.scale, contract.outcome.rounded, margin, shares)

    def _join(self, labels: Extract) -> None:
        labels.refuse_repeats()
        if self.contract.sampling:
            from jev_calibration.runs.sheet_ids import restored

            labels = replace(labels, ids=restored(labels.ids, self.rows.ids))
        found = self.rows.ids.find_in(labels.ids)
        self.labels = labels.sharing_ids(self.rows.ids, found)
        absent = np.ones(len(labels) + 1, bool)
        absent[found] = False
        rowless = np.flatnonzero(absent[:-1])
        if (
            len(rowless)
            and isinstance(settings := self.contract.run.labels, Labels)
            and settings.superset
        ):
            self.assumptions.append(
                f"{counted(len(rowless), 'labelled case')} were not run (`superset`)"
            )
            rowless = rowless[:0]
        self.label_rows = np.concatenate([found, rowless], dtype=np.int32)
        if len(rowless):
            self.ids = Ids.joined([self.rows.ids, labels.ids[rowless]])
            self.origin = self.rows.origin.followed_by(labels.origin[rowless])

    def _add_unrecorded(self, source: RowSource) -> None:
        assert self.contract.dataset
        layout = dataset_layout(self.contract.dataset, self.contract.question)
        cases, gated = extract(source, layout, [Field("split")]), split_key(self.contract.split)
        elsewhere = cases.column("split").among(lambda name: split_key(name) != gated)
        rowless = np.flatnonzero((cases.ids.find_in(self.ids) == MISSING) & ~elsewhere)
        if len(rowless):
            self.ids = Ids.joined([self.ids, cases.ids[rowless]])
            self.origin = self.origin.followed_by(cases.origin[rowless])
            if self.labels is not None:
                self.label_rows = self.padded(self.label_rows)

    def padded(self, values: Any, filler: float = MISSING) -> Any:
        """A column of the run's rows, extended over the cases that have none."""
        if extra := len(self) - len(values):
            return np.concatenate([values, np.full(extra, filler, values.dtype)])
        return values

    def column(self, field: Field) -> Category:
        """A field from the row, or else from the labels file. For gold, the file comes first."""
        own = self.rows.columns.get(field)
        own = own and Category(self.padded(own.codes), own.names)
        theirs = self.labels.columns.get(field) if self.labels is not None else None
        if own is not None and (theirs is None or not theirs.names):
            return own
        assert theirs is not None
        if not theirs.names:
            return Category(np.broadcast_to(np.int32(MISSING), len(self)), [])
        theirs = Category(np.append(theirs.codes, np.int32(MISSING))[self.label_rows], theirs.names)
        if own is None or not own.names:
            return theirs
        return either(theirs, own) if field.path in _GOLD_FIELDS else either(own, theirs)

    def field(self, field: Field) -> Category:
        """A field to slice by, with values that differ only in spelling merged."""
        column = self.column(field) if field.whole else self.column(field).merged(loosely)
        return Category.compact(column.codes, column.names)

    def numbers(self, name: str) -> Floats:
        """A number from the labels file, or else from the row. NaN where there is none."""
        own: Floats = self.padded(self.rows.numbers[name], np.nan)
        if self.labels is None or np.isnan(self.labels.numbers[name]).all():
            return own
        theirs = np.append(self.labels.numbers[name], [np.nan])[self.label_rows]
        if self.contract.sampling and name == self.contract.sampling.rate:
            # A sheet samples all that had no label, so earlier labels stand only for themselves.
            return theirs
        return np.where(np.isnan(theirs), own, theirs)

    def failures(self) -> Category:
        """Why each row's call failed."""
        error, status = (self.column(Field(name)) for name in ("error", "status"))
        return either(error, status) if status.names else error

    def found(self) -> dict[str, str]:
        """Where each field was found. Those of the labels file are named like `labels.id`."""
        theirs = self.labels.found if self.labels is not None else {}
        return self.rows.found | {f"labels.{name}": path for name, path in theirs.items()}

    def gold_error(self, row: int, problem: str) -> RunError:
        if self.labels is None or self.label_rows[row] == MISSING:
            return self.rows.error(row, problem)
        return self.labels.error(int(self.label_rows[row]), problem)

    @cached_property
    def pair_keys(self) -> Ids:
        keys, repeat = self.rows.pair_keys, self.column(Field("repeat"))
        keys = self.ids if keys is None else Ids.joined([keys, self.ids[len(self.rows) :]])
        if self.repeated is None:
            return keys
        # The first repeat keeps the plain key, so that it pairs with a run that has no repeats.
        first = min(repeat.names, key=lambda name: (len(name), name))
        endings = ["" if name == first else f"\x1f{name}" for name in repeat.names] + [""]
        pairs = zip(keys.texts(), repeat.codes.tolist(), strict=True)
        return Ids.of([key + endings[code] for key, code in pairs])

    @cached_property
    def repeated(self) -> Ints | None:
        """For each row, the place of its id among the sorted ids, if some ids are repeats."""
        if not self.same_ids or not self.rows.column("repeat").names:
            return None
        return _places(self.ids.texts())

    def groups(self) -> Ints | None:
        """A case without a group is a group of its own, numbered in the order of the ids."""
        if not self.group.names:
            return self.repeated
        codes, alone = self.group.codes.copy(), np.flatnonzero(self.group.codes == MISSING)
        codes[alone] = len(self.group.names) + _places(self.ids[alone].texts())
        return codes

    def _current_rows(self) -> Flags | None:
        """In a format that is appended to, the rows of this question that no later one replaces."""
        if not self.layout.maps("asked") or self.rows.pair_keys is None:
            return None
        current = self.column(Field("asked")).codes != MISSING
        for rows in self.rows.pair_keys.repeats():
            current[[row for row in rows if current[row]][:-1]] = False
        return current if current.any() else None

    def _same_ids(self) -> list[list[int]]:
        """An id twice in one split is an error, unless the rows are different repeats."""
        same = self.rows.ids.repeats()
        if (current := self._current) is not None:
            same = [kept for rows in same if len(kept := [row for row in rows if current[row]]) > 1]
        repeat = self.rows.column("repeat").codes
        for rows in same:
            seen: dict[tuple[int, int], int] = {}
            for row in rows:
                if (first := seen.setdefault((self.split.codes[row], repeat[row]), row)) != row:
                    raise self.rows.error(
                        row,
                        f"this id is already at {self.origin.of(first)}. Keep one row for each "
                        "case, pick rows with `where` or the question's `name`, or map `repeat` "
                        "to the field that numbers a case's repeats.",
                    )
        return same

    def _gated(self, split: str) -> tuple[Flags | slice, int]:
        """The rows of the gated split, and how many are in others."""
        current = np.ones(len(self), bool) if self._current is None else self._current
        gated = current
        if self.split.names:
            unsplit, known = self.split.codes == MISSING, listing(self.split.names)
            for row in np.flatnonzero((unsplit & current)[: len(self.rows)])[:1]:
                problem = f"this row has no split, though others do ({known}). Give it one."
                raise self.rows.error(row, problem)
            gated = self.split.among(lambda name: split_key(name) == split_key(split))
            if not gated.any():
                problem = f"no row is in the split {quoted(split)}. It has: {known}."
                raise RunError(f"{problem} Set `split` to one of those.", self.source.name)
            gated = (gated | unsplit) & current
        others = int(np.count_nonzero(current) - np.count_nonzero(gated))
        return slice(None) if gated.all() else gated, others


def _places(ids: list[str]) -> Ints:
    places = {id: place for place, id in enumerate(sorted(set(ids)))}
    return np.fromiter(map(places.__getitem__, ids), np.int32, len(ids))
