"""The method: list every whole reading of the rows, and score each.

A reading is a prediction with its gold. It earns points for agreeing with that gold beyond luck,
and for its fields' names. How well the scores are calibrated never counts, since a badly
calibrated run is what the gate is for.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import Floats
from jev_calibration.cli.init.inquiry import LABELS, Inquiry
from jev_calibration.cli.init.names import NO, YES, Name, canonical, positions
from jev_calibration.cli.init.predictions import (
    SCORE_ROLES,
    Prediction,
    favours,
    holds_votes,
    predictions_in,
    score_points,
    scores_of,
    side_of,
)
from jev_calibration.cli.init.survey import MOSTLY, Profile, Survey, mean, trend
from jev_calibration.runs.answers import listed_levels

_FULL_FIT = 0.3
"""The agreement beyond luck that earns all its points, so a poor model is read as a good one is."""


class Reading(Struct, frozen=True):
    prediction: Prediction
    gold: Profile
    right: Floats
    """1 where the answer is right, 0 where it is wrong, and else NaN."""
    points: float
    fit: float = 0
    """How far the prediction agrees with the gold beyond luck."""
    verdict: bool = False
    """Whether the gold only says which answers were correct."""
    criteria: Sequence[str] = ()
    """The options in order, where answers or gold are positions."""
    yes: str = YES
    """The gold label that a chance is most likely of."""


class Readings:
    """The readings of a run's rows that anything but luck speaks for, the best first."""

    def __init__(self, run: Survey, labels: Survey | None, id: str, inquiry: Inquiry) -> None:
        """List and rank the readings. `labels` has a row for each of the run's."""
        self.run, self.id, self.inquiry, self.apart = run, id, inquiry, bool(labels)
        prefix = LABELS if self.apart else ""
        self.expected, self.correct = f"{prefix}expected", f"{prefix}correct"
        self.told_answer = bool(inquiry.path("choice") or inquiry.path("level"))
        self.told_gold, fields = bool(inquiry.path(self.expected)), labels or run.without(id)
        flags = (own for own in fields if own.name.key.weight("verdict") > 0 and own.scalar)
        self.verdicts = inquiry.candidates(
            self.correct, fields, (own for own in flags if own.binary)
        )
        golds = [] if inquiry.settled(self.correct, fields) else _golds(fields, self.verdicts)
        self.golds = inquiry.candidates(self.expected, fields, golds)
        classes = (own for own in self.golds if 2 * len(own.label_counts) <= max(own.filled, 4))
        known = {label for gold in classes for label in gold.label_counts}
        settled = inquiry.settled(self.expected, fields)
        said = run.without(id, settled.name) if settled and not labels else run.without(id)
        self.predictions = found = predictions_in(said, known, inquiry)
        # Where the user has named the gold, a flag of right answers cannot take its place.
        stand_ins = [] if settled else self.verdicts
        listed = [
            reading
            for own in found
            for reading in (*self._against_gold(own), *_against_flags(own, stand_ins))
        ]
        answered = any(own.named and not own.chance for own in found)
        if not (answered or labels or inquiry.path("noul") or inquiry.type == "noul"):
            # With no answer on record, the flag that says if it was right stands in for it.
            scores = [own.main for own in found if own.chance and not own.holder]
            told = [own for role in SCORE_ROLES if (own := inquiry.settled(role, run))]
            for flag in stand_ins:
                found.append(Prediction(flag, None, told or scores_of(flag, scores, [], known)))
                listed += _against_flags(found[-1], stand_ins)
        self.ranked = sorted(listed, key=lambda reading: -reading.points)

    def _against_gold(self, found: Prediction) -> Iterator[Reading]:
        for gold in self.golds:
            if found.chance and gold is found.answer:
                # The flag that a chance seems to decide may be the gold of an easy run.
                yield from self._of_chance(Prediction(chance=found.chance, named=found.named), gold)
            elif self.apart or not gold.name.within(*(part.name for part in found.parts)):
                yield from (self._of_chance if found.chance else self._of_label)(found, gold)

    def _of_label(self, found: Prediction, gold: Profile) -> Iterator[Reading]:
        given, spread = self.inquiry.criteria, found.distribution
        names = _in_terms_of(gold, criteria := given or _order(found, gold, self.run))
        if not given and len({own.isdecimal() for own in criteria}) > 1:
            # Among options such as -1 and 1, the gate takes a number for a name, never a position.
            return
        covered = gold.share_in(names.get(option, option) for option in found.options)
        if covered < (MOSTLY if gold.coded and not found.answer else 0.05) and not self.told_gold:
            return
        answers, named = found.main.renamed(names), self.told_gold or gold.name.weight("gold") > 0
        if max(covered, answers.share_in(gold.label_counts)) < 0.5 and not self.told_gold:
            return
        right = gold.matches(answers)
        decided = bool(spread and not named and len(spread.options) == 2 and favours(spread, gold))
        copy = (mean(right) == 1 or decided) and not self.apart
        fit = 0 if copy else gold.fit(answers)
        in_words = not (gold.coded or copy) and (mean(right) >= 0.5 or self.apart)
        # Any small numbers fit some order of the options, so a guessed order has to agree.
        guessed = not given and mean(right) != mean(gold.matches(found.main))
        if fit > 0 or (found.named and (in_words or (named and not guessed))):
            points = self._points(found, gold, right, fit, alike=in_words, unlikely=copy)
            yield Reading(found, gold, right, points, fit, criteria=criteria)

    def _of_chance(self, found: Prediction, gold: Profile) -> Iterator[Reading]:
        chances, yes = found.main.chances, self._yes(found, gold)
        two_sided = (gold.scalar or len(gold.codes) == 1) and gold.share_in(
            gold.commonest(2)
        ) >= MOSTLY
        told = self.inquiry.yes or self.told_gold
        if not (two_sided or told or yes == found.side or found.name.mentions(yes)):
            return
        flags, named = gold.flags(yes), self.told_gold or gold.name.weight("gold") > 0
        right = np.where(np.isnan(flags + chances), np.nan, (chances >= 0.5) == flags)
        # A flag that a score decides alone is the application's answer.
        decided = not (self.apart or self.told_gold) and bool(side_of(found.main, gold))
        fit = trend(chances, flags) if named or not decided else 0
        vouched = named or (self.apart and len(self.golds) == 1)
        if fit or (vouched and (found.named or found.name.subject & gold.name.subject)):
            unlikely = fit < 0 or (decided and not gold.name.suggests("gold"))
            points = self._points(found, gold, right, abs(fit), gold.binary, unlikely)
            yield Reading(found, gold, right, points, fit, yes=yes)

    def _points(
        self,
        found: Prediction,
        gold: Profile,
        right: Floats,
        fit: float,
        alike: bool,
        unlikely: bool,
    ) -> float:
        """Weigh what speaks for a reading and against it, on the scale of the names' weights."""
        named, key = gold.name.weight("gold"), found.name.key
        subject = found.name.subject | Name(self.inquiry.question or "").subject
        sparse = gold.scalar and 2 * gold.filled < self.run.rows and not (named > 0 or self.apart)
        weighed = (
            # Another model's answers may fit better than the gold does, so degrees count little.
            (fit, 1 + min(fit / _FULL_FIT, 1)),
            (alike, 1),
            (subject & gold.name.subject, 2),
            (key.subject and key.words == gold.name.key.words, 2),
            (any(mean(abs(flag.flags() - right)) <= 0.02 for flag in self.verdicts), 2),
            (sparse or len(gold.label_counts) < 2, -3),
            (unlikely, -3),
        )
        return named + _model_points(found) + sum(points for holds, points in weighed if holds)

    def _yes(self, found: Prediction, gold: Profile) -> str:
        """Return the label that the user, the answers, the chance's name or its trend points to."""
        labels, chances = {own for row in set(gold.label_sets) for own in row}, found.main.chances
        named = sorted(filter(found.name.mentions, labels), key=len, reverse=True)
        told = [
            own for own in (*map(canonical, self.inquiry.yes), found.side, *named) if own in labels
        ]
        if gold.binary and not self.inquiry.yes:
            return YES
        rising = sorted(gold.commonest(2), key=lambda own: -trend(chances, gold.flags(own)))
        return next(filter(None, (*told, *rising)), YES)


