"""What a score is the chance of, and what counts as a right answer.

Every primitive comes down to the same columns: the answer, the gold labels, and the chance of an
event. Nothing after this needs to know the primitive.
"""

from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.arrays import HALF, MISSING, ONE, Flags, Ints

OutcomeKind = Literal["right", "yes", "action"]

NO_AND_YES = ("no", "yes")


class Shares(Struct, frozen=True):
    """The rows' distributions, with one entry for each probability that is not zero."""

    row: Ints
    option: Ints
    billionths: Ints
    given: Flags
    """Which rows have a distribution."""

    def chance(self, included: Flags) -> Ints:
        """Each row's sum of these entries, or MISSING. Rounded ones may add up to over 1."""
        sums = np.bincount(self.row, self.billionths * included, len(self.given))
        return np.where(self.given, sums.clip(max=ONE), MISSING).astype(np.int32)


class Selection(Struct, frozen=True):
    """A run's answers and gold as indexes into `labels`, or MISSING."""

    labels: Sequence[str]
    answer: Ints
    probability: Ints
    gold: Ints
    """A column for each row, with the labels that are right there."""
    shares: Shares | None = None


class Wording(Struct, frozen=True):
    rate: str
    """What a bin's observed rate is called."""
    both: str
    """The two outcomes."""


class Outcome(Struct, frozen=True, kw_only=True):
    """The answer selects an option, and the score is the chance that this is right."""

    kind: ClassVar[OutcomeKind] = "right"
    wording: ClassVar = Wording("accuracy", "right and wrong answers")
    ordered: bool = False
    """Whether the options are levels, which keep their meaning by position."""
    within: int = 0
    rounded: bool = False

    @property
    def needs_shares(self) -> bool:
        return bool(self.within)

    @property
    def description(self) -> str:
        parts = ["the answer is the rounded mean"] * self.rounded
        if self.within:
            parts.append(f"right within {self.within} level{'s' * (self.within > 1)}")
        return ", ".join(parts)

    def project(self, selection: Selection, find: Callable[[str], int]) -> Selection:
        """From what Jev selected to what is judged. `find` gives the index of a label."""
        shares, answer = selection.shares, selection.answer
        if shares is None or not self.needs_shares:
            return selection
        chance = shares.chance(abs(shares.option - answer[shares.row]) <= self.within)
        return replace(selection, probability=chance)

    def is_foregone(self, options: int, find: Callable[[str], int]) -> bool:
        """Whether every case has the same outcome, whatever its answer and its gold label."""
        return 0 < options - 1 <= self.within

    def nearest(self, answer: Ints, gold: Ints) -> Ints:
        """Of each row's right labels, the one that the answer is closest to."""
        if len(gold) == 1:
            return np.asarray(gold[0])
        apart = abs(gold - answer) if self.ordered else gold != answer
        return np.take_along_axis(gold, apart.argmin(axis=0)[None], 0)[0]  # type: ignore[no-any-return]

    def happened(self, answer: Ints, gold: Ints) -> Flags:
        return abs(answer - gold) <= self.within if self.within else np.equal(answer, gold)

    def asserted(self, answer: Ints) -> Flags:
        return np.broadcast_to(True, len(answer))


class YesOrNo(Outcome, frozen=True, kw_only=True):
    """The score is the chance that the gold label is yes. Answers are 0 for no and 1 for yes."""

    kind: ClassVar[OutcomeKind] = "yes"
    wording: ClassVar = Wording("the share of yes", "yes and no cases")
    any_of: tuple[str, ...] = ()
    at_least: str | None = None
    summed: bool = False
    """Whether the chance of yes is the sum of some options' probabilities."""

    @property
    def needs_shares(self) -> bool:
        return self.summed

    @property
    def description(self) -> str:
        if self.at_least:
            return f"yes is {self.at_least} or above"
        return f"yes is {' or '.join(self.any_of)}" if self.any_of else ""

    def project(self, selection: Selection, find: Callable[[str], int]) -> Selection:
        chance, gold = selection.probability, selection.gold
        if self.at_least or self.any_of:
            yes = self._yes(len(selection.labels), find)
            gold = np.append(yes, [MISSING]).astype(np.int32)[gold]
            if self.summed and (shares := selection.shares):
                chance = shares.chance(yes[shares.option])
        answer = np.where(chance == MISSING, MISSING, chance >= HALF).astype(np.int32)
        return Selection(NO_AND_YES, answer, chance, gold)

    def is_foregone(self, options: int, find: Callable[[str], int]) -> bool:
        return self.summed and options > 1 and bool(self._yes(options, find).all())

    def _yes(self, options: int, find: Callable[[str], int]) -> Flags:
        chosen = range(find(self.at_least), options) if self.at_least else map(find, self.any_of)
        return np.isin(range(options), list(chosen))

    def happened(self, answer: Ints, gold: Ints) -> Flags:
        return np.equal(gold, 1)

    def asserted(self, answer: Ints) -> Flags:
        return np.equal(answer, 1)


class Action(Outcome, frozen=True, kw_only=True):
    """The answer is what the application did. It has no score."""

    kind: ClassVar[OutcomeKind] = "action"
