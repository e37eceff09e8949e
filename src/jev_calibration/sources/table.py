"""Rows that are stored as named columns: CSV, sheets, Parquet and data frames."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from jev_calibration.arrays import Ints
from jev_calibration.sources.batch import LONE, OPAQUE, STAR, Batch, Column, Keys, starred
from jev_calibration.text import fold


class Header:
    """Columns are named without regard to case or padding.

    `a.b` is one column's name, whether the table is flat or `b` is a field of the struct `a`.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = [name.strip() for name in names]
        self._exact = {name: place for place, name in enumerate(self.names)}
        self._folded = {fold(name): place for place, name in enumerate(self.names)}
        self._children: dict[str, dict[str, None]] = defaultdict(dict)
        for name in self._folded:
            keys = name.split(".")
            for depth in range(1, len(keys)):
                self._children[".".join(keys[:depth])][keys[depth]] = None
        # Every batch of a file asks about the same paths.
        self.place = cache(self._find_place)
        self.children = cache(self._find_children)

    def _find_place(self, keys: Keys) -> int | None:
        name = self._name(keys)
        return self._exact.get(name, self._folded.get(fold(name)))

    def _find_children(self, keys: Keys) -> list[str]:
        return list(self._children.get(fold(self._name(keys)), ()))

    def spread(self, keys: Keys) -> dict[str, int]:
        """The place of each option's column, for a distribution that is spread over several."""
        if STAR not in keys[-1] and not self.children(keys):
            return {}
        name = self._name(keys)
        matches = starred(name if STAR in keys[-1] else f"{name}.{STAR}", self.names)
        return {option: self._exact[column] for option, column in matches.items()}

    def _name(self, keys: Keys) -> str:
        if LONE in keys:
            depth = keys.index(LONE)
            if len(children := self.children(keys[:depth])) == 1:
                keys = (*keys[:depth], *children, *keys[depth + 1 :])
        return ".".join(keys)


class Table(Batch):
    def __init__(self, header: Header, lines: Ints) -> None:
        super().__init__(lines)
        self.header = header
        self._fetched: dict[int, Column] = {}

    def names(self) -> list[str]:
        names = self.header.names
        # The fields of a struct of probabilities are data, as they are in JSON.
        hidden = tuple(f"{name}." for name in names if name.rpartition(".")[2] in OPAQUE)
        return [name for name in names if name and not name.startswith(hidden)]

    def spread(self, keys: Keys) -> dict[str, Column]:
        places = self.header.spread(keys)
        if not places:
            return super().spread(keys) if len(keys) > 1 else {}
        return {option: self._cached(place) for option, place in places.items()}

    def _spelling(self, name: str) -> str:
        return fold(name)

    def _fetch(self, keys: Keys) -> Column | None:
        place = self.header.place(keys)
        if place is not None:
            return self._cached(place)
        siblings = self.header.children(keys[:-1])
        absent = len(keys) == 1 or (siblings and (keys[-1] != LONE or len(siblings) == 1))
        return None if absent else self._within(keys)

    def _cached(self, place: int) -> Column:
        if place not in self._fetched:
            self._fetched[place] = self._cells(place)
        return self._fetched[place]

    def _cells(self, place: int) -> Column:
        raise NotImplementedError


def column_names(wanted: Sequence[Keys]) -> set[str]:
    """The folded name of each column that could hold one of these paths."""
    return {fold(".".join(keys[:depth])) for keys in wanted for depth in range(1, len(keys) + 1)}
