"""Pairs each prediction with the gold that it shares its labels with, and picks one pair."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.cli.init.inquiry import Arguments, Inquiry, Undecided, mapping, not_jev
from jev_calibration.cli.init.names import (
    best,
    kinship,
    last_key,
    leaning,
    only_suggests,
    shared,
    subject,
    suggests,
    words,
)
from jev_calibration.cli.init.predictions import (
    SCORE_ROLES,
    Prediction,
    answer_objects,
    assemble,
    distributions,
    is_confidence,
    likelier_side,
    score_fields,
)
from jev_calibration.cli.init.profile import MOSTLY, YES, Labels, Profile, canonical, mean, trend
from jev_calibration.cli.init.survey import Survey
from jev_calibration.contract.sections import is_off

_FLAT_ROLES = ("choice", "level", "noul", "confidence", "probability", "probabilities")


class Pair(Struct, frozen=True):
    prediction: Prediction
    gold: list[Profile]
    """The fields that fit equally well. There are none in a run that only says what was correct."""
    criteria: list[str] = []
    """The options in order, where answers or gold are positions."""

    @property
    def names(self) -> list[str]:
        return [self.prediction.name, *(gold.name for gold in self.gold)]

    def answers(self, gold: Profile) -> Labels:
        """Spelt as gold spells them."""
        return _in_terms_of(gold, self.prediction.labels, self.criteria)


class Pairing:
    def __init__(self, run: Survey, labels: Survey | None, id: str, inquiry: Inquiry) -> None:
        """`labels` has a row for each of the run's."""
        self.run, self.id, self.inquiry = run, id, inquiry
        self.apart = labels is not None
        self.gold_role = "labels.expected" if self.apart else "expected"
        self.settled_gold = inquiry.settled(self.gold_role, labels or run)
        self.objects = self._objects()
        self.spreads = distributions(run, inquiry)
        self.golds = self._gold_fields(labels or run)
        self.spreads = [spread for spread in self.spreads if not self._is_votes(spread)]

    def choose(self) -> Pair:
        predictions = self.objects or self._flat_predictions()
        pairs = [self._paired(prediction) for prediction in predictions]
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
            if "correct" in words(field.name) and field.binary and field is not self.settled_gold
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

    def _is_votes(self, spread: Profile) -> bool:
        named = spread.name == self.inquiry.path("probabilities")
        return not named and (spread is self.settled_gold or _leans_to_gold(spread))

    def _gold_fields(self, survey: Survey) -> list[Profile]:
        if self.settled_gold:
            return [self.settled_gold]
        spreads = [] if self.apart else self.spreads
        inside = [found.name for found in answer_objects(survey)]
        inside += [field.name for field in survey if field.total]
        prefixes = tuple(f"{name}." for name in inside)
        fields = [
            field
            for field in survey
            if field.name not in (self.id, *([] if self.apart else self.inquiry.paths))
            and not field.name.startswith(prefixes)
            and (leaning(field.name) > 0 or (leaning(field.name) == 0 and field not in spreads))
            and (field.scalar or not field.shares or _leans_to_gold(field))
            and not (
                field.shares and not field.total and not suggests(last_key(field.name), "gold")
            )
            and not (suggests(field.name, "acceptable") and leaning(field.name) < 3)
            and not (
                field.binary
                and suggests(field.name, "correct", "error")
                and not leaning(field.name)
            )
            and field.categorical
        ]
        scores = (
            [] if self.apart else [field for field in survey if field.scale and field.fractional]
        )
        # A flag that a score decides alone is the application's answer.
        return [field for field in fields if leaning(field.name) > 0] or [
            field for field in fields if not any(likelier_side(score, field) for score in scores)
        ]

    def _flat_predictions(self) -> list[Prediction]:
        inquiry, run = self.inquiry, self.run
        if chance := inquiry.settled("noul", run):
            return [Prediction(name=chance.name, chance=chance, primitive="noul")]
        settled = inquiry.settled("choice", run) or inquiry.settled("level", run)
        answers = self._answer_fields(settled)
        spreads = [spread for spread in self.spreads if self._names_options(spread, answers)]
        scores = [
            field
            for field in score_fields(run, spreads)
            if field is not self.settled_gold and field is not settled
        ]
        found = assemble(answers, spreads, scores)
        named = [inquiry.settled(role, run) for role in ("confidence", "probability")]
        for prediction in found:
            prediction.scores = [*filter(None, named)] or prediction.scores
        if settled:
            own = [found for found in found if found.answer and found.labels == settled.labels]
            return [replace(found, name=settled.name, answer=settled) for found in own[:1]] or [
                Prediction(name=settled.name, answer=settled, scores=scores)
            ]
        if inquiry.path("probabilities") and spreads:
            return found[:1]
        claimed = {
            score.name
            for owner in found
            for score in owner.scores
            if shared(owner.name, score.name) or not subject(score.name)
        }
        lone = [
            Prediction(name=score.name, chance=score, primitive="noul")
            for score in scores
            if score.name not in claimed and inquiry.type in (None, "noul")
        ]
        if found:
            # Beside a selected answer, a chance is another question only with gold of its own.
            lone = [
                other
                for other in lone
                if any(shared(other.name, gold.name) for gold in self._paired(other).gold)
            ]
        named_lone = [other for other in lone if suggests(other.name, *SCORE_ROLES)]
        plain = [other for other in named_lone if suggests(other.name, "yes")]
        if plain and not any(subject(other.name) for other in named_lone):
            named_lone = plain
        lone = [other for other in lone if other in named_lone or self._has_own_gold(other)] or lone
        return found + lone

    def _has_own_gold(self, prediction: Prediction) -> bool:
        return any(shared(prediction.name, gold.name) for gold in self._paired(prediction).gold)

    def _answer_fields(self, settled: Profile | None) -> list[Profile]:
        """Those that share their labels with a field that is more like gold."""
        fields = [
            field
            for field in self.run
            if field.scalar
            and field.name != self.id
            and field is not self.settled_gold
            and leaning(field.name) < 3
            and not only_suggests(field.name, "arm")
            and not suggests(last_key(field.name), "correct", "error", "status", *SCORE_ROLES)
            and field.categorical
        ]
        fitting = [
            field
            for field in fields
            if self._paired(Prediction(name=field.name, answer=field)).gold
            or (leaning(field.name) <= 0 and self._favoured(field) and _is_named_answer(field))
        ]
        named = [field for field in fitting if _is_named_answer(field)]
        if not named and any(self._names_options(spread, fitting) for spread in self.spreads):
            fitting = [field for field in fitting if self._favoured(field)]
        unpaired = [
            field for field in fields if _is_named_answer(field) and self.inquiry.type != "noul"
        ]
        has_chance = any(suggests(field.name, "yes") and field.fractional for field in self.run)
        found = (
            named
            or fitting
            or ([] if has_chance else best(unpaired, lambda field: -leaning(field.name)))
        )
        return [settled, *(field for field in found if field is not settled)] if settled else found

    def _favoured(self, field: Profile) -> bool:
        return any(spread.agreement(field.labels) >= 0.99 for spread in self.spreads)

    def _names_options(self, spread: Profile, answers: Sequence[Profile]) -> bool:
        """`p1`, `p2` and `p3` add up too, but they are the likeliest options' probabilities."""
        if spread.name == self.inquiry.path("probabilities"):
            return True
        if any(spread.agreement(answer.labels) >= 0.8 for answer in answers):
            return True
        if self._paired(Prediction(name=spread.name, distribution=spread)).gold:
            return True
        return not answers and spread.name in self.run.fields

    def _paired(self, prediction: Prediction) -> Pair:
        fits = []
        for gold in self.golds:
            if gold not in prediction.parts or self.apart:
                criteria = self._fit(prediction, gold)
                if criteria is not None or gold is self.settled_gold:
                    fits.append((gold, criteria or []))
        fits = best(fits, lambda fit: self._rank(prediction, fit[0]))
        fits.sort(key=lambda fit: -leaning(fit[0].name))
        if fits and not prediction.holder and not self.settled_gold and not self.apart:
            answer = prediction.answer
            if answer and leaning(answer.name) > leaning(fits[0][0].name):
                fits = []
        criteria = fits[0][1] if fits else self.inquiry.criteria
        return Pair(prediction, [gold for gold, _ in fits], criteria)

    def _rank(self, prediction: Prediction, gold: Profile) -> tuple[object, ...]:
        parent = gold.name.rpartition(".")[0]
        beside_id = bool(parent) and parent == self.id.rpartition(".")[0]
        asked = words(self.inquiry.question or "")
        return (
            gold.agreement(prediction.labels) < 1 or leaning(gold.name) >= 3,
            shared(gold.name, prediction.name),
            bool(asked) and asked <= words(gold.name),
            beside_id,
        )

    def _fit(self, prediction: Prediction, gold: Profile) -> list[str] | None:
        """The criteria under which gold shares the prediction's labels, or None if it does not."""
        named = leaning(gold.name) > 0 or gold is self.settled_gold
        if not named and (2 * gold.filled < self.run.rows and not self.apart):
            return None
        if not np.isfinite(gold.matches(prediction.labels)).any():
            return None
        if prediction.chance:
            return [] if self._fits_chance(prediction.chance, gold, named) else None
        for criteria in self._orders(prediction, gold):
            answers = _in_terms_of(gold, prediction.labels, criteria)
            options = set(_in_terms_of(gold, list(prediction.options), criteria)) - {None}
            counts = Counter(filter(None, answers))
            known = sum(counts[label] for label in gold.label_counts) / max(counts.total(), 1)
            covered = gold.share_in(map(str, options))
            inferred = prediction.answer is None and gold.coded
            if covered < (MOSTLY if inferred else 0.05) or max(known, covered) < 0.5:
                continue
            answer = prediction.answer
            told = (
                answer is None
                or _is_named_answer(answer)
                or 0 < leaning(answer.name) < leaning(gold.name)
            )
            agrees = gold.kappa(answers) >= 0.15 or (
                told and not gold.coded and (self.apart or gold.agreement(answers) >= 0.5)
            )
            if not (agrees or (named and told)):
                continue
            # A copy of the answer is not gold, unless its name says so.
            if named or self.apart or gold.agreement(answers) < 1:
                return criteria
        return None

    def _fits_chance(self, chance: Profile, gold: Profile, named: bool) -> bool:
        two = [label for label, _ in gold.label_counts.most_common(2)]
        if gold.share_in(two) < MOSTLY and not self.inquiry.yes:
            return False
        flags = gold.flags(YES if gold.binary else two[0])
        told = suggests(chance.name, *SCORE_ROLES) or is_confidence(chance.name)
        if named and (told or shared(chance.name, gold.name)):
            return True
        if self.apart and told and gold.binary and len(self.golds) == 1:
            return True
        return trend(chance.chances, flags) != 0

    def _orders(self, prediction: Prediction, gold: Profile) -> list[list[str]]:
        """The ways in which positions might stand for labels. The empty one is no positions."""
        if self.inquiry.criteria:
            return [self.inquiry.criteria]
        spread = prediction.distribution
        options = spread.options if spread else []
        if options and not any(map(str.isdecimal, options)) and gold.coded and not gold.binary:
            return [options]
        if not options or options != list(map(str, range(len(options)))):
            return [[], options] if options and not any(map(str.isdecimal, options)) else [[]]
        listed = [
            levels
            for field in self.run
            if not field.scalar and len(field.counts) == 1 and not field.total
            if len(levels := _listed_options(field)) == len(options)
        ]
        from_one = [str(place + 1) for place in range(len(options))]
        answers = prediction.labels
        shifted = gold.agreement(_in_terms_of(gold, answers, from_one))
        if gold.coded and "0" not in gold.label_counts and shifted > gold.agreement(answers):
            return [from_one]
        return [*listed, []]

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
        agreeing = [
            gold
            for gold in pair.gold
            if mean(abs(gold.matches(pair.answers(gold)) - verdict.flags())) <= 0.02
        ]
        if not agreeing and not self.settled_gold:
            self.inquiry.ask(
                f"`{verdict.name}` does not say whether `{pair.prediction.name}` fits "
                f"`{pair.gold[0].name}`, so one of the three is not what it seems",
                [mapping(self.gold_role, "PATH"), mapping("correct", "off")],
            )
        return replace(pair, gold=agreeing or pair.gold)

    def _nothing_found(self) -> None:
        if not any(leaning(gold.name) > 0 for gold in self.golds) and not self.settled_gold:
            self.lacks_gold()
        if not any(gold.binary and leaning(gold.name) > 0 for gold in self.golds):
            self.inquiry.lacks("choice", "Jev's answer", mapping("noul", "PATH"))
            if not score_fields(self.run, []):
                self.inquiry.lacks("confidence", "a score")
        else:
            self.inquiry.lacks("noul", "the chance of yes")
        raise Undecided

    def lacks_gold(self) -> None:
        otherwise = [] if self.apart else [("--labels", "FILE")]
        self.inquiry.lacks(self.gold_role, "a gold label for these answers", *otherwise)


