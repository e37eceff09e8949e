"""Decodes JSON rows into structs that hold only the wanted fields, which is the fast path.

The struct types are learnt from rows that were read the slow way, as dicts, and admit nothing
that those rows did not show. So a path that no row had is typed as null, and costs nothing. When
a row departs from the shape, its block is read the slow way, and the shape is learnt again.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, repeat
from types import GenericAlias, NoneType
from typing import Any, Literal

import msgspec

from jev_calibration.arrays import Ints
from jev_calibration.sources.batch import LONE, STAR, Column, Getter, Keys, RowError, Rows

# Decode a field as a Literal until it has over 256 values or has forced four rebuilds.
_MOST_LABELS = 256
_MOST_MISSES = 4

# Python reads an attribute that is named in the source over twice as fast as with getattr.
_QUICK_GETTERS: tuple[Getter, ...] = (
    lambda rows: [row and row.field0 for row in rows],
    lambda rows: [row and row.field1 for row in rows],
    lambda rows: [row and row.field2 for row in rows],
    lambda rows: [row and row.field3 for row in rows],
    lambda rows: [row and row.field4 for row in rows],
    lambda rows: [row and row.field5 for row in rows],
    lambda rows: [row and row.field6 for row in rows],
    lambda rows: [row and row.field7 for row in rows],
)


class TypedDecoder:
    def __init__(self, wanted: Sequence[Keys]) -> None:
        self._wanted = set(wanted)
        self._children: dict[Keys, dict[str, None]] = defaultdict(dict)
        for keys in wanted:
            for depth in range(len(keys)):
                self._children[keys[:depth]][keys[depth]] = None
        self._seen: set[Keys] = {()}
        self._irregular: set[Keys] = set()
        self._options: dict[Keys, Keys] = {}
        """The keys of each distribution that always lists the same ones, with numbers."""
        self._labels: dict[Keys, set[str]] = defaultdict(set)
        self._misses: Counter[Keys] = Counter()
        self._getters: dict[Keys, dict[str, Getter]] = {}
        self._floats: set[Keys] = set()
        self._decoders: dict[bool, msgspec.json.Decoder[Any]] = {}
        self._sample: Rows | None = None

    def decode_lines(self, block: bytes) -> Column | None:
        """Rows as structs, or None if the slow way must read them."""
        return self._decode(False, lambda decoder: decoder.decode_lines(block))

    def decode_list(self, text: str) -> Column | None:
        return self._decode(True, lambda decoder: decoder.decode(text))

    def fast(self, structs: Column, lines: Ints) -> Rows:
        return Rows(structs, lines, self._getters, self._floats)

    def slow(self, dicts: Column, lines: Ints) -> Rows:
        self._sample = Rows(dicts, lines)
        return self._sample

    def _decode(
        self, listed: bool, decode: Callable[[msgspec.json.Decoder[Any]], Column]
    ) -> Column | None:
        if self._sample is not None and self._wanted:
            self._learn(self._sample, ())
            self._sample, self._getters, self._floats = None, {}, set()
            row = self._struct(())
            kinds = {False: row, True: GenericAlias(list, row)}
            self._decoders = {key: msgspec.json.Decoder(kind) for key, kind in kinds.items()}
        try:
            return decode(self._decoders[listed]) if self._decoders else None
        except (msgspec.DecodeError, RecursionError):
            return None

    def _learn(self, rows: Rows, keys: Keys) -> None:
        for key in self._children.get(keys, ()):
            inner = (*keys, key)
            try:
                values = rows.column(inner)
            except RowError:
                self._irregular.add(keys)
                continue
            if values is not None:
                self._learn_values(inner, values, rows)
                self._learn(rows, inner)

    def _learn_values(self, keys: Keys, values: Column, rows: Rows) -> None:
        kinds = set(map(type, values)) - {NoneType}
        if kinds != {dict}:
            self._irregular.add(keys)
        options = _fixed_options(values) if kinds == {dict} and keys in rows.distributions else ()
        if keys not in self._seen:
            self._options[keys] = options
        elif self._options[keys] != options:
            self._options[keys] = ()
        self._seen.add(keys)
        if kinds != {str}:
            self._misses[keys] = _MOST_MISSES
        elif new := set(values) - self._labels[keys] - {None}:
            self._labels[keys] |= new
            many = len(self._labels[keys]) > min(_MOST_LABELS, len(values) // 2)
            self._misses[keys] += _MOST_MISSES if many or not "".join(new).isprintable() else 1

    def _type(self, keys: Keys) -> Any:
        if keys not in self._seen:
            return None
        children = self._children.get(keys, {})
        if self._options[keys] and keys[-1] != LONE:
            self._floats.add(keys)
            return _float_struct(self._options[keys]) | None
        if self._misses[keys] < _MOST_MISSES:
            return Literal[(*sorted(self._labels[keys]), None)]
        if keys in self._wanted | self._irregular or (LONE in children and len(children) > 1):
            return Any
        if LONE in children:
            return dict[str, self._type((*keys, LONE))] | None  # type: ignore[misc]
        return self._struct(keys) | None

    def _struct(self, keys: Keys) -> Any:
        if not all(map(_can_name_a_field, self._children[keys])):
            return dict[str, Any]
        # Keys are matched in order, so those that are there go first.
        order = sorted(self._children[keys], key=lambda key: (*keys, key) not in self._seen)
        names = {key: f"field{place}" for place, key in enumerate(order)}
        self._getters[keys] = {
            key: _getter(place) for place, key in enumerate(order) if (*keys, key) in self._seen
        }
        fields = [(names[key], self._type((*keys, key)), None) for key in order]
        rename = {name: key for key, name in names.items()}
        return msgspec.defstruct("Row", fields, rename=rename, gc=False, eq=False)


def _can_name_a_field(key: str) -> bool:
    return key.isprintable() and {'"', "\\", STAR}.isdisjoint(key)


def _fixed_options(distributions: Column) -> Keys:
    filled = list(filter(None, distributions))
    orders = set(map(tuple, filled))
    numeric = set(map(type, chain.from_iterable(map(dict.values, filled)))) <= {float, int}
    options: Keys = orders.pop() if numeric and len(orders) == 1 else ()
    return options if all(map(_can_name_a_field, options)) else ()


def _float_struct(options: Keys) -> Any:
    rename = {f"field{place}": option for place, option in enumerate(options)}
    fields = [(name, float, math.nan) for name in rename]
    return msgspec.defstruct("Shares", fields, rename=rename, gc=False, forbid_unknown_fields=True)


def _getter(place: int) -> Getter:
    if place < len(_QUICK_GETTERS):
        return _QUICK_GETTERS[place]
    return lambda rows: list(map(getattr, rows, repeat(f"field{place}"), repeat(None)))
