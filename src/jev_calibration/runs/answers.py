"""Takes Jev's answers out of a batch, wherever each row keeps them."""

from collections.abc import Callable
from enum import IntEnum
from math import floor, isfinite
from typing import Any

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import MISSING, ONE, Flags, Floats, Ints
from jev_calibration.contract.outcome import Shares
from jev_calibration.runs.distribution import Table
from jev_calibration.runs.layout import Layout
from jev_calibration.runs.naming import Naming
from jev_calibration.runs.options import INDEX, level_text
from jev_calibration.sources.batch import LONE, Batch, Column, Keys, coalesce, members, unpacked
from jev_calibration.sources.columns import (
    Category,
    CategoryBuilder,
    label_text,
    numbers,
    scores,
)
from jev_calibration.sources.distributions import read_distributions, tabulate
from jev_calibration.sources.growing import GrowingArray
from jev_calibration.text import as_text

# Rounding lets a choice trail the likeliest option by a hundredth, and a framework may select
# another on purpose. Neither explains trailing it while claiming far more confidence.
_TRAILING, _OVERCLAIMED = ONE // 20, ONE // 4

_COLUMNS: dict[str, Any] = {"flaw": np.int8, "given": bool, "mean": float} | dict.fromkeys(
    ("label", "confidence", "probability", "margin", "row", "option", "share"), np.int32
)


class Flaw(IntEnum):
    none = 0
    empty = 1
    overfull = 2
    unlisted = 3
    contradictory = 4
    undecided = 5


class Detail(Struct, frozen=True):
    """What to work out or keep, beyond each answer and its scores."""

    scale: float = 1
    rounded: bool = False
    margin: bool = False
    shares: bool = False


class Answers(Struct, frozen=True, kw_only=True):
    type: Category
    label: Category
    confidence: Ints
    probability: Ints
    """Of the selected option; for a Noul, of yes."""
    flaw: Ints
    legends: list[list[str]]
    """Each different list of a Score's levels that rows recorded."""
    offered: list[str]
    """The options that distributions list. `shares` refers to them by position."""
    inferred: bool
    """Whether some answer is the likeliest option, for lack of a recorded one."""
    margin: Ints | None
    mean: Floats | None
    shares: Shares | None


