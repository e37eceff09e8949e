"""How a distribution's keys name the options: by their text, or by their position."""

from collections.abc import Callable
from functools import cached_property

from jev_calibration.contract.question import Question
from jev_calibration.runs.options import INDEX, UNKNOWN, Options, shown
from jev_calibration.text import fold


class Naming:
    def __init__(self, question: Question, legends: list[list[str]]) -> None:
        """The caller adds to `legends` as rows record them."""
        self._question, self._legends = question, legends
        self._ordered = question.type == "score"

    @property
    def _levels(self) -> list[list[str]]:
        """Each known list of the levels' texts, folded."""
        question = self._question
        known = (question.names, question.described, *self._legends[:1])
        return [list(map(fold, levels)) for levels in known if levels]

    @property
    def numbered(self) -> bool:
        return any(level.isdecimal() for levels in self._levels for level in levels)

    def spelt(self, keys: list[str]) -> list[str]:
        """A distribution's keys as labels. A key that is a number is a position among options."""
        if self._ordered:
            return [INDEX + key if key.isdecimal() else key for key in keys]
        return list(map(self._positions.get, keys, keys))

    @cached_property
    def _positions(self) -> dict[str, str]:
        options = self._question.options or []
        if any(map(str.isdecimal, options)):
            return {}
        return {str(position): option for position, option in enumerate(options)}

    def finder(self, keys: list[str], spelt: list[str]) -> Callable[[str], int]:
        """From a recorded label to the index of its key."""
        if not self._ordered:
            find = Options.of(spelt).find
            return lambda label: find(self.spelt([label])[0])
        positions = {rank: index for index, rank in enumerate(self.ranks(keys))}
        by_text = Options.of(keys).find

        def find_level(label: str) -> int:
            text = fold(shown(label))
            named = (
                levels.index(text)
                for levels in self._levels
                if text in levels and label == shown(label)
            )
            position = next(named, _position(text))
            return (
                positions.get(position, UNKNOWN)
                if position is not None and (self._levels or keys[0].isdecimal())
                else by_text(text)
            )

        return find_level

    def ranks(self, keys: list[str]) -> list[int]:
        """The position of each key among the levels. Unknown ones come last, as listed."""
        known = {level: rank for levels in self._levels for rank, level in enumerate(levels)}
        return [
            known.get(fold(key), 1000 + index) if (rank := _position(key)) is None else rank
            for index, key in enumerate(keys)
        ]


def _position(text: str) -> int | None:
    whole = text.removesuffix(".0")
    return int(whole) if whole.isdecimal() and len(whole) < 4 else None
