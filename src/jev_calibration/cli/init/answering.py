"""Turns a prediction and its gold into a question's type, its mapping and its outcome."""

import re

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import Floats
from jev_calibration.cli.init.gold import Pair
from jev_calibration.cli.init.inquiry import Inquiry, mapping
from jev_calibration.cli.init.names import (
    SURELY_GOLD,
    best,
    is_confidence,
    is_score_name,
    kinship,
    last_key,
    leaning,
    suggests,
    words,
)
from jev_calibration.cli.init.predictions import Prediction, likelier_side
from jev_calibration.cli.init.profile import NO, YES, Profile, canonical, mean, trend
from jev_calibration.cli.init.spreads import members_of, top_probability
from jev_calibration.cli.init.survey import Survey
from jev_calibration.contract.scalars import Primitive

_RESPONSE = re.compile(r"(?:(.*?)\.)??(?:result\.){0,2}answers\.([^.]+)")


class Answering(Struct, kw_only=True):
    """How a contract reads a prediction."""

    primitive: Primitive
    fields: dict[str, str]
    question: str | None = None
    scale: int = 1
    yes: list[str] = []
    """The gold labels that mean yes, where they are other words."""


def answering(
    pair: Pair, gold: Profile | None, run: Survey, place: str, inquiry: Inquiry
) -> Answering:
    """`place` is the path of the rows, which may name the question's type."""
    found = pair.prediction
    if found.holder:
        return _of_object(found, gold, inquiry)
    if found.chance:
        return _of_chance(found.chance, None, gold, inquiry)
    stated = inquiry.type or _stated_type(found, run, place)
    if inquiry.type in (None, "noul") and (noul := _as_noul(found, gold, stated, run, inquiry)):
        return noul
    if inquiry.type == "noul":
        inquiry.lacks("noul", "the chance of yes")
    scores = _scores(pair, gold, inquiry)
    leading = next(iter(scores.values()), None)
    scale = (leading.total or leading.scale or 1) if leading else 1
    # A recorded level that counts from 0 would be taken for the name of one that counts from 1.
    renumbered = pair.criteria[:1] == ["1"] and found.distribution and NO in found.options
    fields = {"choice": found.answer.name} if found.answer and not renumbered else {}
    fields |= {
        role: score.name
        for role, score in scores.items()
        if (score.total or score.scale) in (scale, None)
    }
    primitive: Primitive = "score" if stated == "score" or renumbered else "choice"
    return Answering(primitive=primitive, fields=fields, scale=scale)


def yes_labels(
    gold: Profile, name: str, inquiry: Inquiry, chance: Profile | None = None
) -> list[str]:
    """Which of two words means yes. `name` is that of the score or the question."""
    if gold.binary:
        return []
    if settled := [label for label in inquiry.yes if canonical(label) in gold.label_counts]:
        return settled
    labels = [gold.spelling(label) for label, _ in gold.label_counts.most_common(2)]
    if chance:
        labels.sort(key=lambda label: -trend(chance.chances, gold.flags(canonical(label))))
    named = [label for label in labels if words(label) and words(label) <= words(name)]
    named = [label for label in named if not is_score_name(label)]
    named = best(named, len) or [label for label in labels if words(label) == {"positive"}]
    if len(named) != 1:
        inquiry.ask(
            f"the gold in `{gold.name}` is in words, and nothing says which is yes",
            (("--yes", label) for label in labels),
        )
    return (named or labels)[:1]


def _of_object(found: Prediction, gold: Profile | None, inquiry: Inquiry) -> Answering:
    assert found.primitive
    fields, question = {"actual": found.name}, None
    if response := _RESPONSE.fullmatch(found.name):
        fields, question = {"actual": response[1]} if response[1] else {}, response[2]
    scored = [found.chance, found.distribution, *found.scores]
    scale = next((score.total or score.scale or 1 for score in scored if score), 1)
    yes = yes_labels(gold, found.name, inquiry, found.chance) if found.chance and gold else []
    primitive = inquiry.type or found.primitive
    return Answering(primitive=primitive, fields=fields, question=question, scale=scale, yes=yes)


def _as_noul(
    found: Prediction, gold: Profile | None, stated: Primitive | None, run: Survey, inquiry: Inquiry
) -> Answering | None:
    """Two options are a Noul if the run records the chance of one of them."""
    answer, spread = found.answer, found.distribution
    if spread and {NO, YES} == found.options and (stated == "noul" or not answer):
        paths = {canonical(option): path for option, path in members_of(spread, run).items()}
        if stated == "noul" or not any(map(str.isdecimal, spread.options)):
            return Answering(primitive="noul", fields={"noul": paths[YES]}, scale=spread.total or 1)
    if spread or not answer or inquiry.path("confidence") or inquiry.path("probability"):
        return None
    scores = found.scores
    if gold and gold.share_in(label for label, _ in gold.label_counts.most_common(2)) < 0.98:
        # Among more options, a low confidence may go with one answer by accident.
        scores = [score for score in scores if not is_confidence(score.name)]
    sides = [(score, side) for score in scores if (side := _side(score, answer))]
    sides = best(sides, lambda own: (own[1] != NO, kinship(own[0].name, answer.name)))
    return _of_chance(sides[0][0], answer.spelling(sides[0][1]), gold, inquiry) if sides else None