class AnswerReader:
    def __init__(self, layout: Layout, detail: Detail, saw: Callable[[str, Keys], None]) -> None:
        """`saw` is told each part that is found, and where."""
        self._question, self._detail, self._saw = layout.question, detail, saw
        self._ordered = layout.question.type == "score"
        self._places = layout.places()
        self._mapped = layout.mapped_parts()
        self._gateway = layout.gateway_confidence()
        self._types, self._offered = CategoryBuilder(), CategoryBuilder(str)
        self._labels = CategoryBuilder(level_text if self._ordered else label_text)
        self._columns = {name: GrowingArray(kind) for name, kind in _COLUMNS.items()}
        self._legends: list[list[str]] = []
        self._naming = Naming(layout.question, self._legends)
        self._listed_keys: set[str] = set()
        self._listing: object = None
        self._keys: dict[int, int] = {}
        self._inferred = False
        self._rows = 0

    @property
    def known_labels(self) -> list[str]:
        return [*(self._question.options or ()), *self._labels.names, *self._offered.names]

    def wanted(self) -> list[Keys]:
        placed = [keys for place in self._places for keys in place.values()]
        mapped = [keys for paths in self._mapped.values() for keys in paths]
        return [*placed, *mapped, *self._gateway]

    def add(self, batch: Batch, excused: Flags) -> None:
        """A score that is out of range is an error, except in an `excused` row."""
        rows, detail = len(batch), self._detail
        parts, table = self._parts(batch, excused)
        self._note_legends(parts.get("legend"))
        flaws = np.zeros(rows, np.int8)
        label = self._labels.encode(coalesce([parts.get("level"), parts.get("choice")]), rows)
        name = "noul" if self._question.type == "noul" else "probability"
        stated = coalesce([parts.get("noul"), parts.get("probability")])
        probability = scores(stated, name, excused, detail.scale)
        stated = coalesce([parts.get("confidence"), self._gateway_confidence(batch)])
        confidence = scores(stated, "confidence", excused, detail.scale)
        if detail.rounded:
            label = _filled(self._rounded(parts.get("score"), table, rows), label)
        if table:
            label, selected = self._select(table, label, confidence, flaws, excused)
            probability = selected if detail.rounded else _filled(probability, selected)
        if "score" in parts and (open := (label == MISSING) & (flaws == 0)).any():
            whole = self._labels.encode(list(map(_whole_level, parts["score"])), rows)
            given = np.array([mean is not None for mean in parts["score"]])
            flaws[open & given & (whole == MISSING)] = Flaw.undecided
            label = np.where(open, whole, label)
        self._types.add(parts.get("type"), rows)
        found = {
            "label": label,
            "confidence": confidence,
            "probability": probability,
            "flaw": flaws,
        }
        for name, column in (found | self._details(table, parts, rows)).items():
            self._columns[name].add(np.asarray(column))
        self._rows += rows

    def build(self) -> Answers:
        def column(name: str) -> Any:
            return self._columns[name].build()

        shares = None
        if self._detail.shares:
            shares = Shares(column("row"), column("option"), column("share"), column("given"))
        return Answers(
            type=self._types.build(),
            label=Category.compact(column("label"), self._labels.names),
            confidence=column("confidence"),
            probability=column("probability"),
            flaw=column("flaw"),
            legends=self._legends,
            offered=self._offered.names,
            inferred=self._inferred,
            margin=column("margin") if self._detail.margin else None,
            mean=column("mean") if shares and self._ordered else None,
            shares=shares,
        )

    def _parts(self, batch: Batch, excused: Flags) -> tuple[dict[str, Column], Table | None]:
        """Each row's parts all come from one place: the first that has any."""
        places = [found for place in self._places if (found := self._found(batch, place))]
        mapped = {
            part: held[0]
            for part, paths in self._mapped.items()
            if (held := [keys for keys in paths if self._found(batch, {part: keys})])
        }
        if len(places) > 1:
            parts = _merged(
                [
                    {part: _fetch(batch, part, keys) for part, keys in place.items()}
                    for place in places
                ]
            )
            spread = tabulate(parts.pop("probabilities")) if "probabilities" in parts else None
            paths = mapped
        else:
            parts, spread, paths = {}, None, (places[0] if places else {}) | mapped
        for part, keys in paths.items():
            if part == "probabilities":
                spread = read_distributions(batch, keys)
            else:
                parts[part] = batch.first(self._mapped.get(part, [keys])) or []
        return parts, Table(spread, self._detail.scale, excused) if spread else None

    def _found(self, batch: Batch, place: dict[str, Keys]) -> dict[str, Keys]:
        found = {part: keys for part, keys in place.items() if _holds(batch, part, keys)}
        for part, keys in found.items():
            self._saw(part, keys)
        return found

    def _gateway_confidence(self, batch: Batch) -> Column | None:
        for keys in self._gateway:
            self._found(batch, {"confidence": keys})
        values = batch.first(self._gateway)
        return values and by_question(values, self._question.name)

    def _select(
        self, table: Table, label: Ints, confidence: Ints, flaws: Ints, excused: Flags
    ) -> tuple[Ints, Ints]:
        """Each row's label, which is the likeliest if it recorded none, and its probability."""
        spelt = self._naming.spelt(table.names)
        if not self._listed_keys.issuperset(table.names):
            self._listed_keys.update(listed := table.listed())
            self._offered.encode(self._naming.spelt(listed) or None, len(listed))
        key = self._key_of(label, table.names)
        if (unanswered := (label == MISSING) & table.given).any():
            likeliest = table.likeliest(self._naming.ranks(table.names) if self._ordered else None)
            key = np.where(unanswered, likeliest, key)
            chosen = np.unique(likeliest[unanswered & (likeliest != MISSING)]).tolist()
            codes = np.full(len(spelt) + 1, MISSING, np.int32)
            codes[chosen] = self._labels.encode(
                [spelt[index] for index in chosen] or None, len(chosen)
            )
            label, self._inferred = (
                np.where(unanswered, codes[key], label),
                self._inferred or bool(chosen),
            )
        selected, top = table.probability(key), table.top
        if not (self._ordered and self._detail.shares and self._naming.numbered):
            trailing = (top - selected > _TRAILING) & (confidence - selected > _OVERCLAIMED)
            flaws[trailing & (not self._detail.rounded)] = Flaw.contradictory
            flaws[table.given & (selected == MISSING)] = Flaw.unlisted
        flaws[table.overfull] = Flaw.overfull
        flaws[table.empty] = Flaw.empty
        # Where a person replaced the answer, the likeliest option is the one that Jev gave.
        return label, np.where(excused, top, selected)

    def _key_of(self, label: Ints, keys: list[str]) -> Ints:
        """The index of each label's key. Batch after batch mostly lists the same keys."""
        if (listing := (keys, len(self._legends))) != self._listing:
            self._listing, self._keys = listing, {MISSING: MISSING}
        codes = (np.flatnonzero(np.bincount(label + 1)) - 1).tolist()
        if new := [code for code in codes if code not in self._keys]:
            find = self._naming.finder(keys, self._naming.spelt(keys))
            self._keys |= {code: find(self._labels.names[code]) for code in new}
        key = np.empty(len(self._labels.names) + 1, np.int32)
        key[codes] = [self._keys[code] for code in codes]
        return key[label]

    def _rounded(self, means: Column | None, table: Table | None, rows: int) -> Ints:
        """The level nearest to each mean. A half goes up."""
        mean = numbers(means) if means else np.full(rows, np.nan)
        if table:
            mean = np.where(np.isnan(mean), table.mean(self._naming.ranks(table.names)), mean)
        nearest = [
            f"{INDEX}{floor(value + 0.5 + 1e-9)}" if isfinite(value) else None
            for value in mean.tolist()
        ]
        return self._labels.encode(nearest, rows)

    def _details(self, table: Table | None, parts: dict[str, Column], rows: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self._detail.margin:
            found["margin"] = table.margin if table else np.full(rows, MISSING)
        if self._detail.shares:
            found["given"] = table.top > 0 if table else np.zeros(rows, bool)
            found["mean"] = numbers(parts.get("score") or [None] * rows) if self._ordered else []
            if table:
                row, found["option"], found["share"] = table.entries(self._offered_codes)
                found["row"] = row + self._rows
        return found

    def _offered_codes(self, keys: list[str]) -> Ints:
        known = {name: code for code, name in enumerate(self._offered.names)}
        return np.array([known.get(name, MISSING) for name in self._naming.spelt(keys)], np.int32)

    def _note_legends(self, values: Column | None) -> None:
        if not values:
            return
        values = list(filter(None, values))
        alike = values[:1] if values and values.count(values[0]) == len(values) else values
        for legend in map(_legend, unpacked(alike)):
            if legend and legend not in self._legends and len(self._legends) < 10:
                self._legends.append(legend)


def by_question(values: Column, name: str | None) -> Column:
    """Where a value is an object keyed by question, take this question's."""
    if dict not in set(map(type, values)):
        return values
    inner = members([value if type(value) is dict else None for value in values], name or LONE)
    pairs = zip(values, inner or [], strict=True)
    return [picked if type(value) is dict else value for value, picked in pairs]


def _holds(batch: Batch, part: str, keys: Keys) -> bool:
    return batch.has_distribution(keys) if part == "probabilities" else bool(batch.column(keys))


def _fetch(batch: Batch, part: str, keys: Keys) -> Column:
    return (batch.distribution(keys) if part == "probabilities" else batch.column(keys)) or []


def _merged(places: list[dict[str, Column]]) -> dict[str, Column]:
    parts = dict(places[0])
    for place in places[1:]:
        taken = coalesce(parts.values()) or []
        for part, values in place.items():
            pairs = zip(values, taken, strict=True)
            free = [value if other is None else None for value, other in pairs]
            parts[part] = coalesce([parts.get(part), free]) or free
    return parts


def _filled(values: Ints, otherwise: Ints) -> Ints:
    return np.where(values == MISSING, otherwise, values)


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
