"""Gold as people record it: one label, several that are all right, or shares of votes."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

from jev_calibration.contract.labels import loosely
from jev_calibration.contract.question import Question
from jev_calibration.runs.answers import by_question
from jev_calibration.runs.options import NO_YES, level_text, shown
from jev_calibration.sources.batch import Batch, Column, Keys, RowError, unpacked
from jev_calibration.sources.columns import label_text
from jev_calibration.sources.table import Table

GOLD = ("expected", "acceptable")
"""The fields that hold gold labels."""

_AND = "\x1f"
"""Joins the labels of one case, so that a list is a value like any other."""

_PACKED = re.compile(r"""\{\s*["'].*\}|\[\s*(["'\d].*)?\]""", re.DOTALL)
_SEPARATORS = re.compile(r"\s*[|;,]\s*")

# Case matters here, since `none` is a common name for an option.
_ABSENT = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "\\N"}


class GoldSpeller:
    def __init__(self, question: Question, known: Callable[[], Collection[str]]) -> None:
        """`known` gives the options that have been seen so far."""
        self._name, self._known = question.name, known
        self._label = level_text if question.type == "score" else label_text

    def own_column(self, batch: Batch, paths: Iterable[Keys]) -> Keys | None:
        """A table may keep each question's gold in a column such as `expected.intent`."""
        if self._name is None or not isinstance(batch, Table):
            return None
        inner = ((*keys, self._name) for keys in paths)
        return next((keys for keys in inner if batch.header.place(keys) is not None), None)

    def own(self, values: Column) -> Column:
        """Where gold is keyed by question, this question's."""
        with suppress(TypeError):
            texts = (value for value in set(values) if type(value) is str)
            if not any(text[:1] == "{" and _PACKED.fullmatch(text) for text in texts):
                return values
        values = unpacked(values) if any(map(_is_packed_object, values)) else values
        first = next((value for value in values if value and type(value) is dict), None)
        return values if first and self._are_votes(first) else by_question(values, self._name)

    def __call__(self, value: object) -> str | None:
        if type(value) is str and _PACKED.fullmatch(value) and value not in self._known():
            with suppress(RowError):
                [value] = unpacked([value])
        if isinstance(value, dict) and all(map(_is_number, value.values())):
            most = max(value.values(), default=0)
            value = [label for label, votes in value.items() if votes == most > 0]
        if not isinstance(value, list):
            return self._label(value)
        return _AND.join(filter(None, map(self._label, value))) or None

    def _are_votes(self, gold: dict[str, object]) -> bool:
        shares = [share for share in gold.values() if _is_number(share)]
        if self._name in gold or len(shares) < len(gold):
            return False
        known = {*map(loosely, map(shown, self._known())), *NO_YES}
        fractional = any(0 < share < 1 for share in shares)  # type: ignore[operator]
        return fractional or any(loosely(str(label)) in known for label in gold)


def labels_of(names: Sequence[str], options: Collection[str]) -> list[list[str]]:
    """The labels that each value of a gold column stands for.

    `NA` is no label, and `a|b` is two, unless that very text is one of the `options`.
    """
    known = {loosely(shown(option)) for option in options}
    single = known | {loosely(name) for name in names if not _SEPARATORS.search(name)}

    def split(name: str) -> list[str]:
        if _AND in name or loosely(name) in known:
            return name.split(_AND)
        parts = _SEPARATORS.split(name)
        return (
            [] if name in _ABSENT else parts if single.issuperset(map(loosely, parts)) else [name]
        )

    return list(map(split, names))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_packed_object(value: object) -> bool:
    return type(value) is str and value[:1] == "{"
