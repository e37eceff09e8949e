"""What a score is the chance of, and what counts as a right answer.

Every primitive comes down to the same three columns: whether the event happened, whether the
answer said that it would, and the score. Nothing after this needs to know the primitive.
"""

from typing import ClassVar, Literal

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import HALF, Flags, Ints

OutcomeKind = Literal["right", "yes"]


class Wording(Struct, frozen=True):
    rate: str
    """What a bin's observed rate is called."""
    both: str
    """The two outcomes."""


class Outcome(Struct, frozen=True):
    """The answer selects an option, and the score is the chance that this is right."""

    kind: ClassVar[OutcomeKind] = "right"
    wording: ClassVar = Wording("accuracy", "right and wrong answers")
    ordered: bool = False
    """Whether the options are levels, which keep their meaning by position."""

    def answer(self, selected: Ints, score: Ints) -> Ints:
        return selected

    def happened(self, answer: Ints, gold: Ints) -> Flags:
        return np.equal(answer, gold)

    def asserted(self, answer: Ints) -> Flags:
        return np.broadcast_to(True, len(answer))


class YesOrNo(Outcome, frozen=True):
    """The score is the chance that the gold label is yes. Answers are 0 for no and 1 for yes."""

    kind: ClassVar[OutcomeKind] = "yes"
    wording: ClassVar = Wording("the share of yes", "yes and no cases")

    def answer(self, selected: Ints, score: Ints) -> Ints:
        return np.where(score < 0, score, score >= HALF).astype(np.int32)

    def happened(self, answer: Ints, gold: Ints) -> Flags:
        return np.equal(gold, 1)

    def asserted(self, answer: Ints) -> Flags:
        return np.equal(answer, 1)