def _side(score: Profile, answer: Profile) -> str | None:
    """With only one answer in the run, a score is of yes if it is on that answer's side."""
    if len(answer.label_counts) > 1 or not answer.binary or is_confidence(score.name):
        return likelier_side(score, answer)
    on_side = (mean(score.chances) >= 0.5) == (YES in answer.label_counts)
    return YES if on_side and suggests(score.name, "probability") else None


def _of_chance(
    chance: Profile, side: str | None, gold: Profile | None, inquiry: Inquiry
) -> Answering:
    """`side` is the answer that the chance was seen to be of."""
    found = Answering(primitive="noul", fields={"noul": chance.name}, scale=chance.scale or 1)
    if gold and not gold.binary:
        if side and canonical(side) in gold.label_counts and not inquiry.yes:
            found.yes = [side]
        else:
            found.yes = yes_labels(gold, chance.name, inquiry, chance)
        return found
    found.yes = inquiry.yes
    if not inquiry.path("noul") and not inquiry.yes and (doubt := _doubt(chance, side, gold)):
        ways = [mapping("noul", "PATH")]
        if "of no" in doubt:
            ways.append(("--yes", gold.spelling(NO) if gold else "no"))
        inquiry.ask(
            f"`{chance.name}` is not the chance of yes: {doubt}",
            [*ways, mapping("noul", chance.name)],
        )
    return found


def _doubt(chance: Profile, side: str | None, gold: Profile | None) -> str | None:
    name = last_key(chance.name)
    if side:
        return "it is the chance of no, by the answers" if canonical(side) == NO else None
    if suggests(name, "no") and not (gold and suggests(gold.name, "no")):
        return "it is the chance of no, by its name"
    if not chance.fractional and chance.scale == 1:
        return "it is only ever 0 or 1"
    if suggests(name, "yes"):
        return None
    rising = trend(chance.chances, gold.flags()) if gold else 0
    if rising < 0:
        return "it looks like the chance of no, since yes is rarer where it is high"
    too_high = gold is None or mean(chance.chances) - mean(gold.flags()) > 0.15
    if not (chance.chances < 0.5).any() and (too_high or is_confidence(name)):
        return "it is never under a half, like the probability of whichever answer was given"
    return None


def _scores(pair: Pair, gold: Profile | None, inquiry: Inquiry) -> dict[str, Profile]:
    found = pair.prediction
    chosen = {"probabilities": found.distribution} if found.distribution else {}
    settled = {
        role: score
        for role in ("confidence", "probability")
        for score in found.scores
        if (inquiry.path(role) or "").lower() == score.name.lower()
    }
    if settled:
        return chosen | settled
    right = gold.matches(pair.answers(gold)) if gold else np.full(len(found.labels), np.nan)
    scores = [score for score in found.scores if _may_be_of_answer(score, right)]
    candidates = {
        "probability": [
            score
            for score in scores
            if suggests(score.name, "probability") and not is_confidence(score.name) and not chosen
        ],
        "confidence": [score for score in scores if is_confidence(score.name)],
    }
    if not chosen and not any(candidates.values()):
        named = [score for score in scores if suggests(score.name, "score")]
        candidates["confidence"] = named or [
            score for score in scores if trend(score.chances, right) > 0
        ]
    top = top_probability(found.distribution) if found.distribution else None
    for role, own in candidates.items():
        # A confidence that only repeats the probability gives way to one that does not.
        own = [score for score in own if top is None or mean(abs(score.chances - top))] or own
        own = best(own, lambda score: kinship(score.name, found.name))
        if own and not inquiry.path(role):
            chosen[role] = inquiry.choose(role, own)
            top = chosen[role].chances
    if not chosen:
        inquiry.lacks("confidence", f"a score for `{found.name}`", mapping("probability", "PATH"))
    return chosen


def _may_be_of_answer(score: Profile, right: Floats) -> bool:
    """Not the outcome, the probability of gold, or that of a runner-up."""
    is_outcome = (
        not score.fractional and 0 < mean(right) < 1 and not mean(abs(score.chances - right))
    )
    of_gold = leaning(last_key(score.name)) >= SURELY_GOLD or (
        suggests(score.name, "correct") and not is_confidence(score.name)
    )
    low = (
        mean(score.chances) < 0.25
        and bool(words(score.name) - {"p"})
        and not is_confidence(score.name)
    )
    return not (is_outcome or of_gold or low)


def _stated_type(found: Prediction, run: Survey, place: str) -> Primitive | None:
    stated = {
        canonical(text)
        for field in run
        if words(field.name) & {"type", "primitive", "kind"}
        for text in field.counts
    }
    if stated & {"noul", "score", "choice"} == {"noul"}:
        return "noul"
    levelled = found.answer is not None and "level" in words(last_key(found.answer.name))
    mean_beside = (
        found.answer is None and "score" in run.fields and all(map(str.isdecimal, found.options))
    )
    only_score = stated & {"noul", "score", "choice"} == {"score"}
    return "score" if levelled or mean_beside or only_score or "score" in words(place) else None
