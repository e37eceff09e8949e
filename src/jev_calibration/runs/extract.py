"""Extracts fields from any source into columns. Nothing here knows what makes a case valid."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.arrays import MISSING, Flags, Floats, Ints
from jev_calibration.contract.scalars import Window
from jev_calibration.errors import RunError, quoted
from jev_calibration.runs.answers import AnswerReader, Answers, Detail
from jev_calibration.runs.gold import GOLD, GoldSpeller
from jev_calibration.runs.layout import ANSWER_PARTS, Layout
from jev_calibration.runs.status import if_failure, unless_success
from jev_calibration.sources.batch import LONE, Batch, Column, Keys, RowError, spellings, unpacked
from jev_calibration.sources.columns import (
    Category,
    CategoryBuilder,
    constant,
    flag_text,
    numbers,
)
from jev_calibration.sources.growing import GrowingArray
from jev_calibration.sources.ids import Ids, IdsBuilder, id_texts
from jev_calibration.sources.source import RowSource
from jev_calibration.sources.times import WindowText
from jev_calibration.text import as_text, is_blank

_EXCUSING = ("error", "status", "edited")


class Field(Struct, frozen=True):
    """A field to read as a category: as it is, or as the day, week or month of its time."""

    path: str
    window: Window | None = None
    whole: bool = False
    """Whether it is an object, to be kept exactly, as JSON."""


class Origin(Struct, frozen=True):
    """The file and line of each row."""

    file: Category
    line: Ints

    def __getitem__(self, rows: Any) -> "Origin":
        return Origin(self.file[rows], self.line[rows])

    def of(self, row: int) -> str:
        return f"{self.file.name(row)}:{self.line[row]}"

    def followed_by(self, other: "Origin") -> "Origin":
        theirs = other.file.codes.astype(np.int32) + len(self.file.names)
        files = Category(
            np.concatenate([self.file.codes, theirs]), [*self.file.names, *other.file.names]
        )
        return Origin(files, np.concatenate([self.line, other.line]))


def either(first: Category, second: Category) -> Category:
    """Each row's value in the first column, or else in the second."""
    if not first.names or not second.names:
        return first if first.names else second
    codes = np.where(
        second.codes == MISSING, MISSING, second.codes.astype(np.int32) + len(first.names)
    )
    return Category(
        np.where(first.codes == MISSING, codes, first.codes), [*first.names, *second.names]
    )


class Extract(Struct, frozen=True):
    ids: Ids
    origin: Origin
    columns: dict[Field, Category]
    numbers: dict[str, Floats]
    answers: Answers | None
    pair_keys: Ids | None
    found: dict[str, str]
    """Where each field that some row has was found."""
    known_labels: Sequence[str]

    def __len__(self) -> int:
        return len(self.ids)

    def column(self, path: str) -> Category:
        return self.columns[Field(path)]

    def error(self, row: int, problem: str) -> RunError:
        problem = f"case {quoted(self.ids.text(row))}: {problem}"
        return RunError(problem, self.origin.file.name(row), int(self.origin.line[row]))

    def sharing_ids(self, ids: Ids, found: Ints) -> "Extract":
        """Let go of these ids if `ids` has them all. `found` is the row here of each of those."""
        rows = np.full(len(self) + 1, MISSING, np.int32)
        rows[found] = np.arange(len(found), dtype=np.int32)
        return self if MISSING in rows[:-1] else replace(self, ids=ids[rows[:-1]])

    def refuse_repeats(self) -> None:
        for first, second, *_ in self.ids.repeats()[:1]:
            raise self.error(second, f"this id is already at {self.origin.of(first)}. Keep one.")


# Contracts that read the same fields of the same files share one reading. A smaller file could be
# read and written again within one tick of its timestamp, and a larger one would hold much memory.
_WORTH_KEEPING = range(25_000, 2_000_000)
_recent: deque[tuple[str, Extract, int]] = deque(maxlen=4)


def extract(
    source: RowSource,
    layout: Layout,
    fields: Sequence[Field],
    numeric: Sequence[str] = (),
    answers: Detail | None = None,
    known: Sequence[str] = (),
) -> Extract:
    """Answers are read only if `answers` says how. Else `known` has the labels that they use."""
    identity = source.identity()
    key = identity and repr((identity, layout, fields, numeric, answers, known))
    for earlier, extracted, dropped in _recent:
        if earlier == key:
            source.dropped = dropped
            return extracted
    extractor = _Extractor(source, layout, fields, numeric, answers, known)
    for file, batch in source.batches(extractor.wanted):
        extractor.add(file, batch)
    extracted = extractor.build()
    if key and len(extracted) in _WORTH_KEEPING:
        _recent.append((key, extracted, source.dropped))
    return extracted


