"""Some rows of a source, as a profile of what each path in them holds."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import sqrt

import numpy as np

from jev_calibration import limits
from jev_calibration.arrays import ONE, Floats, Ints
from jev_calibration.cli.init.names import NO, YES, Name, canonical
from jev_calibration.errors import CalibrationError, listing, quoted
from jev_calibration.runs.gold import SEPARATORS
from jev_calibration.sources.batch import STAR, Column, RowError, members, starred, unpacked
from jev_calibration.sources.columns import Category, Scale, numbers
from jev_calibration.sources.distributions import Distributions, tabulate
from jev_calibration.text import as_text, fold, is_absent

MOSTLY = 0.9
FEW_VALUES = 20

# Some scripts have no spaces, and take about two characters for a word.
_WORD = re.compile("[^ \u0e00-\U0010ffff]+|[^ ]{1,2}")
_SIGNIFICANT = 2.5
_MOST_PATHS, _MOST_KEYS, _MOST_POSITIONS, _DEEPEST = 2000, 200, 5, 16


class Profile:
    """One path's value in each row, seen as labels, numbers or a distribution."""

    def __init__(self, name: str, values: Column) -> None:
        self.name, self.values, self.cells = Name(name), values, values
        with suppress(RowError):
            self.cells = unpacked(values)
        self.kinds = set(map(type, self.cells))
        self.scalar = self.kinds.isdisjoint((dict, list))
        scalars = values if self.scalar else [None] * len(values)
        self.texts = list(map(as_text, scalars))
        self.counts = Counter(filter(None, self.texts))
        absent = {None, *filter(is_absent, self.counts)} - {"none"}
        held = (text not in absent for text in self.texts) if self.scalar else map(bool, self.cells)
        self.present = np.fromiter(held, bool)
        self.filled = int(self.present.sum())

        self.numbers = numbers(scalars)
        self.numeric = len(known(self.numbers)) > MOSTLY * self.filled
        self.fractional = self.numeric and bool((known(self.numbers) % 1).any())
        self.shares = None if self.scalar else _shares(self.cells)
        """Each row's number for each option, if the reader can take the field for that."""
        self.options = self.shares.names if self.shares else []
        """In the order that rows list them, or sorted if rows differ in that."""
        if self.shares and self.shares.option.shape[1] > 1:
            self.options = sorted(self.options, key=lambda option: (len(option), option))

    @cached_property
    def prose(self) -> bool:
        """Whether it holds sentences. They are a case's state, and must not reach a contract."""
        words = [] if self.numeric else [len(_WORD.findall(text[:100])) for text in self.counts]
        if len(words) > self.filled / 2 and abs(self.name.weight("gold")) < 2:
            return bool(np.median(words) > 2)
        return len(words) > FEW_VALUES and bool(np.median(words) > 4)

    @cached_property
    def scale(self) -> Scale | None:
        """What turns these numbers into probabilities, if they could be scores."""
        if self.shares:
            sums = self.shares.total[self.present]
            near = (own for own in (1, 100) if mean(abs(sums / own - 0.9) <= 0.15) >= 0.75)
            negative = (self.shares.value < 0).any(axis=0).sum() > self.filled / 2
            return "log" if negative or self.name.of_logits else next(near, "sum")
        if not self.numeric:
            return None
        if (values := known(self.numbers)).max() <= 1e-6 and values.min() < 0:
            return "log" if self.name.of_score else None
        # A few strays, such as a total, are for the reader to name. They do not change the scale.
        if ((values >= 0) & (values <= 1.001)).mean() >= (0.75 if self.fractional else 0.98):
            return 1
        percent = values.min() >= 0 and 20 < values.max() <= 100 and (values > 1).mean() > 0.1
        return 100 if percent else None

    @cached_property
    def distribution(self) -> Distributions | None:
        """Its shares as probabilities, unless they are a list of labels that are numbers."""
        if not self.shares or (self.scale == "sum" and self.counted and dict not in self.kinds):
            return None
        return self.shares.scaled(self.scale or 1, excused=self.shares.given)

    @property
    def counted(self) -> bool:
        """Whether its shares are whole numbers, and do not add up to 1 or 100."""
        return bool(self.shares and self.scale == "sum" and not any(known(self.shares.value) % 1))

    @cached_property
    def chances(self) -> Floats:
        """Each row's score from 0 to 1. For a distribution, that of its likeliest option."""
        if self.distribution:
            return np.where(self.distribution.top > 0, self.distribution.top / ONE, np.nan)
        if self.scale == "log":
            return np.exp(self.numbers)
        return self.numbers / (100 if self.scale == 100 else 1)

    @cached_property
    def label_sets(self) -> list[tuple[str, ...]]:
        """Each row's labels: its one value, its list, or the option with the largest share."""
        if table := self.distribution:
            likeliest = Category(table.likeliest(), table.names)
            return [_listed(likeliest.name(row)) for row in range(len(self.values))]
        sets = {text: _labels_in(text) for text in self.counts}
        return (
            [sets[own] if own else () for own in self.texts]
            if sets
            else [*map(_listed, self.cells)]
        )

    @cached_property
    def labels(self) -> list[str | None]:
        return [labels[0] if labels else None for labels in self.label_sets]

    @cached_property
    def label_counts(self) -> Counter[str]:
        return Counter(filter(None, self.labels))

    @cached_property
    def codes(self) -> Ints:
        """A number for each row's first label, its second and so on, or 0 where it has none."""
        depth = min(max(map(len, self.label_sets), default=1), FEW_VALUES) or 1
        padded = {own: [*map(hash, own), *[0] * depth][:depth] for own in set(self.label_sets)}
        return np.array([padded[own] for own in self.label_sets], np.int64).reshape(-1, depth).T

    @property
    def categorical(self) -> bool:
        plain = not self.prose and (self.binary or not self.fractional)
        return plain and 0 < len(self.label_counts) <= 4 * limits.OPTIONS

    @cached_property
    def binary(self) -> bool:
        """Whether it is yes or no, but for a few strays."""
        return self.share_in({NO, YES}) >= MOSTLY

    @cached_property
    def coded(self) -> bool:
        """Whether it holds numbers or flags, which many fields share by accident."""
        return all(map(str.isdecimal, self.label_counts)) or self.binary

    def commonest(self, count: int) -> list[str]:
        return [label for label, _ in self.label_counts.most_common(count)]

    def share_in(self, labels: Iterable[str]) -> float:
        counts = self.label_counts
        return sum(counts[label] for label in counts.keys() & labels) / max(counts.total(), 1)

    def flags(self, label: str = YES) -> Floats:
        """Return 1 where a row has this label, 0 where it has others, and else NaN."""
        has = (self.codes == hash(label)).any(axis=0)
        return has.astype(float) if list in self.kinds else np.where(self.codes[0], has, np.nan)

    def matches(self, answers: "Profile") -> Floats:
        """Return 1 where the answer is among the row's labels, 0 where not, and else NaN."""
        both = (self.codes[0] != 0) & (answers.codes[0] != 0)
        return np.where(both, (self.codes == answers.codes[0]).any(axis=0), np.nan)

    def fit(self, answers: "Profile") -> float:
        """Return how far the answers agree beyond luck, as Cohen's kappa less its noise."""
        matches, theirs = known(self.matches(answers)), answers.label_counts
        luck = sum(theirs[label] * count for label, count in self.label_counts.items())
        luck_share = luck / max(theirs.total() * self.label_counts.total(), 1)
        if not len(matches) or luck_share == 1 or len(theirs) < 2:
            return 0.0
        noise = _SIGNIFICANT * sqrt(luck_share * (1 - luck_share) / len(matches))
        return max(float(matches.mean()) - luck_share - noise, 0) / (1 - luck_share)

    def renamed(self, names: Mapping[str, str]) -> "Profile":
        return (
            Profile(self.name, [names.get(own or "", own) for own in self.labels])
            if names
            else self
        )

    def spelling(self, label: str) -> str:
        return next((text for text in self.counts if canonical(text) == label), label)

    def member(self, key: str) -> "Profile":
        return Profile(f"{self.name}.{key}", members(self.cells, key) or [])

    def inner_keys(self) -> list[str]:
        """Return the keys, names or first few positions that lead into its objects and lists."""
        keys = [key for cell in self.cells if type(cell) is dict for key in cell]
        lists = [cell for cell in self.cells if type(cell) is list]
        names = [as_text(own.get("name")) for cell in lists for own in cell if type(own) is dict]
        longest = min(max(map(len, lists), default=0), _MOST_POSITIONS if names else 2)
        keys += names if 0 < len({*names}) <= FEW_VALUES and all(names) else range(longest)
        return list(map(str, dict.fromkeys(keys))) if len({*keys}) <= _MOST_KEYS else []


