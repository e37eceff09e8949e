"""Matches recorded answers and gold labels to a question's options."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from jev_calibration.contract.question import Question
from jev_calibration.runs.columns import label_text
from jev_calibration.text import fold

UNKNOWN = -2

# A Score's level that was written as a number keeps this mark, since 3 is an index even where
# "3" is another level's text.
_INDEX = "\0"

NO_YES = {
    "false": 0,
    "no": 0,
    "n": 0,
    "0": 0,
    "0.0": 0,
    "true": 1,
    "yes": 1,
    "y": 1,
    "1": 1,
    "1.0": 1,
}


def level_text(value: object) -> str | None:
    number = isinstance(value, int | float) and not isinstance(value, bool) and value == value
    return f"{_INDEX}{label_text(value)}" if number else label_text(value)


def _loosely(label: str) -> str:
    return fold(label).removesuffix(".")


def shown(label: str) -> str:
    return label.removeprefix(_INDEX)


class Options(Struct, frozen=True):
    """A question's options, and the spellings that name each."""

    labels: Sequence[str]
    exact: dict[str, int]
    folded: dict[str, int]

    @classmethod
    def of(cls, labels: Sequence[str], aliases: dict[str, int] | None = None) -> "Options":
        alike = defaultdict(list)
        for place, label in enumerate(labels):
            alike[_loosely(label)].append(place)
        folded = {key: places[0] for key, places in alike.items() if len(places) == 1}
        exact = {label: place for place, label in enumerate(labels)}
        return cls(labels, exact, (aliases or {}) | folded)

    def find(self, label: str) -> int:
        return self.exact.get(label, self.folded.get(_loosely(label), UNKNOWN))


def options_for(
    question: Question, legend: list[str] | None, answers: Sequence[str], gold: Sequence[str]
) -> Options | None:
    """None if a Score mixes indexes with texts and nothing says which text is which level."""
    if question.type == "noul":
        return Options.of(["no", "yes"], NO_YES)
    if question.type == "choice":
        return Options.of(question.options or _seen_options(answers, gold))
    if legend:
        return Options.of(legend, _indexes({str(place): place for place in range(len(legend))}))
    indexes = {shown(label).removesuffix(".0") for label in (*answers, *gold)}
    if all(label.isdecimal() for label in indexes):
        labels = sorted(indexes, key=lambda label: (len(label), label))
        return Options.of(labels, _indexes({label: place for place, label in enumerate(labels)}))
    if any(label.isdecimal() for label in indexes):
        return None
    return Options.of(_seen_options(answers, gold))


def _indexes(places: dict[str, int]) -> dict[str, int]:
    return {
        spelling: place
        for index, place in places.items()
        for spelling in (index, f"{index}.0", _INDEX + index)
    }


def _seen_options(answers: Sequence[str], gold: Sequence[str]) -> list[str]:
    """Spellings are one option, unless answers and gold both tell them apart."""
    answered = set(answers)
    both = answered & set(gold)
    spellings = defaultdict(list)
    for label in sorted({*answers, *gold}, key=lambda label: (label in answered, label)):
        spellings[_loosely(label)].append(label)
    options = []
    for alike in spellings.values():
        distinct = [label for label in alike if label in both]
        options += distinct or alike[-1:]
    return sorted(options)
