"""Finds each thing in a row that could be a model's answer, with the scores that belong to it."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import Floats
from jev_calibration.cli.init.inquiry import Inquiry, distinct_fields
from jev_calibration.cli.init.names import (
    best,
    kinship,
    last_key,
    leaning,
    suggests,
    words,
)
from jev_calibration.cli.init.profile import MOSTLY, NO, YES, Labels, Profile, canonical, mean
from jev_calibration.cli.init.survey import Survey
from jev_calibration.contract.scalars import Primitive
from jev_calibration.formats import TYPE_NAMES
from jev_calibration.sources.batch import STAR, starred

SCORE_ROLES = ("confidence", "probability", "score")

_BREAK = re.compile(r"(?<=[\W_])(?=[^\W_])|(?<=[^\W_])(?=[\W_])|(?<=[a-z])(?=[A-Z\d])")
_MOST_COLUMNS = 1000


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
        spread = spread or _gathered(survey, f"{name}.probabilities.{STAR}")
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


def distributions(survey: Survey, inquiry: Inquiry) -> list[Profile]:
    """Those in one field, and those spread over fields whose names differ by the option."""
    found = [field for field in survey if not field.scalar and field.total]
    inside = tuple(f"{field.name}." for field in found)
    columns = [field.name for field in survey if field.scale and not field.name.startswith(inside)]
    patterns = [pattern for name in columns[:_MOST_COLUMNS] for pattern in _patterns(name)]
    spreads: dict[frozenset[str], Profile] = {}
    # Of two patterns for the same fields, the longer leaves the bare options.
    for pattern in sorted(dict.fromkeys(patterns), key=len):
        members = frozenset(starred(pattern, survey.fields).values())
        if len(members) > 1 and members <= set(columns):
            spread = _gathered(survey, pattern)
            if spread and _adds_up(spread):
                spreads[members] = spread
    found += spreads.values()
    if path := inquiry.path("probabilities"):
        named = _gathered(survey, path if STAR in path else f"{path}.{STAR}")
        named = (
            named if named and not survey.get(path) else inquiry.settled("probabilities", survey)
        )
        return [named] if named else []
    return found


def members_of(distribution: Profile, survey: Survey) -> dict[str, str]:
    """The path of each option's probability."""
    if STAR in distribution.name:
        return starred(distribution.name, survey.fields)
    return {option: f"{distribution.name}.{option}" for option in distribution.options}


def score_fields(survey: Survey, spreads: Sequence[Profile]) -> list[Profile]:
    """Numbers in range. Those that are only 0 and 1, or out of 100, need the name of a score."""
    taken = {path for spread in spreads for path in members_of(spread, survey).values()}
    found = []
    for field in survey:
        named = suggests(last_key(field.name), "confidence", "probability", "score")
        if not field.scale or field.name in taken:
            continue
        if field.scale == 100 or (field.binary and not field.fractional):
            if named and leaning(last_key(field.name).replace("true", "")) <= 0:
                found.append(field)
        elif not (field.binary and leaning(field.name) > 0):
            found.append(field)
    return found


def assemble(
    answers: Sequence[Profile], spreads: Sequence[Profile], scores: Sequence[Profile]
) -> list[Prediction]:
    """Give each distribution the answer that it favours, and each score the answer it is kin to."""
    found, used = [], set()
    for spread in spreads:
        fitting = [answer for answer in answers if spread.agreement(answer.labels) >= 0.8]
        fitting = best(
            fitting,
            lambda answer: (
                round(spread.agreement(answer.labels), 2),  # noqa: B023
                kinship(answer.name, spread.name),  # noqa: B023
                -leaning(answer.name),
            ),
        )
        answer = fitting[0] if fitting else None
        used |= {tuple(answer.labels)} if answer else set()
        found.append(Prediction(name=(answer or spread).name, answer=answer, distribution=spread))
    others = distinct_fields(
        sorted(
            answers,
            key=lambda answer: (
                leaning(answer.name) >= 0,
                not suggests(answer.name, "label", "either"),
            ),
        )
    )
    found += [
        Prediction(name=answer.name, answer=answer)
        for answer in others
        if tuple(answer.labels) not in used
    ]
    for score in scores:
        for owner in best(found, lambda owner: kinship(owner.name, score.name)):  # noqa: B023
            owner.scores = [*owner.scores, score]
    return found


def likelier_side(score: Profile, answer: Profile) -> str | None:
    """The answer that this score is the chance of, if it parts two answers at some threshold.

    The probability of whichever answer was selected does not, and never falls under a half.
    """
    sides = {label: score.chances[answer.flags(label) == 1] for label in answer.label_counts}
    sides = {label: own[np.isfinite(own)] for label, own in sides.items() if np.isfinite(own).any()}
    if len(sides) != 2:
        return None
    low, high = sorted(sides, key=lambda label: mean(sides[label]))
    parted = sides[low].max() <= sides[high].min() and sides[low].min() < 0.5
    # A failed call may hold a placeholder with a score of 0.
    parted = parted and (sides[low].any() or not is_confidence(score.name))
    return high if parted else None


def top_probability(distribution: Profile) -> Floats:
    tops = [max(shares.values()) if shares else np.nan for shares in distribution.shares]
    return np.array([top / (distribution.total or 1) for top in tops], float)


def is_confidence(name: str) -> bool:
    """The stem also fits other languages' word for it."""
    return suggests(name, "confidence") or any(
        word.startswith(("confid", "confia", "konfid")) for word in words(name)
    )


def _patterns(name: str) -> Iterator[str]:
    parent, _, key = name.rpartition(".")
    start = f"{parent}." if parent else ""
    if parent:
        yield start + STAR
    for found in _BREAK.finditer(key):
        yield from (start + key[: found.start()] + STAR, start + STAR + key[found.start() :])


def _gathered(survey: Survey, pattern: str) -> Profile | None:
    members = starred(pattern, survey.fields)
    columns = [survey.fields[name].numbers.tolist() for name in members.values()]
    rows = [
        {option: share for option, share in zip(members, shares, strict=True) if share == share}
        for shares in zip(*columns, strict=True)
    ]
    name = pattern.removesuffix(f".{STAR}") if pattern.endswith(".probabilities.*") else pattern
    return Profile(name, [row or None for row in rows]) if members else None


def _adds_up(spread: Profile) -> bool:
    """Unrelated scores may share a prefix too, but they do not add up to 1."""
    if not spread.total:
        return False
    sums = np.array([sum(shares.values()) for shares in spread.shares if shares]) / spread.total
    return bool((abs(sums - 1) <= 0.02 + 0.005 * len(spread.options)).mean() >= MOSTLY)
