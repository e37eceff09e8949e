"""The first rows of a source, as columns under their dotted names."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from jev_calibration.errors import CalibrationError, listing
from jev_calibration.paths import File
from jev_calibration.sources.batch import Column, RowError, parse_json
from jev_calibration.sources.files import decoded, whole
from jev_calibration.sources.source import RowSource, spellings
from jev_calibration.text import as_text, fold

_ROWS = 5000


class Survey:
    def __init__(self, columns: dict[str, Column], rows: int) -> None:
        self.columns = columns
        self.rows = rows

    @classmethod
    def of(cls, source: RowSource, likely_names: Iterable[str]) -> "Survey":
        columns: dict[str, Column] = {}
        rows = 0
        for _, batch in source.batches([(name,) for name in likely_names], whole=True):
            for name in batch.names():
                with suppress(RowError):
                    if name.count(".") < 8 and (values := batch.first(spellings(name))):
                        column = columns.setdefault(name, [])
                        column += [None] * (rows - len(column)) + values
            rows += len(batch)
            if rows >= _ROWS:
                break
        return cls(
            {name: each + [None] * (rows - len(each)) for name, each in columns.items()}, rows
        )

    def only(self, rows: list[int]) -> "Survey":
        columns = {name: [each[row] for row in rows] for name, each in self.columns.items()}
        return Survey(
            {name: each for name, each in columns.items() if each.count(None) < len(each)},
            len(rows),
        )

    def texts(self, name: str) -> list[str | None]:
        return list(map(as_text, self.columns.get(name, [None] * self.rows)))

    def distinct(self, name: str) -> list[str]:
        return sorted(set(filter(None, self.texts(name))))

    def having(self, names: Iterable[str]) -> set[int]:
        """The rows that have any of these fields."""
        return {
            row
            for name in names
            for row, value in enumerate(self.columns[name])
            if value is not None
        }

    def is_scalar(self, name: str) -> bool:
        return not any(map(is_object, self.columns[name]))

    def children(self, name: str) -> list[str]:
        prefix = f"{name}."
        inner = (each.removeprefix(prefix) for each in self.columns if each.startswith(prefix))
        return list(dict.fromkeys(each.split(".")[0] for each in inner))

    def named(self, names: Iterable[str]) -> list[str]:
        """The columns whose last key is one of `names`, at the shallowest depth that has any."""
        wanted = set(names)
        found = [name for name in self.columns if last_key(name) in wanted]
        depth = min((name.count(".") for name in found), default=0)
        return [name for name in found if name.count(".") == depth]


def last_key(name: str) -> str:
    """In snake case, however it was written."""
    return fold(re.sub(r"[ -]|(?<=[a-z])(?=[A-Z])", "_", name.rpartition(".")[2]))


def is_object(value: object) -> bool:
    return isinstance(value, dict | list) or (isinstance(value, str) and value.startswith("{"))


def undecided(what: str, readings: Iterable[str]) -> CalibrationError:
    return CalibrationError(f"{what}. Nothing was written. Choose one of: {listing(readings)}")


def row_places(file: File, telltales: set[str]) -> list[str]:
    """Where a JSON document holds rows that have one of these keys. The root is ''."""
    try:
        document = parse_json(decoded(whole(file), file))
    except (ValueError, RecursionError):
        # The reader names the line.
        return []
    return list(_places(document, "", telltales))


def _places(value: Any, path: str, telltales: set[str]) -> Iterator[str]:
    members = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(members, list) or path.count(".") > 4:
        return
    rows = [each for each in members[:_ROWS] if isinstance(each, dict)]
    telling = sum(not telltales.isdisjoint(map(last_key, row)) for row in rows)
    if telling and (
        isinstance(value, list) or (len(rows) == len(members[:_ROWS]) and 2 * telling > len(rows))
    ):
        yield path
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _places(inner, f"{path}.{key}" if path else key, telltales)
