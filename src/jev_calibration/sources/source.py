"""Reads a source of rows: picks each file's reader, applies `where`, and numbers what is kept."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from jev_calibration.errors import RunError, listing, needing_extra, quoted
from jev_calibration.paths import File
from jev_calibration.sources.batch import Batch, Keys, RowError, spellings
from jev_calibration.sources.columns import CategoryBuilder
from jev_calibration.sources.csv import read_csv
from jev_calibration.sources.files import check_fetched
from jev_calibration.sources.json_document import read_json_document
from jev_calibration.sources.json_lines import holds_json_lines, read_json_lines
from jev_calibration.sources.objects import as_dicts, read_objects
from jev_calibration.sources.typed_json import TypedDecoder
from jev_calibration.text import as_text, fold

RowReader = Callable[[Path], Iterable[Mapping[str, Any]]]
"""A third party's reader: given a file, it yields one mapping for each row."""

LINE_SUFFIXES = (".jsonl", ".ndjson", ".jevl")
_TABLE_SUFFIXES = (".csv", ".tsv")
_SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (*LINE_SUFFIXES, ".json", *_TABLE_SUFFIXES, *_SHEET_SUFFIXES, ".parquet")


class RowSource(Struct):
    """Rows in files, filtered by `where`. `rows` is their path in a document, or their sheet."""

    name: str
    files: Sequence[File]
    rows: str | None = None
    where: Mapping[str, str | list[str] | None] = {}
    readers: Mapping[str, RowReader] = {}
    dropped: int = 0
    held: Callable[[], Iterator[Batch]] | None = None
    """Reads rows that are in memory, in place of the files."""

    @classmethod
    def in_memory(cls, name: str, rows: object) -> "RowSource":
        """A list of dicts or a data frame. A row's number stands in for its line."""
        held = None
        if not isinstance(rows, list | tuple):
            from jev_calibration.sources.frames import frame_reader

            held = frame_reader(rows, name)
        if held is None:
            if not isinstance(rows, Iterable) or isinstance(rows, str | bytes | Mapping):
                problem = f"rows of type {type(rows).__name__} cannot be read."
                raise RunError(f"{problem} Give a list of dicts or a data frame.", name)
            held = partial(read_objects, as_dicts(list(rows), name), name)
        return cls(name, [File(Path(), name)], held=held)

    def stamps(self) -> tuple[tuple[int, int, int] | None, ...]:
        """A value that changes when one of the files does."""
        return () if self.held else tuple(file.stamp() for file in self.files)

    def identity(self) -> str | None:
        """Equal for sources that give the same rows. None where the files cannot vouch for that."""
        stamps = self.stamps()
        # A file system that keeps only whole seconds can hide an edit.
        if not stamps or not all(stamp and stamp[2] % 10**9 for stamp in stamps):
            return None
        if any(file.suffix in self.readers for file in self.files):
            return None
        paths = [file.path.absolute() for file in self.files]
        return repr((paths, self.files, stamps, self.rows, self.where))

    def batches(
        self, wanted: Sequence[Keys], *, whole: bool = False
    ) -> Iterator[tuple[int, Batch]]:
        """Batches of kept rows, each with the index of its file.

        They hold at least the `wanted` paths, or with `whole` every field.
        """
        filters = [_Filter(path, accepted) for path, accepted in self.where.items()]
        wanted = wanted and [*wanted, *(keys for rule in filters for keys in rule.paths)]
        kept = self.dropped = 0
        for index, file in enumerate(self.files):
            for batch in self._read(file, wanted, whole):
                try:
                    matches = [rule.matches(batch) for rule in filters]
                except RowError as error:
                    raise RunError(error.problem, file.name, int(batch.lines[error.row])) from None
                if filters:
                    rows = np.flatnonzero(np.all(matches, axis=0)).tolist()
                    self.dropped += len(batch) - len(rows)
                    batch = batch.only(rows)
                batch.position = kept
                kept += len(batch)
                if len(batch):
                    yield index, batch
        if self.dropped and not kept:
            seen = "; ".join(f"{rule.path} is {listing(rule.values.names, 10)}" for rule in filters)
            problem = f"`where` keeps 0 of the {self.dropped:,} rows. In them, {seen}."
            raise RunError(problem, self.name)

    def require(self, paths: Sequence[str], hints: Sequence[Keys], advice: str) -> None:
        """Fail unless some row has one of these fields. `hints` help to find a table's header."""
        names: dict[str, None] = {}
        for file in self.files:
            for batch in self._read(file, hints, whole=True):
                if batch.has(paths):
                    return
                names |= dict.fromkeys(batch.names()[: 1000 - len(names)])
        there = listing((name for name in names if not name.startswith("$")), 60)
        problem = (
            f"{advice} The fields there are: {there}." if names else "has 0 rows. Write it again."
        )
        raise RunError(problem, self.name)

    def _read(self, file: File, wanted: Sequence[Keys], whole: bool) -> Iterator[Batch]:
        if self.held:
            return self.held()
        check_fetched(file)
        if reader := self.readers.get(file.suffix):
            return read_objects(reader(file.path), file.name)
        if self.rows and file.suffix not in (".json", *_SHEET_SUFFIXES):
            problem = "`rows` is for a .json document or a spreadsheet, which this is not."
            raise RunError(f"{problem} Remove it.", file.name)
        if file.suffix == ".json" and (self.rows or not holds_json_lines(file)):
            return read_json_document(
                file, self.rows, TypedDecoder(() if whole else wanted), wanted
            )
        if file.suffix in (*LINE_SUFFIXES, ".json"):
            return read_json_lines(file, () if whole else wanted)
        if file.suffix in _TABLE_SUFFIXES:
            return read_csv(file, wanted)
        if file.suffix in _SHEET_SUFFIXES:
            from jev_calibration.sources.sheets import read_sheet

            return read_sheet(file, self.rows, wanted)
        if file.suffix == ".parquet":
            with needing_extra("parquet", "Parquet", file.name):
                from jev_calibration.sources.parquet import read_parquet
            return read_parquet(file, () if whole else wanted)
        known = listing([*SUFFIXES, *self.readers])
        problem = (
            f"the ending {quoted(file.suffix)} is no format that can be read. Use one of {known}."
        )
        raise RunError(problem, file.name)


class _Filter:
    def __init__(self, path: str, accepted: str | list[str] | None) -> None:
        self.path = path
        self.paths = spellings(path)
        texts = accepted if isinstance(accepted, list) else [accepted or ""]
        self.accepted = {fold(text) for text in texts}
        for text in texts:
            with suppress(ValueError):
                if "." in text and float(text).is_integer():
                    self.accepted.add(as_text(float(text)) or "")
        self.values = CategoryBuilder()

    def matches(self, batch: Batch) -> Any:
        codes = self.values.encode(batch.first(self.paths), len(batch))
        names = self.values.names
        present = set(codes.tolist())
        passing = [
            code for code in present if (fold(names[code]) if code >= 0 else "") in self.accepted
        ]
        return np.isin(codes, passing)
