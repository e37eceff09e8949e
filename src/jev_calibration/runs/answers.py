"""Takes Jev's answers out of a batch, wherever each row keeps them."""

from collections.abc import Iterable
from itertools import compress, count, repeat
from operator import is_
from typing import Any

import numpy as np
from msgspec import Struct

from jev_calibration import limits
from jev_calibration.arrays import Flags, Ints
from jev_calibration.runs.layout import Layout
from jev_calibration.runs.options import INDEX, level_text
from jev_calibration.sources.batch import (
    LONE,
    Batch,
    Column,
    Keys,
    RowError,
    Undecoded,
    by_position,
    coalesce,
    members,
    unpacked,
)
from jev_calibration.sources.columns import (
    MISSING,
    Category,
    CategoryBuilder,
    joined,
    label_text,
    scores,
)
from jev_calibration.text import as_text, fold

EMPTY, UNLISTED, UNDECIDED = 1, 2, 3
"""Flaws: no distribution at all, an answer that it lacks, or a Score with only a mean."""


class Answers(Struct, frozen=True):
    type: Category
    label: Category
    confidence: Ints
    probability: Ints
    """Of the selected option; for a Noul, of yes."""
    flaw: Ints
    legend: list[str] | None
    offered: list[str]
    """Options that distributions were seen to list."""


class AnswerReader:
    def __init__(self, layout: Layout) -> None:
        self._question = layout.question
        self._places = layout.places()
        self._mapped = layout.mapped_parts()
        self._gateway = layout.gateway_confidence()
        self._types = CategoryBuilder()
        self._labels = CategoryBuilder(
            level_text if layout.question.type == "score" else label_text
        )
        self._confidence: list[Ints] = []
        self._probability: list[Ints] = []
        self._flaws: list[Ints] = []
        self._legend = layout.question.options
        self._offered: set[str] = set()

    def wanted(self) -> list[Keys]:
        placed = [keys for place in self._places for keys in place.values()]
        mapped = [keys for paths in self._mapped.values() for keys in paths]
        return [*placed, *mapped, *self._gateway]

    def add(self, batch: Batch, excused: Flags) -> None:
        parts = self._parts(batch)
        flaws = np.zeros(len(batch), np.int8)
        labels = coalesce([parts.get("level"), parts.get("choice")])
        probability = coalesce([parts.get("noul"), parts.get("probability")])
        distributions = parts.get("probabilities")
        if self._question.type == "score":
            labels, selected = self._levels(labels, parts, flaws, excused)
        elif distributions:
            selected = _selected(distributions, labels or [None] * len(batch), flaws)
            self._offered.update(_listed(distributions) if self._legend is None else ())
        else:
            selected = None
        confidence = coalesce([parts.get("confidence"), self._gateway_confidence(batch)])
        name = "noul" if self._question.type == "noul" else "probability"
        self._types.add(parts.get("type"), len(batch))
        self._labels.add(labels, len(batch))
        self._confidence.append(scores(confidence, "confidence", excused))
        self._probability.append(scores(coalesce([probability, selected]), name, excused))
        self._flaws.append(flaws)

    def build(self) -> Answers:
        signals = (joined(parts, np.int32) for parts in (self._confidence, self._probability))
        flaws, offered = joined(self._flaws, np.int8), sorted(self._offered)
        kinds, labels = self._types.build(), self._labels.build()
        return Answers(kinds, labels, next(signals), next(signals), flaws, self._legend, offered)

    def _parts(self, batch: Batch) -> dict[str, Column]:
        """Each row's parts all come from one place: the first that has any."""
        parts: dict[str, Column] = {}
        for place in self._places:
            found = {
                part: v for part, keys in place.items() if (v := self._part(batch, part, keys))
            }
            if found and parts:
                taken = coalesce(parts.values()) or []
                for part, values in found.items():
                    free = [
                        v if other is None else None for v, other in zip(values, taken, strict=True)
                    ]
                    parts[part] = coalesce([parts.get(part), free]) or free
            else:
                parts = parts or found
        for part, paths in self._mapped.items():
            if mapped := coalesce(self._part(batch, part, keys) for keys in paths):
                parts[part] = mapped
        return parts

    def _part(self, batch: Batch, part: str, keys: Keys) -> Column | None:
        if part == "probabilities":
            return batch.distribution(keys, sparingly=self._question.type == "choice")
        return batch.column(keys)

    def _gateway_confidence(self, batch: Batch) -> Column | None:
        values = batch.first(self._gateway)
        return values and by_question(values, self._question.name)

    def _levels(
        self, recorded: Column | None, parts: dict[str, Column], flaws: Ints, excused: Flags
    ) -> tuple[Column, Column | None]:
        """A Score's level and its probability: the recorded level, else the likeliest."""
        if self._legend is None and "legend" in parts:
            self._legend = _legend(next(filter(None, unpacked(parts["legend"])), None))
        levels: Column = list(recorded or [None] * len(flaws))
        selected = None
        if "probabilities" in parts:
            distributions = _as_dicts(parts["probabilities"])
            levels, selected = self._likeliest(distributions, flaws, excused)
            for row, level in enumerate(recorded or ()):
                if level is not None:
                    levels[row] = level
                    selected[row] = self._probability_of_level(distributions[row], level)
        for row, mean in enumerate(parts.get("score", ())):
            if levels[row] is None and mean is not None and not flaws[row]:
                levels[row] = _whole_level(mean)
                flaws[row] = UNDECIDED if levels[row] is None else 0
        return levels, selected

    def _likeliest(
        self, distributions: Column, flaws: Ints, excused: Flags
    ) -> tuple[Column, Column]:
        """Each row's likeliest level, the lowest of a tie, and its probability."""
        filled = [item or {} for item in distributions]
        keys = self._level_keys(filled)
        self._offered.update(keys)
        # The table's first row stands for no level, and wins only where there is no probability.
        table = np.full((len(keys) + 1, len(filled)), MISSING, np.int32)
        for place, key in enumerate(keys, 1):
            table[place] = scores(members(filled, key), "a probability", excused)
        likeliest = table.argmax(axis=0)
        for row in np.flatnonzero(likeliest == 0).tolist():
            flaws[row] = 0 if distributions[row] is None else EMPTY
        spelt = [None, *(INDEX + key if key.isdecimal() else key for key in keys)]
        levels: Column = np.array(spelt, object)[likeliest].tolist()
        return levels, list(map(dict.get, filled, np.array([None, *keys], object)[likeliest]))

    def _level_keys(self, distributions: Column) -> list[str]:
        """The keys of a batch's distributions, lowest level first."""
        orders = dict.fromkeys(map(tuple, distributions))
        keys = list(dict.fromkeys(key for order in orders for key in order))
        if len(keys) > limits.OPTIONS:
            raise RowError(0, f"from here on the distributions have over {limits.OPTIONS} levels.")
        if all(key.isdecimal() for key in keys):
            return sorted(keys, key=lambda key: (len(key), key))
        rank = {fold(level): place for place, level in enumerate(self._legend or keys)}
        return sorted(keys, key=lambda key: rank.get(fold(key), len(rank)))

    def _probability_of_level(self, distribution: dict[str, Any] | None, level: object) -> Any:
        if not distribution:
            return None
        text, legend = fold(as_text(level) or ""), [fold(item) for item in self._legend or ()]
        if isinstance(level, str) and text in legend:
            names = [str(legend.index(text)), text]
        else:
            names = [text, *(item for place, item in enumerate(legend) if str(place) == text)]
        return next(
            (p for name in names for key, p in distribution.items() if fold(key) == name), None
        )


