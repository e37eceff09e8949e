"""Turns columns of raw values into compact arrays."""

import re
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from numbers import Real
from operator import itemgetter
from types import NoneType
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from jev_calibration.arrays import MISSING, ONE, Flags, Floats, Ints
from jev_calibration.errors import quoted
from jev_calibration.sources.batch import Column, RowError
from jev_calibration.sources.growing import GrowingArray
from jev_calibration.sources.times import WindowText, whole_days
from jev_calibration.text import as_text, fold, is_absent, is_blank

_MOST_KNOWN = 10_000
_NARROW_CODES = ((2**6, np.int8), (2**14, np.int16))
_Numbers = list[float | None]

_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s*(%?)")
_BODY = re.compile(r"""\{\s*\\*["'].*""", re.DOTALL)
_PERCENT_ADVICE = " Write 85 percent as 0.85 or 85%, or set `scale: 100` under `run`."
_NOTHING = {"false", "no", "n", "0", "0.0"}


class Category(Struct, frozen=True):
    """A column of repeated texts: each row holds an index into `names`, or MISSING."""

    codes: Ints
    names: Sequence[str]

    @classmethod
    def compact(cls, codes: Ints, names: Sequence[str]) -> "Category":
        """A code may take only a byte or two, so widen the codes before multiplying them."""
        narrow = next((kind for most, kind in _NARROW_CODES if len(names) <= most), None)
        if narrow and codes.strides != (0,):
            codes = codes.astype(narrow)
            codes.flags.writeable = False
        return cls(codes, names)

    def __getitem__(self, rows: Ints | Flags | slice) -> "Category":
        return Category(self.codes[rows], self.names)

    def name(self, row: int) -> str | None:
        return None if (code := self.codes[row]) == MISSING else self.names[code]

    def translate(self, codes: Sequence[int], missing: int = MISSING) -> Ints:
        """Replace each name by its entry in `codes`."""
        return np.array([*codes, missing], np.int32)[self.codes]

    def among(self, test: Callable[[str], bool]) -> Flags:
        return np.array([*map(test, self.names), False])[self.codes]

    def present(self) -> list[str]:
        used = np.zeros(len(self.names) + 1, bool)
        used[self.codes] = True
        return sorted(self.names[code] for code in np.flatnonzero(used[:-1]).tolist())

    def merged(self, key: Callable[[str], str] = fold) -> "Category":
        """Join the names that share a key, and number them in an order that rows cannot change."""
        keys = list(map(key, self.names))
        # Of several spellings, the one that sorts last is shown.
        spelling = {key(name): name for name in sorted(self.names)}
        order = sorted(spelling)
        places = dict(zip(order, range(len(order)), strict=True))
        return Category(
            self.translate([places[key] for key in keys]), [spelling[key] for key in order]
        )


class CategoryBuilder:
    def __init__(self, spell: Callable[[Any], str | None] = as_text) -> None:
        """`spell` gives a value's text, or raises ValueError with what is wrong."""
        self._spell = spell
        self._codes: dict[str, int] = {}
        self._known: dict[str | None, int] = {}
        """The code of each text, as it was written."""
        self._column = GrowingArray(np.int32)
        self.names: list[str] = []

    def encode(self, values: Column | None, rows: int) -> Ints:
        if values is None:
            return constant(MISSING, rows)
        if isinstance(self._spell, WindowText):
            values = whole_days(values)
        # Counting is quicker than hashing, and a model or a split is mostly one value.
        first = values[0]
        likely = type(first) is str and first == values[-1] == values[rows // 2]
        if likely and values.count(first) == rows:
            return constant(self._learn([first])[0], rows)
        try:
            codes = itemgetter(*values, first)(self._known)
        except (KeyError, TypeError):
            return self._learn(values)
        return np.frombuffer(struct.pack(f"{rows + 1}i", *codes), np.int32, rows)

    def _learn(self, values: Column) -> Ints:
        kinds = set(map(type, values)) - {NoneType, str}
        try:
            # As keys True and 1 are the same, though they are spelt apart.
            if len(kinds) > 1 or not kinds <= {bool, int, float, date}:
                return np.fromiter(map(self._code, values), np.int32, len(values))
            table = {value: self._code(value) for value in dict.fromkeys(values)}
        except ValueError:
            raise self._first_fault(values) from None
        if not kinds and len(self._known) < _MOST_KNOWN:
            self._known |= table
        return np.fromiter(map(table.__getitem__, values), np.int32, len(values))

    def add(self, values: Column | None, rows: int) -> Ints:
        self._column.add(codes := self.encode(values, rows))
        return codes

    def build(self) -> Category:
        return Category.compact(self._column.build(), self.names)

    def _code(self, value: Any) -> int:
        name = self._spell(value)
        if name is None:
            return MISSING
        code = self._codes.setdefault(name, len(self.names))
        if code == len(self.names):
            self.names.append(name)
        return code

    def _first_fault(self, values: Column) -> RowError:
        for row, value in enumerate(values):
            try:
                self._spell(value)
            except ValueError as error:
                return RowError(row, str(error))
        raise AssertionError


def constant(code: int, rows: int) -> Ints:
    """What `np.broadcast_to` gives, in a fifth of the time."""
    return np.ndarray(rows, np.int32, struct.pack("i", code), strides=0)


def scores(values: Column | None, name: str, excused: Flags, scale: float = 1) -> Ints:
    """Scores out of `scale`, in billionths, or MISSING.

    Anything else is a fault, except in an excused row.
    """
    if values is None:
        return constant(MISSING, len(excused))
    scaled: Floats = np.rint((numbers(values) / scale).clip(-1, 2) * ONE)
    odd = np.flatnonzero(~((scaled >= 0) & (scaled <= ONE)))
    for row in odd[~excused[odd]].tolist():
        value = values[row]
        if not is_blank(value):
            shown = quoted(value, 30) if isinstance(value, str | Real) else "not a single value"
            advice = _PERCENT_ADVICE if scale < _number(value) <= 100 else ""
            raise RowError(
                row, f"{name} is {shown}; it must be a number from 0 to {scale:g}.{advice}"
            )
    scaled[odd] = MISSING
    return scaled.astype(np.int32)


def numbers(values: Column) -> Floats:
    """NaN where there is no number."""
    try:
        return np.fromiter(msgspec.convert(values, _Numbers, strict=False), float, len(values))
    except (msgspec.ValidationError, ValueError):
        pass
    if set(map(type, values)) <= {str, NoneType}:
        table = {text: _number(text) for text in set(values)}
        return np.fromiter(map(table.__getitem__, values), float, len(values))
    return np.fromiter(map(_number, values), float, len(values))


def _number(value: object) -> float:
    if isinstance(value, str):
        if value.replace(".", "", 1).isdecimal():
            return float(value)
        if found := _NUMBER.fullmatch(fold(value)):
            return float(found[1].replace(",", ".")) / (100 if found[2] else 1)
    elif isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            return float(value)
    return float("nan")


def label_text(value: object) -> str | None:
    if value and isinstance(value, dict | list):
        raise ValueError(
            "a label must be one value, not an object or a list. Map the field that holds it."
        )
    return as_text(value)


def flag_text(value: object) -> str | None:
    """The start of an error or a mark, or None for the ways in which files say there is none."""
    if isinstance(value, dict):
        value = value.get("message") or value.get("type") or any(value.values())
    text = as_text(value)
    if text is None or is_absent(text) or fold(text) in _NOTHING:
        return None
    # A server's response body may echo the state.
    return _BODY.sub("...", text, count=1)[:200]
