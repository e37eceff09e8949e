"""Extracts fields from any source into columns. Nothing here knows what makes a case valid."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import Ints
from jev_calibration.contract.scalars import Window
from jev_calibration.errors import RunError, quoted
from jev_calibration.runs.answers import AnswerReader, Answers, by_question
from jev_calibration.runs.layout import ANSWER_PARTS, Layout
from jev_calibration.runs.options import level_text
from jev_calibration.sources.batch import Batch, Column, RowError, unpacked
from jev_calibration.sources.columns import (
    MISSING,
    Category,
    CategoryBuilder,
    flag_text,
    joined,
    label_text,
    window_text,
)
from jev_calibration.sources.ids import Ids, id_texts
from jev_calibration.sources.source import RowSource, spellings
from jev_calibration.text import as_text


class Field(Struct, frozen=True):
    """A field to read as a category: as it is, or as the day, week or month of its time."""

    path: str
    window: Window | None = None


class Origin(Struct, frozen=True):
    """The file and line of each row."""

    file: Category
    line: Ints

    def __getitem__(self, rows: Any) -> "Origin":
        return Origin(self.file[rows], self.line[rows])

    def of(self, row: int) -> str:
        return f"{self.file.name(row)}:{self.line[row]}"


class Extract(Struct, frozen=True):
    ids: Ids
    origin: Origin
    columns: dict[Field, Category]
    answers: Answers | None
    pair_keys: Ids | None

    def __len__(self) -> int:
        return len(self.ids)

    def column(self, path: str) -> Category:
        return self.columns[Field(path)]

    def error(self, row: int, problem: str) -> RunError:
        problem = f"case {quoted(self.ids.text(row))}: {problem}"
        return RunError(problem, self.origin.file.name(row), int(self.origin.line[row]))


def extract(
    source: RowSource, layout: Layout, fields: Sequence[Field], *, answers: bool
) -> Extract:
    reader = _Extractor(source, layout, fields, answers)
    for file, batch in source.batches(reader.wanted):
        reader.add(file, batch)
    return reader.build()


class _Extractor:
    def __init__(
        self, source: RowSource, layout: Layout, fields: Sequence[Field], answers: bool
    ) -> None:
        self.source = source
        self.layout = layout
        self.builders = {field: CategoryBuilder(self._speller(field)) for field in fields}
        self.answers = AnswerReader(layout) if answers else None
        self.paths = {
            name: layout.paths(name) for name in ("id", *(field.path for field in fields))
        }
        if answers and "pair_by" in layout.mapped | layout.preset:
            self.paths["pair_by"] = layout.paths("pair_by")
        self.wanted = [keys for paths in self.paths.values() for keys in paths]
        self.wanted += self.answers.wanted() if self.answers else []
        self.unseen = dict(layout.mapped)
        self.ids: list[Ids] = []
        self.pair_keys: list[Ids] = []
        self.files: list[Ints] = []
        self.lines: list[Ints] = []

    def add(self, file: int, batch: Batch) -> None:
        ids = None
        try:
            values = batch.first(self.paths["id"])
            if values is None and not self.ids:
                self._require_id()
            ids = id_texts(values)
            self._add_fields(batch)
        except RowError as error:
            case = f"case {quoted(ids[error.row])}: " if ids else ""
            name, line = self.source.files[file].name, int(batch.lines[error.row])
            raise RunError(case + error.problem, name, line) from None
        except RecursionError:
            problem = "a row from here on is nested too deeply to read. Flatten it."
            raise RunError(problem, self.source.files[file].name, int(batch.lines[0])) from None
        self.ids.append(Ids.of(ids))
        self.files.append(np.broadcast_to(np.int32(file), len(batch)))
        self.lines.append(batch.lines.astype(np.int32))

    def _add_fields(self, batch: Batch) -> None:
        excused = np.zeros(len(batch), bool)
        for field, builder in self.builders.items():
            values = batch.first(self.paths[field.path])
            if field.path == "expected" and values:
                values = self._gold(values)
            codes = builder.add(values, len(batch))
            if field.path in ("error", "edited"):
                excused |= codes != MISSING
        if self.answers:
            self.answers.add(batch, excused)
        if "pair_by" in self.paths:
            states = batch.first(self.paths["pair_by"]) or [None] * len(batch)
            self.pair_keys.append(Ids.of(list(map(_digest, states))))
        self.unseen = {
            name: path for name, path in self.unseen.items() if not self._shows(batch, path)
        }

    def _shows(self, batch: Batch, path: str) -> bool:
        """Listing a batch's fields is slow, so only the first is asked about those left null."""
        read = [keys for keys in spellings(path) if keys in self.wanted]
        return bool(batch.first(read)) or (not self.ids and batch.has([path]))

    def _gold(self, values: Column) -> Column:
        try:
            if not any(value[:2] == '{"' for value in set(values) if type(value) is str):
                return values
        except TypeError:
            pass
        return by_question(unpacked(values), self.layout.question.name)

    def build(self) -> Extract:
        columns = {field: builder.build() for field, builder in self.builders.items()}
        error = columns.get(Field("error"))
        all_failed = error is not None and bool((error.codes != MISSING).all())
        for name, path in self.unseen.items() if self.ids else ():
            if not (all_failed and name in ANSWER_PARTS):
                advice = f"{name} is mapped to {quoted(path)}, which no row has."
                self.source.require([path], self.wanted, advice)
        files = Category(joined(self.files, np.int32), [file.name for file in self.source.files])
        origin = Origin(files, joined(self.lines, np.int32))
        answers = self.answers.build() if self.answers else None
        pair_keys = Ids.joined(self.pair_keys) if self.pair_keys else None
        return Extract(Ids.joined(self.ids), origin, columns, answers, pair_keys)

    def _require_id(self) -> None:
        paths = [".".join(keys) for keys in self.paths["id"]]
        advice = (
            f"no row has an id at {quoted(paths[0])}. Map `id` to its field, or to $position, or "
            "let `jev-calibration init` write the mapping."
        )
        self.source.require(paths, self.wanted, advice)

    def _speller(self, field: Field) -> Callable[[Any], str | None]:
        if field.window:
            return window_text(field.window)
        if field.path == "expected":
            return level_text if self.layout.question.type == "score" else label_text
        return flag_text if field.path in ("error", "edited") else as_text


def _digest(state: object) -> str:
    """A state may be private, so only its hash is kept."""
    text = as_text(state) or ""
    return hashlib.sha256(text.encode()).hexdigest()[:32]
