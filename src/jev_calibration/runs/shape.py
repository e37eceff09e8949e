"""Decodes JSON rows into structs that hold only the wanted fields, which is the fast path.

Most of the paths that a layout may ask for are absent from any one file. Those are typed as null,
so that a row which does have one fails to decode. That block is then read the slow way, and the
shape is learnt again from it.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from jev_calibration.arrays import Ints
from jev_calibration.runs.batch import LONE, Column, Keys, RowError, Rows


class Shape:
    def __init__(self, wanted: Sequence[Keys]) -> None:
        self._wanted = set(wanted)
        self._children: dict[Keys, dict[str, None]] = defaultdict(dict)
        for keys in wanted:
            for depth in range(len(keys)):
                self._children[keys[:depth]][keys[depth]] = None
        self._seen: set[Keys] = {()}
        self._irregular: set[Keys] = set()
        self._attributes: dict[Keys, dict[str, str]] = {}
        self._decoder: msgspec.json.Decoder[Any] | None = None
        self._lesson: Rows | None = None

    def decode(self, decode: Callable[[msgspec.json.Decoder[Any]], Column]) -> Column | None:
        """Rows as structs, or None if the slow way must read them."""
        if self._lesson is not None and self._wanted:
            self._learn(self._lesson, ())
            self._lesson, self._attributes = None, {}
            self._decoder = msgspec.json.Decoder(self._struct(()))
        try:
            return decode(self._decoder) if self._decoder else None
        except (msgspec.DecodeError, RecursionError):
            return None

    def fast(self, structs: Column, lines: Ints) -> Rows:
        return Rows(structs, lines, self._attributes)

    def slow(self, dicts: Column, lines: Ints) -> Rows:
        self._lesson = Rows(dicts, lines)
        return self._lesson

    def _learn(self, rows: Rows, keys: Keys) -> None:
        for key in self._children.get(keys, ()):
            inner = (*keys, key)
            try:
                values = rows.column(inner)
            except RowError:
                self._irregular.add(keys)
                continue
            if values is not None:
                self._seen.add(inner)
                if not set(map(type, values)) <= {dict, type(None)}:
                    self._irregular.add(inner)
                self._learn(rows, inner)

    def _type(self, keys: Keys) -> Any:
        if keys not in self._seen:
            return None
        children = self._children.get(keys, {})
        if (
            keys in self._wanted
            or keys in self._irregular
            or (LONE in children and len(children) > 1)
        ):
            return Any
        if LONE in children:
            return dict[str, self._type((*keys, LONE))] | None  # type: ignore[misc]
        return self._struct(keys) | None

    def _struct(self, keys: Keys) -> Any:
        names = {key: f"field{place}" for place, key in enumerate(self._children[keys])}
        if any(not key.isprintable() or '"' in key or "\\" in key for key in names):
            return dict[str, Any]
        self._attributes[keys] = {key: names[key] for key in names if (*keys, key) in self._seen}
        # Keys are matched in order, so those that are there go first.
        order = sorted(names, key=lambda key: key not in self._attributes[keys])
        fields = [(names[key], self._type((*keys, key)), None) for key in order]
        rename = {name: key for key, name in names.items()}
        return msgspec.defstruct("Row", fields, rename=rename, gc=False, eq=False)