class _Extractor:
    def __init__(
        self,
        source: RowSource,
        layout: Layout,
        fields: Sequence[Field],
        numeric: Sequence[str],
        detail: Detail | None,
        known: Sequence[str],
    ) -> None:
        self.source, self.layout = source, layout
        self.found: dict[str, set[Keys]] = defaultdict(set)
        # These callbacks do not hold `self`: a cycle would keep its columns in memory long after.
        found = self.found
        self.answers = answers = detail and AnswerReader(
            layout, detail, lambda name, keys: found[name].add(keys)
        )
        self.known_labels: Callable[[], Sequence[str]] = lambda: (
            answers.known_labels if answers else known
        )
        self.gold = GoldSpeller(layout.question, self.known_labels)
        self.builders = {field: CategoryBuilder(self._speller(field)) for field in fields}
        self.numbers = {name: GrowingArray(float) for name in numeric}
        names = ["id", *(field.path for field in fields), *numeric]
        names += ["pair_by"] * (detail is not None and layout.maps("pair_by"))
        # A slice by `score` or `level` is by the row's own column of that name.
        self.paths = {
            name: spellings(name) if name in ANSWER_PARTS else layout.paths(name) for name in names
        }
        self.wanted = [keys for paths in self.paths.values() for keys in paths]
        self.wanted += self.answers.wanted() if self.answers else []
        self.unseen = dict(layout.mapped)
        self.ids, self.pair_keys = IdsBuilder(), IdsBuilder()
        self.files, self.lines = GrowingArray(np.int32), GrowingArray(np.int32)

    def add(self, file: int, batch: Batch) -> None:
        ids = None
        try:
            values = self._values(batch, "id")
            if values is None and not self.ids:
                self._require_id()
            ids = id_texts(values)
            self._add_fields(batch, ids)
        except RowError as error:
            case = f"case {quoted(ids[error.row])}: " if ids else ""
            name, line = self.source.files[file].name, int(batch.lines[error.row])
            raise RunError(case + error.problem, name, line) from None
        except RecursionError:
            problem = "a row from here on is nested too deeply to read. Flatten it."
            raise RunError(problem, self.source.files[file].name, int(batch.lines[0])) from None
        self.ids.add(ids)
        self.files.add(constant(file, len(batch)))
        self.lines.add(batch.lines)

    def _add_fields(self, batch: Batch, ids: list[str]) -> None:
        excused = np.zeros(len(batch), bool)
        gold = [field for field in self.builders if field.path in GOLD]
        for field in (field for field in self.builders if field not in gold):
            codes = self.builders[field].add(
                self._values(batch, field.path, field.whole), len(batch)
            )
            if field.path in _EXCUSING and self.builders[field].names:
                excused |= codes != MISSING
        if self.answers:
            self.answers.add(batch, excused)
        # Gold comes after the answers, whose labels tell votes from gold keyed by question.
        for field in gold:
            if keys := self.gold.own_column(batch, self.paths[field.path]):
                self.found[field.path].add(keys)
            values = batch.column(keys) if keys else self._values(batch, field.path)
            self.builders[field].add(values and self.gold.own(values), len(batch))
        for name, column in self.numbers.items():
            column.add(_amounts(self._values(batch, name), name, excused))
        if "pair_by" in self.paths:
            states = self._values(batch, "pair_by") or [None] * len(batch)
            self.pair_keys.add(list(map(_digest, states, ids)))
        self.unseen = {
            name: path for name, path in self.unseen.items() if not self._shows(batch, name, path)
        }

    def _values(self, batch: Batch, name: str, whole: bool = False) -> Column | None:
        for keys in self.paths[name]:
            if values := batch.distribution(keys) if whole else batch.column(keys):
                self.found[name].add(keys)
                if whole:
                    return [value and _ENCODER.encode(value).decode() for value in unpacked(values)]
        return batch.first(self.paths[name])

    def _shows(self, batch: Batch, name: str, path: str) -> bool:
        """Listing a batch's fields is slow, so only the first is asked about those left null."""
        read = [keys for keys in spellings(path) if keys in self.wanted]
        return name in self.found or bool(batch.first(read)) or (not self.ids and batch.has([path]))

    def build(self) -> Extract:
        columns = {field: builder.build() for field, builder in self.builders.items()}
        error = columns.get(Field("error"))
        all_failed = error is not None and bool((error.codes != MISSING).all())
        for name, path in self.unseen.items() if self.ids else ():
            if not (all_failed and name in ANSWER_PARTS):
                advice = f"{name} is mapped to {quoted(path)}, which no row has."
                self.source.require([path], self.wanted, advice)
        files = Category.compact(self.files.build(), [file.name for file in self.source.files])
        found = {
            name: " or ".join(sorted({".".join(keys).replace(LONE, "*") for keys in paths}))
            for name, paths in sorted(self.found.items())
        }
        return Extract(
            self.ids.build(),
            Origin(files, self.lines.build()),
            columns,
            {name: column.build() for name, column in self.numbers.items()},
            self.answers.build() if self.answers else None,
            self.pair_keys.build() if self.pair_keys else None,
            found,
            self.known_labels(),
        )

    def _require_id(self) -> None:
        paths = [".".join(keys) for keys in self.paths["id"]] or ["id"]
        advice = (
            f"no row has an id at {quoted(paths[0])}. Map `id` to its field, or to $position, or "
            "let `jev-calibration init` write the mapping."
        )
        self.source.require(paths, self.wanted, advice)

    def _speller(self, field: Field) -> Callable[[Any], str | None]:
        if field.window:
            return WindowText(field.window)
        if field.path in GOLD:
            return self.gold
        if field.path == "status":
            return unless_success if self.layout.maps("status") else if_failure
        return flag_text if field.path in _EXCUSING else as_text


_ENCODER = msgspec.json.Encoder(enc_hook=str)


def _amounts(values: Column | None, name: str, excused: Flags) -> Floats:
    if values is None:
        return np.broadcast_to(np.nan, len(excused))
    amounts = numbers(values)
    odd = ~(np.isfinite(amounts) & (amounts >= 0))
    if np.count_nonzero(odd) > values.count(None):
        for row in np.flatnonzero(odd & ~excused).tolist():
            if not is_blank(values[row]):
                shown = (
                    quoted(values[row], 30)
                    if isinstance(values[row], str | int | float)
                    else "no number"
                )
                raise RowError(row, f"{name} is {shown}; it must be a number from 0 up.")
    return np.where(odd, np.nan, amounts)


def _digest(state: object, id: str) -> str:
    """A state may be private, so only its hash is kept. A row with none is paired by its id."""
    return hashlib.sha256((as_text(state) or id).encode()).hexdigest()[:32]
