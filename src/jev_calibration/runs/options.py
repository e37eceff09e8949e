"""Matches recorded answers and gold labels to a question's options."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.contract.labels import loosely, nearly
from jev_calibration.contract.outcome import NO_AND_YES
from jev_calibration.sources.columns import label_text

UNKNOWN = -2

# Marks on a Score's level, which matter where a level's text is itself a number.
_NUMBER = "\0"
INDEX = "\1"
"""The level came from a distribution's keys, so it is certainly an index."""

_NOT_AVAILABLE = {"na", "n/a", "#n/a", "nan", "null", "none"}

NO_YES = dict.fromkeys(("false", "no", "n", "0"), 0) | dict.fromkeys(("true", "yes", "y", "1"), 1)


def level_text(value: object) -> str | None:
    number = isinstance(value, int | float) and not isinstance(value, bool) and value == value
    return f"{_NUMBER}{label_text(value)}" if number else label_text(value)


def shown(label: str) -> str:
    return label.lstrip(_NUMBER + INDEX)


class Options(Struct, frozen=True):
    """A question's options, and the spellings that name each."""

    labels: Sequence[str]
    exact: dict[str, int]
    folded: dict[str, int]
    ordered: bool = False
    """Whether they are levels whose order is known."""
    numbered: bool = False
    """Whether they are levels that are named by numbers."""
    assumptions: Sequence[str] = ()

    @classmethod
    def of(cls, labels: Sequence[str], aliases: dict[str, int] | None = None) -> "Options":
        alike = defaultdict(list)
        for place, label in enumerate(labels):
            alike[loosely(label)].append(place)
        folded = {key: places[0] for key, places in alike.items() if len(places) == 1}
        exact = {label: place for place, label in enumerate(labels)}
        return cls(labels, exact, (aliases or {}) | folded)

    def find(self, label: str) -> int:
        return self.exact.get(label, self.folded.get(loosely(label), UNKNOWN))


YES_OR_NO = Options.of(NO_AND_YES, NO_YES)


class Ambiguous(Exception):
    """The labels can be read in two ways. The caller knows the file."""


def choice_options(
    listed: list[str] | None, offered: Collection[str], answers: Sequence[str], gold: Sequence[str]
) -> Options:
    """`offered` is what a distribution lists, which may be only the likeliest options."""
    if listed:
        return _with_positions(Options.of(listed), [*answers, *gold])
    spoken = {loosely(label) for label in answers}
    if not spoken <= set(map(loosely, gold)) and {*spoken, *map(loosely, gold)} <= NO_YES.keys():
        return YES_OR_NO
    known = {loosely(label) for label in offered}
    if len(known) > 1 and spoken <= known:
        # Gold that nearly names an option, or says that there is none, is a slip and stays unknown.
        gold = [label for label in gold if not _is_slip(loosely(label), known)]
    return Options.of(_seen_options([*answers, *offered], gold))


def _with_positions(options: Options, seen: Sequence[str]) -> Options:
    """Numbers in place of labels are positions, once a 0 or the last one shows where they start."""
    numbers = {int(text) for text in map(loosely, seen) if text.isdecimal() and len(text) < 4}
    count = len(options.labels)
    if any(label.isdecimal() for label in options.labels) or (0 in numbers) == (count in numbers):
        return options
    first = int(count in numbers)
    positions = {str(place + first): place for place in range(count)}
    assumption = f"a label that is a number is a position in `criteria`, counted from {first}"
    return replace(options, folded=positions | options.folded, assumptions=[assumption])


def _is_slip(label: str, known: Collection[str]) -> bool:
    return label not in known and (label in _NOT_AVAILABLE or nearly(label, known))


def score_options(
    legend: list[str] | None,
    offered: Collection[str],
    answers: Sequence[str],
    gold: Sequence[str],
    names: list[str] | None = None,
) -> Options:
    """`names` are shorter than the levels of `legend`, and are shown in their place."""
    offered = list(map(shown, offered))
    labels = {label: loosely(shown(label)) for label in (*answers, *gold)}
    if legend:
        options = _levels(
            legend, {label: text for label, text in labels.items() if text.isdecimal()}
        )
        if names and len(names) == len(legend):
            short = Options.of(names)
            exact, folded = options.exact | short.exact, options.folded | short.folded
            options = Options(names, exact, folded)
        return replace(options, ordered=True, numbered=any(map(str.isdecimal, legend)))
    numbered = [text.isdecimal() for text in labels.values()]
    if not all(numbered):
        if any(numbered):
            raise Ambiguous(
                "levels are given both as numbers and as text. List the levels, lowest first, "
                "as `criteria` under `question`."
            )
        return Options.of(_seen_options([*answers, *offered], gold))
    indexes = offered if offered and all(map(str.isdecimal, offered)) else set(labels.values())
    levels = sorted(indexes, key=lambda index: (len(index), index))
    if levels and len(levels[-1]) < 3:
        # A level that no row has still lies between its neighbours.
        levels = list(map(str, range(int(levels[0]), int(levels[-1]) + 1)))
    return replace(Options.of(levels, _indexes(levels)), ordered=True)


def _levels(legend: list[str], numbers: dict[str, str]) -> Options:
    """Where levels are named 1 to 5, a 3 is read as whatever fits all of the run's numbers."""
    indexes = [str(place) for place in range(len(legend))]
    options = Options.of(legend, _indexes(indexes))
    written = {label: text for label, text in numbers.items() if not label.startswith(INDEX)}
    by_name = {label: Options.of(legend).find(text) for label, text in written.items()}
    by_index = {label: _indexes(indexes).get(text, UNKNOWN) for label, text in written.items()}
    named, indexed = (UNKNOWN not in reading.values() for reading in (by_name, by_index))
    typed_as_numbers = any(label.startswith(_NUMBER) for label in written)
    if named and indexed and by_name != by_index and typed_as_numbers:
        raise Ambiguous(
            "a number here could be a level's name or its index from 0. Write the levels' names "
            'as text, such as "3".'
        )
    reading = by_name if named else by_index if indexed else {}
    return Options(legend, options.exact | reading, options.folded)


def _indexes(indexes: Sequence[str]) -> dict[str, int]:
    return {
        mark + index: place for place, index in enumerate(indexes) for mark in ("", _NUMBER, INDEX)
    }


def _seen_options(answers: Sequence[str], gold: Sequence[str]) -> list[str]:
    """Spellings are one option, unless answers and gold both tell them apart."""
    answered = set(answers)
    both = answered & set(gold)
    spellings = defaultdict(list)
    for label in sorted({*answers, *gold}, key=lambda label: (label in answered, label)):
        spellings[loosely(label)].append(label)
    options = []
    for alike in spellings.values():
        distinct = [label for label in alike if label in both]
        options += distinct or alike[-1:]
    return sorted(options)
