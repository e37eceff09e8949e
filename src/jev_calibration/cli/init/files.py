"""Opens the files that `init` is given: finds their rows and header, and surveys enough of them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from jev_calibration.cli.init.inquiry import LABELS, Inquiry, PlainPoint, Point
from jev_calibration.cli.init.names import LIKELY_NAMES, Name
from jev_calibration.cli.init.survey import FEW_VALUES, Survey
from jev_calibration.contract.sections import FileSection
from jev_calibration.discovery import project_contracts
from jev_calibration.errors import ContractError, RunError, listing
from jev_calibration.formats import FORMATS
from jev_calibration.paths import File, Folder
from jev_calibration.reader import Reader
from jev_calibration.sources.batch import Batch, Column, RowError, Rows, by_position, parse_json
from jev_calibration.sources.files import FilePass, decoded, find_files, whole
from jev_calibration.sources.source import matching, placing_faults

_ROWS = 5000
_MOST_ROWS = 10 * _ROWS
_MOST_BRANCHES, _DEEPEST = 30, 5

_Places = dict[Name, tuple[int, set[str]]]
"""Each path of a document that may hold rows, with their number and fields. The root is ''."""


class Files:
    """Surveys each file once, however many attempts read it."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.reader, self._places_in = folder, Reader(), cache(_places_in)
        self.surveys: dict[tuple[str, str], Survey] = {}
        """By the file's name, and by how it was read."""
        self.contracts: list[Path] = []
        """The contracts that the project already has."""
        with suppress(ContractError):
            self.contracts = project_contracts(folder.path)

    @property
    def small(self) -> bool:
        return all(survey.rows < _ROWS for survey in self.surveys.values())

    def open(self, path: str, inquiry: Inquiry, prefix: str = "") -> tuple[FileSection, Survey]:
        """Return how a contract names a file's rows, and their survey. See LABELS for `prefix`."""
        path = Path(os.path.relpath(self.folder.path / path, self.folder.path)).as_posix()
        rows = inquiry.fields.get(f"{LABELS}rows", []) if prefix else inquiry.rows
        places = self._places_in(file := find_files(path, self.folder)[0])
        _find_rows(file.name, places, rows, prefix)
        # The names of a table's columns tell the reader that it is kept by columns.
        _, columns = places.get(Name("".join(rows)), (0, set()))
        where: dict[str, Any] = {
            name.removeprefix(prefix): values if values[1:] else values[0] or None
            for name, values in inquiry.where.items()
            if bool(prefix) == bool(inquiry.labels and name.startswith(LABELS))
        }
        encoding = inquiry.path(f"{LABELS}encoding") if prefix else inquiry.encoding
        listed = rows if rows[1:] else "".join(rows) or None
        section = FileSection(path=path, rows=listed, encoding=encoding, where=where)
        if (key := (path, f"{prefix}{section}{inquiry.question}")) not in self.surveys:
            every_row = bool(prefix or inquiry.questions)
            try:
                self.surveys[key] = _survey(self._batches(section, inquiry, columns), every_row)
            except RunError as error:
                option = f"--field {LABELS}encoding=NAME" if prefix else "--encoding NAME"
                undecodable = isinstance(error.__context__, UnicodeError)
                hint = f" Here, that is {option}." if undecodable else ""
                raise RunError(error.problem + hint, error.file, error.line) from None
        return section, self.surveys[key]

    def _batches(
        self, section: FileSection, inquiry: Inquiry, columns: set[str]
    ) -> Iterator[tuple[File, Batch]]:
        """Yield the kept rows as the gate will see them, with what a format's adapter adds."""
        named = [
            path for paths in (*inquiry.fields.values(), section.where, columns) for path in paths
        ]
        hints = [tuple(path.split(".")) for path in (*named, *LIKELY_NAMES)]
        source, found = self.reader.open(section, self.folder), False
        for file, batch in source.batches(hints, whole=True):
            for preset in FORMATS.values():
                if preset.adapter and isinstance(batch, Rows) and preset.marks <= {*batch.rows[0]}:
                    adapted = [preset.adapter(row, inquiry.question) for row in batch.rows]
                    batch = Rows(adapted, batch.lines)
            with placing_faults(file, batch):
                kept = np.flatnonzero(matching(batch, section.where)).tolist()
            if kept:
                found = True
                yield file, batch.only(kept) if section.where else batch
        if not found:
            empty = RunError("there are no rows to learn from.", section.path)
            raise source.nothing_kept(section.where, hints) if section.where else empty