class Survey:
    def __init__(self, fields: Iterable[Profile], rows: int) -> None:
        self.fields = {
            str(own.name): own for own in fields if own.values.count(None) < len(own.values)
        }
        self.rows = rows

    @classmethod
    def of(cls, columns: Mapping[str, Column], rows: int) -> "Survey":
        """Survey these columns and every path inside them, the shallowest first."""
        found = [Profile(name, values) for name, values in columns.items()]
        for field in found:
            if len(found) < len(columns) + _MOST_PATHS and field.name.count(".") < _DEEPEST:
                keys = (key for key in field.inner_keys() if f"{field.name}.{key}" not in columns)
                found += map(field.member, keys)
        return cls(found, rows)

    def __iter__(self) -> Iterator[Profile]:
        return iter(self.fields.values())

    def only(self, rows: Sequence[int]) -> "Survey":
        """Return these rows, in this order. Row -1 has no fields."""
        padded = {field.name: [*field.values, None] for field in self}
        fields = (Profile(name, [own[row] for row in rows]) for name, own in padded.items())
        return Survey(fields, len(rows))

    def without(self, *paths: str) -> "Survey":
        return Survey((field for field in self if not field.name.within(*paths)), self.rows)

    def get(self, path: str | None) -> Profile | None:
        """Return the field at a path, even in another case or past where the survey ends."""
        if not path or path in self.fields:
            return self.fields.get(path or "")
        if STAR in path and (columns := starred(path, self.fields)):
            shares = zip(
                *(self.fields[own].numbers.tolist() for own in columns.values()), strict=True
            )
            rows = (dict(zip(columns, own, strict=True)) for own in shares)
            return Profile(path, [None if np.isnan([*own.values()]).all() else own for own in rows])
        start, _, key = path.rpartition(".")
        alike = [field for field in self if fold(field.name) == fold(path)]
        if not alike and (parent := self.get(start)) and not parent.scalar:
            alike = [own for own in [parent.member(key)] if own.filled]
        return next(iter(alike), None)

    def require(self, path: str) -> Profile:
        if found := self.get(path) or self.get(f"{path}.{STAR}"):
            return found
        raise CalibrationError(f"no row has {quoted(path)}. The fields are: {self.listing}.")

    def named(self, *groups: str) -> list[Profile]:
        """Return the fields whose last key has a word of these groups."""
        return [field for field in self if field.name.key.suggests(*groups)]

    @property
    def listing(self) -> str:
        """The paths that hold values, rather than lead to other paths."""
        shares = tuple(f"{field.name}." for field in self if field.shares and field.scale != "sum")
        leaves = (field.name for field in self if field.shares or dict not in field.kinds)
        return listing((name for name in leaves if not name.startswith(("$", *shares))), 100)


