"""A batch of rows from any format, from which columns are taken by path."""

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import msgspec

from jev_calibration.arrays import Ints
from jev_calibration.errors import listing
from jev_calibration.sources.literals import literal_as_json
from jev_calibration.text import is_blank

Keys = tuple[str, ...]
Column = list[Any]
Getter = Callable[[Column], Column]

LONE = "\0lone"
"""In a path, the only key of an object: the answer or gold of a question that has no name."""

KEY = "$key"
"""The key under which a row stands, in a JSON object keyed by id."""

VALUE = "$value"
"""Such a row itself, when it is a bare value."""

POSITION = "$position"

STAR = "*"
"""In the last key of a distribution's path, the name of the option: `p_*`."""

OPAQUE = {"probabilities", "legend", "criteria", "state"}
"""The keys inside these are data, not names of fields."""

# A path then has a few readings, not one for every subset of its dots.
_MOST_DOTTED_KEYS = 2


class RowError(Exception):
    """A fault in one row of a batch. The reader adds the file, the line and the case."""

    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem


class Batch:
    def __init__(self, lines: Ints) -> None:
        self.lines = lines
        self.position = 0
        """How many kept rows came before these."""
        self._columns: dict[Keys, Column | None] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, keys: Keys) -> Column | None:
        """Each row's value at `keys`, or None if no row has one."""
        if keys not in self._columns:
            positions = range(self.position, self.position + len(self))
            values = list(map(str, positions)) if keys == (POSITION,) else self._fetch(keys)
            blank = not values or (values[0] is None and values.count(None) == len(values))
            self._columns[keys] = None if blank else values
        return self._columns[keys]

    def first(self, paths: Iterable[Keys]) -> Column | None:
        """Each row's value at the first of these paths where it has one."""
        return coalesce(map(self.column, paths))

    def distribution(self, keys: Keys) -> Column | None:
        """A column of objects, which a table may spread over a column for each key."""
        if (own := self.column(keys)) or not (spread := self.spread(keys)):
            return own
        rows = [
            None if all(map(is_blank, cells)) else dict(zip(spread, cells, strict=True))
            for cells in zip(*spread.values(), strict=True)
        ]
        return rows if any(rows) else None

    def has_distribution(self, keys: Keys) -> bool:
        """Whether `distribution` would find one, without the cost of making its dicts."""
        if structs := self.structs(keys):
            return any(structs)
        if spread := self.spread(keys):
            return not all(map(is_blank, chain.from_iterable(spread.values())))
        return self.column(keys) is not None

    def spread(self, keys: Keys) -> dict[str, Column]:
        """The column of each option, if the distribution at `keys` is not in one column."""
        if STAR not in keys[-1]:
            return {}
        parents = unpacked(self.column(keys[:-1]) or [])
        objects = [parent for parent in parents if type(parent) is dict]
        matches = starred(keys[-1], map(str, dict.fromkeys(chain.from_iterable(objects))))
        return {
            option: self.column((*keys[:-1], key)) or [None] * len(self)
            for option, key in matches.items()
        }

    def structs(self, keys: Keys) -> Column | None:
        """The distributions at `keys`, if they were decoded as structs of floats."""
        return None

    def names(self) -> list[str]:
        """The dotted names of the fields that these rows have."""
        raise NotImplementedError

    def only(self, rows: Sequence[int]) -> "Batch":
        raise NotImplementedError

    def has(self, paths: Iterable[str]) -> bool:
        """Whether some row has one of these fields, even if only as null."""
        paths, names = list(paths), self.names()
        starts = tuple(f"{self._spelling(path)}." for path in paths)
        if any(f"{self._spelling(name)}.".startswith(starts) for name in names):
            return True
        return any(self.spread(keys) for path in paths if STAR in path for keys in spellings(path))

    def _spelling(self, name: str) -> str:
        return name

    def _fetch(self, keys: Keys) -> Column | None:
        raise NotImplementedError

    def _within(self, keys: Keys) -> Column | None:
        """Look inside the objects of the parent column."""
        parents = self.column(keys[:-1])
        return parents and members(parents, keys[-1])