def _survey(batches: Iterable[tuple[File, Batch]], every_row: bool) -> Survey:
    """Survey the first rows, and later ones where a new model or question may start."""
    kept: list[tuple[dict[str, Column], int]] = []
    rows, seen, following = 0, dict[str, set[str]](), False
    for file, batch in batches:
        first, new = every_row or rows < _ROWS, False
        with placing_faults(file, batch):
            found = _columns(batch if first else batch.only([len(batch) - 1]))
            for name, values in found.items():
                if len(own := seen.setdefault(name, set())) <= FEW_VALUES:
                    new |= not own.issuperset(texts := set(map(str, values)))
                    own |= texts
            if first or ((new or following) and rows < _MOST_ROWS):
                kept.append((found if first else _columns(batch), len(batch)))
                rows += len(batch)
        following = new
    stacked = {
        name: [cell for own, size in kept for cell in own.get(name, [None] * size)] for name in seen
    }
    return Survey.of(stacked, rows)


def _columns(batch: Batch) -> dict[str, Column]:
    """Return the columns that can be read. One that cannot is a fault only if it may be needed."""
    columns = {}
    for name in map(Name, batch.names()):
        needed = name.of_score or name.suggests("gold", "label", "answer")
        # Arrow cannot convert some of its types, such as intervals.
        with suppress(NotImplementedError, *([] if needed else [RowError])):
            columns[str(name)] = batch.column((str(name),)) or []
    return {name: values for name, values in columns.items() if values}


def _find_rows(name: str, places: _Places, given: list[str], prefix: str) -> None:
    """Point to the longest list of objects or its rivals, with any list of failed calls."""
    failures = [path for path in places if path.key.suggests("error")]
    cases = [path for path in places if places[path][0] and path not in failures]
    most, fields = max((places[path] for path in cases), default=(0, set()), key=lambda own: own[0])
    option, start = ("--field", f"{LABELS}rows=") if prefix else ("--rows", "")
    ways = []
    for path in sorted(cases, key=lambda own: "jev" not in own.words):
        rows, keys = places[path]
        beside = [own for own in failures if own.rpartition(".")[0] == path.rpartition(".")[0]]
        empty = [own for own in beside if not places[own][0] and own.only_suggests("error")]
        paths = [path, *(own for own in beside if places[own][1] & keys or own in empty)]
        if given == [path] or (not given and (2 * rows >= most or keys == fields)):
            ways.append(sum(((option, start + own) for own in paths[len(given) :]), ()))
    if len(ways) > 1:
        raise Point(f"{name} holds several sets of rows", *ways)
    if ways and ways[0] and cases != [""]:
        under = listing(own.removeprefix(start) for own in ways[0][1::2])
        raise PlainPoint(f"{name} has rows under {under}", *ways)


def _places_in(file: File) -> _Places:
    # If it is no JSON, the reader names the line.
    with suppress(ValueError, RecursionError):
        if file.suffix == ".json":
            return _places(parse_json(decoded(whole(FilePass(file)), file)), ())
    return {}


def _places(value: Any, keys: tuple[str, ...]) -> _Places:
    members, path = by_position(value) if isinstance(value, list) else value, Name(".".join(keys))
    if not isinstance(members, dict) or not members or len(keys) > _DEEPEST:
        return {path: (0, set())} if value == [] else {}
    keyed, inner = isinstance(value, dict), _Places()
    if keyed and (rows := _rows_by_columns(list(members.values()))):
        return {path: (rows, set(members))}
    for key in members if keyed or len(members) <= _MOST_BRANCHES else ():
        inner |= _places(members[key], (*keys, key))
    longest = max((rows for rows, _ in inner.values()), default=0)
    objects = all(isinstance(member, dict) for member in members.values())
    if objects and longest <= max(len(members), _MOST_BRANCHES / 3):
        return {path: (len(members), set(next(iter(members.values()))))}
    bare_labels = keyed and len(members) > _MOST_BRANCHES
    return inner if longest else {path: (len(members), set())} if bare_labels else {}


def _rows_by_columns(members: list[Any]) -> int:
    """Return the length of a table that is kept as a list or an object for each column, or 0."""
    columns = [list(member.values()) if isinstance(member, dict) else member for member in members]
    size, *others = {len(column) if isinstance(column, list) else 0 for column in columns}
    even = not others and 1 < len(columns) < size
    return size if even and any(not isinstance(own[0], dict | list) for own in columns) else 0
