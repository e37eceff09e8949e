"""Picks the one prediction, with its gold, that a contract is for."""

import numpy as np
from msgspec.structs import replace

from jev_calibration.cli.init.flat import FlatPredictions
from jev_calibration.cli.init.gold import GoldFinder, Pair
from jev_calibration.cli.init.inquiry import Arguments, Inquiry, Undecided, mapping, not_jev
from jev_calibration.cli.init.names import (
    best,
    is_score_name,
    kinship,
    last_key,
    leaning,
    subject,
    words,
)
from jev_calibration.cli.init.predictions import Prediction, answer_objects
from jev_calibration.cli.init.profile import Profile, mean
from jev_calibration.cli.init.survey import Survey
from jev_calibration.contract.sections import is_off
from jev_calibration.errors import quoted
from jev_calibration.text import counted

_FLAT_ROLES = ("choice", "level", "noul", "confidence", "probability", "probabilities")


class Pairing:
    def __init__(self, run: Survey, id: str, golds: GoldFinder, inquiry: Inquiry) -> None:
        self.run, self.id, self.golds, self.inquiry = run, id, golds, inquiry

    def choose(self) -> Pair:
        predictions = (
            self._objects() or FlatPredictions(self.run, self.id, self.golds, self.inquiry).find()
        )
        pairs = [self.golds.pair(prediction) for prediction in predictions]
        pairs = [pair for pair in pairs if pair.gold] or pairs
        pairs = [pair for pair in pairs if _is_scored(pair.prediction)] or pairs
        pairs = self._asked_for(_without_mirrors(pairs))
        if not pairs:
            self._nothing_found()
        if len(pairs) > 1:
            pairs.sort(key=lambda pair: not_jev(pair.prediction.name))
            self.inquiry.ask(
                "the rows answer several questions, or hold several models' answers",
                (self._way_to(pair, pairs) for pair in pairs),
            )
        return self._verified(pairs[0])

    def verdict(self, prediction: Prediction) -> Profile | None:
        """The field that says whether this prediction was correct."""
        if self.inquiry.path("correct"):
            return self.inquiry.settled("correct", self.run)
        flags = [
            field
            for field in self.run
            if "correct" in words(field.name) and field.binary and field is not self.golds.settled
        ]
        own = [
            field
            for field in flags
            if subject(field.name) <= subject(prediction.name) and leaning(field.name) <= 0
        ]
        return next(iter(best(own, lambda field: kinship(field.name, prediction.name))), None)

    def _objects(self) -> list[Prediction]:
        settled = self.inquiry.path("actual")
        objects = list(answer_objects(self.run))
        if settled:
            return [found for found in objects if f"{found.name}.".startswith(f"{settled}.")]
        flat = any(self.inquiry.path(role) for role in _FLAT_ROLES)
        return [] if flat else [found for found in objects if leaning(found.name) <= 1]

    def _asked_for(self, pairs: list[Pair]) -> list[Pair]:
        question = self.inquiry.question
        if not question or not pairs:
            return pairs
        if kept := _selected(pairs, question):
            return kept
        if len(pairs) > 1 or "answers." in pairs[0].prediction.name:
            ways = (self._way_to(pair, pairs) for pair in pairs)
            self.inquiry.ask(f"no row answers {question!r}", ways)
            raise Undecided
        return pairs

    def _way_to(self, pair: Pair, pairs: list[Pair]) -> Arguments:
        found = pair.prediction
        names = [last_key(found.name)] * bool(found.holder)
        names += [last_key(gold.name) for gold in pair.gold[:1] if "." in gold.name]
        for name in names:
            if _selected(pairs, name) == [pair]:
                return ("--question", name)
        role = "choice" if found.answer else "noul" if found.chance else "probabilities"
        return mapping("actual" if found.holder else role, found.name)

    def _verified(self, pair: Pair) -> Pair:
        """Keep the gold that the run's own `correct` field agrees with."""
        verdict = self.verdict(pair.prediction)
        if not verdict or not pair.gold or is_off(self.inquiry.path("correct") or ""):
            return pair
        if pair.prediction.chance and not pair.gold[0].binary:
            return pair
        differing = {
            gold: abs(gold.matches(pair.answers(gold)) - verdict.flags()) for gold in pair.gold
        }
        agreeing = [gold for gold in pair.gold if mean(differing[gold]) <= 0.02]
        if not agreeing and not self.golds.settled:
            rows, ids = np.flatnonzero(differing[pair.gold[0]] == 1), self.run.get(self.id)
            example = f", such as case {quoted(ids.texts[rows[0]] or '')}" if ids else ""
            self.inquiry.ask(
                f"`{verdict.name}` does not say whether `{pair.prediction.name}` fits "
                f"`{pair.gold[0].name}` in {counted(len(rows), 'row')}{example}. Mend the file, or "
                "turn off the one that is not to be trusted",
                [
                    mapping(self.golds.role, "off"),
                    mapping("correct", "off"),
                    mapping(self.golds.role, "PATH"),
                ],
            )
        return replace(pair, gold=agreeing or pair.gold)

    def _nothing_found(self) -> None:
        if not self.golds.named:
            self.golds.ask()
        if not any(gold.binary for gold in self.golds.named):
            self.inquiry.lacks("choice", "Jev's answer", mapping("noul", "PATH"))
            if not any(field.scale and field.fractional for field in self.run):
                self.inquiry.lacks("confidence", "a score")
        else:
            self.inquiry.lacks("noul", "the chance of yes")
        raise Undecided


def _is_scored(prediction: Prediction) -> bool:
    named = any(is_score_name(score.name) for score in prediction.scores)
    return bool(prediction.distribution or prediction.chance or named)


def _selected(pairs: list[Pair], question: str) -> list[Pair]:
    exact = [pair for pair in pairs if last_key(pair.prediction.name) == question]
    return exact or [
        pair for pair in pairs if any(words(question) <= words(name) for name in pair.names)
    ]


def _without_mirrors(pairs: list[Pair]) -> list[Pair]:
    """A copy of a prediction is the same reading, and so is the chance of the other side."""
    kept: list[Pair] = []
    for pair in pairs:
        if not any(_mirrors(pair, other) for other in kept):
            kept.append(pair)
    return kept


def _mirrors(first: Pair, second: Pair) -> bool:
    if first.prediction.holder and second.prediction.holder:
        ours, theirs = (
            [last_key(pair.prediction.name), *(part.values for part in pair.prediction.parts)]
            for pair in (first, second)
        )
        unscored = not (first.prediction.distribution or first.prediction.chance)
        return ours == theirs and not unscored
    one, other = first.prediction.chance, second.prediction.chance
    if not (one and other and first.gold and second.gold):
        return False
    if first.gold[0] is second.gold[0]:
        return bool(np.array_equal(one.chances, other.chances, equal_nan=True))
    opposite = first.gold[0].numbers + second.gold[0].numbers
    return bool(np.allclose(one.chances + other.chances, 1, atol=1e-3) and np.allclose(opposite, 1))