class Rows(Batch):
    """Rows as dicts, or as structs with `getters` for the keys that each path has under it."""

    def __init__(
        self,
        rows: Column,
        lines: Ints,
        getters: Mapping[Keys, Mapping[str, Getter]] | None = None,
        floats: Container[Keys] = (),
    ) -> None:
        super().__init__(lines)
        self.rows = rows
        self.distributions: set[Keys] = set()
        """The paths that were asked for as distributions."""
        self._columns[()] = rows
        self._getters = getters or {}
        self._floats = floats

    def names(self) -> list[str]:
        found: dict[str, None] = {}
        for row in self.rows:
            _collect_names(row, "", found)
        return list(found)

    def only(self, rows: Sequence[int]) -> "Rows":
        kept = Rows([self.rows[row] for row in rows], self.lines[rows], self._getters, self._floats)
        kept.distributions = self.distributions
        return kept

    def structs(self, keys: Keys) -> Column | None:
        self.distributions.add(keys)
        return self._get(keys) if keys in self._floats else None

    def _fetch(self, keys: Keys) -> Column | None:
        if keys[:-1] not in self._getters:
            return self._within(keys)
        values = self._get(keys)
        if values and keys in self._floats:
            return [shares and _listed(msgspec.to_builtins(shares)) for shares in values]
        return values

    def _get(self, keys: Keys) -> Column | None:
        getter = self._getters[keys[:-1]].get(keys[-1])
        parents = self.column(keys[:-1]) if getter else None
        return getter(parents) if getter and parents else None


def _listed(shares: dict[str, float]) -> dict[str, float]:
    return {option: share for option, share in shares.items() if share == share}


def spellings(path: str) -> list[Keys]:
    """The ways to read a dotted path, since a dot may part two keys or stand inside one."""
    return list(_groupings(tuple(path.split(".")), _MOST_DOTTED_KEYS))


def _groupings(words: Keys, dotted: int) -> Iterator[Keys]:
    if not words or not dotted:
        yield words
        return
    for size in range(1, len(words) + 1):
        for rest in _groupings(words[size:], dotted - (size > 1)):
            yield (".".join(words[:size]), *rest)


def starred(pattern: str, names: Iterable[str]) -> dict[str, str]:
    """The names that fit a pattern with a star, each under the text that the star stands for."""
    start, _, end = map(re.escape, pattern.partition(STAR))
    fits = re.compile(f"{start}(.+){end}", re.IGNORECASE | re.DOTALL).fullmatch
    return {found[1]: found[0] for found in map(fits, names) if found}


def coalesce(columns: Iterable[Column | None]) -> Column | None:
    merged: Column = []
    for values in filter(None, columns):
        if not merged:
            merged = values
        elif values is not merged:
            merged = [new if old is None else old for old, new in zip(merged, values, strict=True)]
    return merged or None


def members(parents: Column, key: str) -> Column | None:
    """Each parent's value under `key`."""
    if key != LONE:
        try:
            return list(map(dict.get, parents, repeat(key)))
        except TypeError:
            pass
    parents = unpacked(parents)
    if key == LONE:
        return [
            _lone(row, parent) if type(parent) is dict else None
            for row, parent in enumerate(parents)
        ]
    if key.isdecimal():
        parents = [by_position(parent) if type(parent) is list else parent for parent in parents]
    return [parent.get(key) if type(parent) is dict else None for parent in parents]


def by_position(values: list[Any]) -> dict[str, Any]:
    return {str(place): value for place, value in enumerate(values)}


def unpacked(values: Column) -> Column:
    """Decode the JSON, or the Python dict or list, that a table holds as text in a cell."""
    if str not in set(map(type, values)):
        return values
    return [
        _unpack(row, value) if type(value) is str and value.lstrip()[:1] in ("{", "[") else value
        for row, value in enumerate(values)
    ]


def _unpack(row: int, text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return parse_json(text)
    try:
        return parse_json(literal_as_json(text))
    except (ValueError, RecursionError):
        problem = "a cell starts like JSON but is not valid JSON. Write it whole, as JSON."
        raise RowError(row, problem) from None


def parse_json(text: str | bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        # Python writes NaN into JSON. It does no harm outside a score, and there it is refused.
        return json.loads(text, parse_int=float_if_huge)


def float_if_huge(digits: str) -> int | float:
    return int(digits) if len(digits) < 100 else float(digits)


def _lone(row: int, parent: dict[str, Any]) -> Any:
    if len(parent) > 1:
        problem = f"this row has several questions ({listing(parent)})."
        raise RowError(row, f"{problem} Pick one with `name` under `question`.")
    return next(iter(parent.values()), None)


def _collect_names(value: Any, prefix: str, found: dict[str, None], depth: int = 0) -> None:
    if type(value) is str and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            value = parse_json(value)
    for key, inner in value.items() if isinstance(value, dict) else ():
        name = f"{prefix}{key}"
        found[name] = None
        if isinstance(inner, dict | str) and key not in OPAQUE and depth < 6:
            _collect_names(inner, f"{name}.", found, depth + 1)
