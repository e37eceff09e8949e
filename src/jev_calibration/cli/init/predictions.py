"""A model's answer with the scores that belong to it, and the objects that hold one whole."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from jev_calibration.cli.init.names import is_confidence
from jev_calibration.cli.init.profile import NO, YES, Labels, Profile, canonical, mean
from jev_calibration.cli.init.spreads import gathered
from jev_calibration.cli.init.survey import Survey
from jev_calibration.contract.scalars import Primitive
from jev_calibration.formats import TYPE_NAMES
from jev_calibration.sources.batch import STAR


class Prediction(Struct, kw_only=True):
    """An answer object, a label with its scores, a distribution, or a chance of yes."""

    name: str
    holder: str | None = None
    """The object that holds the answer as the API returns it."""
    primitive: Primitive | None = None
    answer: Profile | None = None
    distribution: Profile | None = None
    scores: list[Profile] = []
    chance: Profile | None = None
    """Of one of two outcomes."""

    @property
    def labels(self) -> Labels:
        if selected := self.answer or self.distribution:
            return selected.labels
        assert self.chance
        chances = self.chance.chances.tolist()
        return [YES if chance >= 0.5 else NO if chance < 0.5 else None for chance in chances]

    @property
    def options(self) -> set[str]:
        listed = self.distribution.options if self.distribution else ()
        return {*map(canonical, listed), *filter(None, self.labels)}

    @property
    def parts(self) -> list[Profile]:
        return [part for part in (self.answer, self.distribution, self.chance) if part]


def answer_objects(survey: Survey) -> Iterator[Prediction]:
    """The objects that look like Jev's answer as the API returns it."""
    parents = dict.fromkeys(name.rpartition(".")[0] for name in survey.fields if "." in name)
    for name in parents:
        part = {key: survey.fields.get(f"{name}.{key}") for key in survey.children(name)}.get
        stated = next(iter(kind.counts), "") if (kind := part("type")) else ""
        stated, spread = TYPE_NAMES.get(stated, stated), part("probabilities")
        spread = spread or gathered(survey, f"{name}.probabilities.{STAR}")
        found = Prediction(
            name=name, holder=name, distribution=spread if spread and spread.shares else None
        )
        scored = spread or part("confidence") or part("probability")
        if chance := part("noul") or (part("probability") if stated == "noul" else None):
            found.primitive, found.chance = "noul", chance
        elif scored and (stated == "score" or (part("score") and spread and not part("choice"))):
            found.primitive, found.answer = "score", part("level") or part("choice")
            found.answer = found.answer or (None if found.distribution else part("score"))
        elif (scored or stated == "choice") and part("choice"):
            found.primitive, found.answer = "choice", part("choice")
        found.scores = [score for key in ("confidence", "probability") if (score := part(key))]
        if found.primitive and found.parts:
            yield found


def likelier_side(score: Profile, answer: Profile) -> str | None:
    """The answer that this score is the chance of, if it parts two answers at some threshold.

    The probability of whichever answer was selected does not, and never falls under a half.
    """
    sides = {label: score.chances[answer.flags(label) == 1] for label in answer.label_counts}
    sides = {label: own[np.isfinite(own)] for label, own in sides.items() if np.isfinite(own).any()}
    if len(sides) != 2:
        return None
    low, high = sorted(sides, key=lambda label: mean(sides[label]))
    parted = sides[low].max() <= sides[high].min() and sides[low].min() < min(
        0.5, sides[high].max() - 0.1
    )
    # A failed call may hold a placeholder with a score of 0.
    parted = parted and (sides[low].any() or not is_confidence(score.name))
    return high if parted else None