def _against_flags(found: Prediction, flags: list[Profile]) -> Iterator[Reading]:
    """Yield a reading for each flag that may say whether this prediction was right."""
    doubtful = found.chance and (found.chance.binary or found.name.key.suggests("confidence"))
    if found.named and not doubtful:
        for flag in flags:
            points = _model_points(found) + flag.name.kinship(found.name)
            yield Reading(found, flag, flag.flags(), points, verdict=True)


def _model_points(found: Prediction) -> float:
    """Return the points of the fields that a reading takes for the model's."""
    if found.holder:
        return 8 + min(found.holder.weight("answer"), 0)
    answer = found.answer
    points = max(answer.name.weight("answer"), 0) if answer else 0
    if chance := found.chance:
        return points + chance.name.weight("chance") + 4 * bool(answer) - (not chance.fractional)
    if spread := found.distribution:
        points += 0 if not answer else 2 if favours(spread, answer) else -1
        return points + (1 if spread.scale == "sum" else 4)
    # The score of the selected answer does not say which answer that is.
    scored = found.scores and not side_of(found.scores[0], found.main)
    return points + (score_points(found.scores[0], found.name) if scored else -3)


def _golds(survey: Survey, verdicts: list[Profile]) -> Iterator[Profile]:
    """Yield the fields that may be gold. One that is named as an answer is some model's."""
    lists = (own for own in survey if holds_votes(own) or (list in own.kinds and own.categorical))
    inside = tuple(f"{field.name}." for field in lists)
    for field in survey:
        if field in verdicts or field.name.startswith(inside):
            continue
        if field.name.weight("gold") < 0 and not any(
            field.name.is_gold_of(own.name) for own in survey
        ):
            continue
        if field.distribution:
            # The gate takes a list for labels that are all right, and never for votes.
            yield from filter(holds_votes, [field] if dict in field.kinds else [])
        elif field.categorical and not (field.binary and field.name.suggests("error")):
            # The same labels in every row are the options, or a setting.
            first, *others = {frozenset(own) for own in set(field.label_sets) if own}
            if others or ((field.name.of_gold or [] in field.cells) and len(first) == 1):
                yield field