def known(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def mean(values: Floats) -> float:
    """Return the mean of the values that are there, or 0."""
    return float(there.mean()) if len(there := known(values)) else 0.0


def trend(scores: Floats, flags: Floats) -> float:
    """Return the correlation of scores and flags less its noise, which is 0 if there is none."""
    both = np.isfinite(scores) & np.isfinite(flags)
    if not both.any() or np.ptp(scores[both]) < 1e-9 or not np.ptp(flags[both]):
        return 0.0
    correlation = np.corrcoef(scores[both], flags[both])[0, 1]
    return float(np.sign(correlation) * max(abs(correlation) - _SIGNIFICANT / sqrt(both.sum()), 0))


def _shares(cells: Column) -> Distributions | None:
    first = next(filter(None, cells), None)
    numerals = type(first) is list and all(type(own) is str and "." not in own for own in first)
    with suppress(RowError):
        if not numerals and len((table := tabulate(cells)).value) > 1:
            usable = (abs(table.value) < 1e9).any(axis=0) & ~(table.value > 1e9).any(axis=0)
            return table if usable.sum() > MOSTLY * sum(map(bool, cells)) else None
    return None


def _labels_in(text: str) -> tuple[str, ...]:
    parts = [text, *(SEPARATORS.split(text) if len(text) < 200 else ())]
    return () if is_absent(text) and text != "none" else tuple(dict.fromkeys(map(canonical, parts)))


def _listed(cell: object) -> tuple[str, ...]:
    listed = cell if isinstance(cell, list) else [cell]
    texts = (as_text(member) for member in listed if not isinstance(member, dict | list))
    return tuple(canonical(text) for text in texts if text)