def _leans_to_gold(field: Profile) -> bool:
    return leaning(field.name) > 0 and not (
        suggests(field.name, *SCORE_ROLES) and leaning(field.name) < 3
    )


def _is_named_answer(field: Profile) -> bool:
    lean = leaning(field.name)
    return lean < 0 or (lean == 0 and suggests(last_key(field.name), "either"))


def _is_scored(prediction: Prediction) -> bool:
    named = any(
        suggests(score.name, *SCORE_ROLES) or is_confidence(score.name)
        for score in prediction.scores
    )
    return bool(prediction.distribution or prediction.chance or named)


def _listed_options(field: Profile) -> list[str]:
    cell = next(cell for cell, present in zip(field.cells, field.present, strict=True) if present)
    listed = list(cell.values()) if isinstance(cell, dict) and "0" in cell else cell
    if not isinstance(listed, list) or not all(isinstance(option, str) for option in listed):
        return []
    return listed


def _in_terms_of(gold: Profile, answers: Labels, criteria: Sequence[str]) -> Labels:
    labels = list(map(canonical, criteria))
    first = int(
        gold.coded
        and "0" not in gold.label_counts
        and str(len(labels)) in gold.label_counts
        and not any(map(str.isdecimal, labels))
    )
    positions = [str(place + first) for place in range(len(labels))]
    by_position = gold.share_in(labels) < gold.share_in(positions)
    old, new = (labels, positions) if by_position else (positions, labels)
    renamed: dict[str | None, str] = dict(zip(old, new, strict=True))
    return [renamed.get(answer, answer) for answer in answers]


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
    one, other = first.prediction.chance, second.prediction.chance
    if not (one and other and first.gold and second.gold):
        return False
    if first.gold[0] is second.gold[0]:
        return bool(np.array_equal(one.chances, other.chances, equal_nan=True))
    opposite = first.gold[0].numbers + second.gold[0].numbers
    return bool(np.allclose(one.chances + other.chances, 1, atol=1e-3) and np.allclose(opposite, 1))