def by_question(values: Column, name: str | None) -> Column:
    """Where a value is an object keyed by question, take this question's."""
    if dict not in set(map(type, values)):
        return values
    inner = (
        members([value if type(value) is dict else None for value in values], name or LONE) or []
    )
    return [
        picked if type(value) is dict else value
        for value, picked in zip(values, inner, strict=True)
    ]


def _selected(distributions: Column, labels: Column, flaws: Ints) -> Column:
    """The probability of each recorded choice."""
    try:
        selected = [
            None if item is None else item.get(label)
            for item, label in zip(distributions, labels, strict=True)
        ]
    except (AttributeError, TypeError):
        return _selected(_as_dicts(distributions), list(map(as_text, labels)), flaws)
    for row in compress(count(), map(is_, selected, repeat(None))):
        if (distribution := distributions[row]) is None:
            continue
        listed = {as_text(key) or "": p for key, p in distribution.items() if p is not None}
        label = as_text(labels[row]) or ""
        selected[row] = listed.get(
            label, {fold(key): p for key, p in listed.items()}.get(fold(label))
        )
        if selected[row] is None:
            flaws[row] = UNLISTED if listed else EMPTY
    return selected


def _listed(distributions: Column) -> Iterable[str]:
    """The options of a batch's first distribution that has any."""
    for distribution in filter(None, distributions):
        [decoded] = _as_dicts([distribution])
        if listed := [as_text(key) for key, p in (decoded or {}).items() if p is not None]:
            return filter(None, listed)
    return ()


def _as_dicts(values: Column) -> Column:
    values = unpacked(values)
    if set(map(type, values)) <= {dict, Undecoded, type(None)}:
        return values
    return [_as_dict(row, value) for row, value in enumerate(values)]


def _as_dict(row: int, value: object) -> Any:
    if isinstance(value, list):
        return by_position(value)
    if isinstance(value, dict | Undecoded):
        return value
    if as_text(value) is None:
        return None
    problem = "probabilities must be an object with a number for each option."
    raise RowError(row, f"{problem} Map a single number as `probability`.")


def _whole_level(mean: object) -> object:
    """`score` is a mean over the levels, which names one only when it is whole or is its text."""
    try:
        number = float(mean)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return mean
    if not number.is_integer():
        return None
    return mean if isinstance(mean, str) and mean.isdecimal() else int(number)


def _legend(legend: object) -> list[str] | None:
    if isinstance(legend, dict):
        legend = [legend.get(str(place)) for place in range(len(legend))]
    return [as_text(level) or "" for level in legend] if isinstance(legend, list) else None