def usual_gold(answers: Profile, gold: Profile) -> dict[str, str]:
    """Return the gold label that each answer mostly comes with, if each has a different one."""
    together = Counter(zip(answers.labels, gold.labels, strict=True)).most_common()
    usual = {answer: label for (answer, label), _ in reversed(together) if answer and label}
    return usual if len(set(usual.values())) == len(usual) > 1 else {}


def _order(found: Prediction, gold: Profile, run: Survey) -> list[str]:
    """Return the options that positions refer to, or none to take labels as they are."""
    if not (options := found.distribution.options if found.distribution else []):
        return []
    orders = [[], options] if gold.coded and not any(map(str.isdecimal, options)) else [[]]
    if options == positions(len(options)):
        answers = (own for own in run if own.name.weight("answer") > 1 and own.categorical)
        legends = [*map(_legend, run), *(_spelt_by(own, found.parts[-1]) for own in answers)]
        orders = [*(own for own in legends if len(own) == len(options)), []]
        orders += [positions(len(options), 1)] if NO not in gold.label_counts else []
    fits = [mean(gold.matches(found.main.renamed(_in_terms_of(gold, own)))) for own in orders]
    return orders[fits.index(max(fits))]


def _spelt_by(answers: Profile, distribution: Profile) -> list[str]:
    """Return the answer that each position has wherever it is the likeliest, if that is a word."""
    usual = usual_gold(distribution, answers)
    spelt = [answers.spelling(usual[own]) for own in distribution.options if own in usual]
    follows = mean(answers.matches(distribution.renamed(usual))) >= MOSTLY
    return spelt if follows and not all(map(str.isdecimal, spelt)) else []


def _legend(field: Profile) -> list[str]:
    """Return the texts that every row of a field lists, if they all list the same."""
    cells = [] if field.scalar else [listed_levels(own) or own for own in field.cells if own]
    first = cells[0] if cells and cells.count(cells[0]) == len(cells) else None
    listed = list(first.values()) if isinstance(first, dict) and "0" in first else first
    return listed if isinstance(listed, list) and {*map(type, listed)} == {str} else []


def _in_terms_of(gold: Profile, criteria: Sequence[str]) -> dict[str, str]:
    """Return each option's position if gold holds positions, and else each position's option."""
    labels, seen = list(map(canonical, criteria)), gold.label_counts
    from_one = NO not in seen and str(len(labels)) in seen and not any(map(str.isdecimal, labels))
    places = positions(len(labels), int(from_one))
    pairs = (labels, places) if gold.share_in(labels) < gold.share_in(places) else (places, labels)
    return dict(zip(*pairs, strict=True))
