"""The method: list every whole reading of the rows, score each, and ask when another is close.

A reading is a prediction with its gold. It earns points for agreeing with that gold beyond luck,
and for its fields' names. How well the scores are calibrated never counts, since a badly
calibrated run is what the gate is for.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import Floats
from jev_calibration.cli.init.inquiry import LABELS, Arguments, Inquiry, Point, mapping
from jev_calibration.cli.init.names import NO, YES, Name, canonical, distinct, leading, positions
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
from jev_calibration.errors import listing, quoted
from jev_calibration.runs.answers import listed_levels
from jev_calibration.text import counted, loosely

_FAR = 8
"""A reading that trails the best by this many points is not worth a word."""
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
        self.expected, self.correct = (LABELS * self.apart + own for own in ("expected", "correct"))
        self.told_gold, fields = bool(inquiry.path(self.expected)), labels or run.without(id)
        flags = (own for own in fields if own.name.key.weight("verdict") > 0 and own.scalar)
        self.verdicts = inquiry.candidates(
            self.correct, fields, (own for own in flags if own.binary)
        )
        golds = [] if inquiry.settled(self.correct, fields) else _golds(fields, self.verdicts)
        self.golds = inquiry.candidates(self.expected, fields, golds)
        classes = (own for own in self.golds if 2 * len(own.label_counts) <= max(own.filled, 4))
        known = {label for gold in classes for label in gold.label_counts}
        said = run.without(id, *(own.name for own in self.golds if self.told_gold and not labels))
        self.predictions = found = predictions_in(said, known, inquiry)
        listed = [reading for own in found for reading in self._readings(own)]
        answered = any(own.named and not own.chance for own in found)
        noul = inquiry.path("noul") or inquiry.type == "noul"
        if not (answered or noul or labels or (self.told_gold and self.golds)):
            # With no answer on record, the flag that says if it was right stands in for it.
            scores = [own.main for own in found if own.chance and not own.holder]
            told = [own for role in SCORE_ROLES if (own := inquiry.settled(role, run))]
            for flag in self.verdicts:
                found.append(Prediction(flag, None, told or scores_of(flag, scores, [], known)))
                listed += [own for own in self._readings(found[-1]) if own.verdict]
        self.ranked = sorted(listed, key=lambda reading: -reading.points)

    def choose(self) -> Reading:
        """Return the best reading. Ask where another comes close, and mention those passed over."""
        if not self.ranked:
            raise self._missing()
        selected = _selected(self.ranked, question := self.inquiry.question or "")
        rivals = _rivals(ranked := selected or self.ranked)
        listed = [found.main for found in self.predictions]
        rivals.sort(key=lambda own: listed.index(own.prediction.main))
        rivals.sort(key=_likelihood, reverse=True)
        ways = [_way_to(own, rivals) for own in rivals]
        if not selected and (rivals[1:] or "answers." in ranked[0].prediction.name):
            raise Point(f"no row with gold answers {quoted(question)}", *ways)
        if rivals[1:]:
            raise Point("the rows hold the answers of several questions or models", *ways)
        best = self._with_gold([own for own in ranked if own.prediction is ranked[0].prediction])
        self._check_which_is_gold(best)
        self._check_score_is_its_own(best.prediction)
        self._check_passed_distributions(best)
        read = (*best.prediction.parts, *best.prediction.scores, best.gold)
        for other in distinct(leading(ranked, _points, _FAR), lambda own: own.prediction.claim)[1:]:
            if (found := other.prediction).named and found.main not in read and other.fit > 0:
                way = _way_to(other, [best, other])
                self.inquiry.passed_over[way] = f"`{found.name}` also fits as the answer"
        return best

    def _readings(self, found: Prediction) -> Iterator[Reading]:
        for gold in self.golds:
            if found.chance and gold is found.answer:
                # The flag that a chance seems to decide may be the gold of an easy run.
                yield from self._of_chance(Prediction(chance=found.chance, named=found.named), gold)
            elif self.apart or not gold.name.within(*(part.name for part in found.parts)):
                yield from (self._of_chance if found.chance else self._of_label)(found, gold)
        doubtful = found.chance and (found.chance.binary or found.name.key.suggests("confidence"))
        if found.named and not doubtful and not (self.told_gold and self.golds):
            for flag in self.verdicts:
                points = _model_points(found) + flag.name.kinship(found.name)
                yield Reading(found, flag, flag.flags(), points, verdict=True)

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

    def _with_gold(self, same: list[Reading]) -> Reading:
        """Return the best of one prediction's readings, which differ in their gold."""

        def way(reading: Reading) -> Arguments:
            return mapping(self.correct if reading.verdict else self.expected, reading.gold.name)

        # A flag that says where another reading is right bears it out, and is no rival gold.
        outcomes = {own.right.tobytes() for own in same if own.fit > 0}
        same = [own for own in same if own.gold.flags().tobytes() not in outcomes] or same
        best, *others = same = distinct(same, lambda own: own.right.tobytes())
        if len(close := leading(same, _points)) > 1:
            names = " or ".join(own.gold.name for own in close)
            raise Point(f"gold could be {names}, and they differ", *map(way, close))
        for other in (own for own in others if own.fit > 0 or not best.fit):
            self.inquiry.passed_over[way(other)] = f"`{other.gold.name}` also fits as gold"
        if not (best.verdict or self.told_gold):
            self._check_gold(best.prediction, best.gold, best.right)
        return best

    def _check_gold(self, found: Prediction, gold: Profile, right: Floats) -> None:
        """Ask if the run's own `correct` disagrees, or if answers and gold seem coded apart."""
        flags = [own for own in self.verdicts if own.name.subject <= found.name.subject]
        gaps = {own.name: abs(own.flags() - right) for own in flags if "correct" in own.name.words}
        if gaps and min(map(mean, gaps.values())) > 0.02:
            rows, ids = np.flatnonzero(gaps[name := min(gaps)] == 1), self.run.get(self.id)
            example = f", such as case {quoted(ids.texts[rows[0]])}" if ids else ""
            problem = f"`{name}` does not say whether `{found.name}` fits `{gold.name}` in "
            problem += f"{counted(len(rows), 'row')}{example}. Mend the file, or turn one off"
            raise Point(problem, mapping(self.expected, "off"), mapping(self.correct, "off"))
        usual = {} if found.chance else _usual_gold(found.main, gold)
        if usual and mean(gold.matches(found.main.renamed(usual))) > mean(right) + 0.25:
            moves = listing((f"{old} with {new}" for old, new in usual.items() if old != new), 5)
            problem = f"answers mostly come with another label in `{gold.name}` ({moves}), so the "
            problem += "two may be coded differently. Mend the file, or confirm that they are not"
            raise Point(problem, mapping(self.expected, gold.name))

    def _check_which_is_gold(self, reading: Reading) -> None:
        """Ask unless something says which field is the model's, since labels agree both ways."""
        found, gold = reading.prediction, reading.gold
        by_form = found.distribution or found.chance or found.holder or not gold.scalar
        told = self.told_gold or self.inquiry.path("choice") or self.inquiry.path("level")
        ours, theirs = found.name.less(gold.name), gold.name.less(found.name)
        scored = any(ours.subject & score.name.subject for score in found.scores)
        if by_form or told or self.apart or scored or ours.suggests("answer"):
            return
        if reading.verdict and ours.weight("gold") > 0 and found.answer is not gold:
            problem = f"`{found.name}` could be the model's answer, or the gold"
            raise Point(problem, mapping("choice", found.name), _without_answers(gold))
        if not (
            reading.verdict or (theirs.suggests("gold", "correct") and "pred" not in theirs.words)
        ):
            pairs = ((found.name, gold.name), (gold.name, found.name))
            ways = (mapping("choice", said) + mapping("expected", truth) for said, truth in pairs)
            raise Point(
                f"either `{found.name}` or `{gold.name}` could be the model's answer", *ways
            )

    def _check_score_is_its_own(self, found: Prediction) -> None:
        """Ask if many rows have the score without the answer, since it may be another's."""
        if not (found.answer and found.scores) or found.distribution or found.holder:
            return
        alone = (found.scores[0].chances > 0) & ~found.answer.present
        if alone.mean() < 1 - MOSTLY or self.inquiry.path("choice") or self.inquiry.path("level"):
            return
        ways = [
            mapping("choice", own.name) + mapping(self.correct, flag.name)
            for own in (other.answer for other in self.predictions)
            for flag in self.verdicts
            if own and own.present[alone].all() and own.name.subject == flag.name.subject
        ]
        ways += [
            mapping("choice", own.prediction.name) for own in self.ranked if own.prediction.answer
        ]
        problem = f"{counted(int(alone.sum()), 'row')} have `{found.scores[0].name}` and no "
        raise Point(f"{problem}`{found.name}`, so the score may be another answer's", *ways)

    def _check_passed_distributions(self, best: Reading) -> None:
        """Ask for the options' order if a distribution, given that, would say more than `best`."""
        found = best.prediction
        spreads = [own for own in self.predictions if own.distribution]
        if best.verdict or self.inquiry.is_off("confidence"):
            return
        if not found.signal:
            self._check_order(spreads, [best.gold])
        elif found.chance and not found.side:
            self._check_order([own for own in spreads if own.main.coded], [best.gold])

    def _check_order(self, predictions: list[Prediction], golds: list[Profile]) -> None:
        """Ask for the options' order, if answers and gold need only that to meet."""
        for found, gold in product(predictions, golds):
            if not self.inquiry.criteria and (criteria := _criteria(found.main, gold)):
                problem = f"one of `{found.name}` and `{gold.name}` has positions, and the other "
                problem += "has names. Check this order, which is the one that fits best"
                raise Point(problem, ("--criteria", ",".join(criteria)))

    def _missing(self) -> Point:
        """Say which fields a reading needs and the rows lack."""
        likely = [found for found in self.predictions if found.named]
        named = [gold for gold in self.golds if gold.name.of_gold or self.apart]
        self._check_order([found for found in likely if not found.chance], named)
        flags, lacking = [gold.name for gold in named if gold.binary], {}
        if likely or not named:
            lacking[self.expected] = "a gold label for these answers"
        if not likely:
            lacking["noul" if flags else "choice"] = "Jev's answer, or a chance of yes"
        if not (self.inquiry.is_off("confidence") or any(own.fractional for own in self.run)):
            lacking["confidence"] = "a score"
        ways = [mapping(self.correct, name) for name in flags if self.apart]
        ways += [sum(map(mapping, lacking), ()), *[("--labels", "FILE")] * ("expected" in lacking)]
        return Point(f"no field looks like {', nor like '.join(lacking.values())}", *ways)


def _points(reading: Reading) -> float:
    return reading.points


def _likelihood(reading: Reading) -> tuple[bool, ...]:
    """Rank a rival to offer: Jev's, one that fits, then by how surely it has a score of its own."""
    found = reading.prediction
    has_own = any(score.name.kinship(found.name) for score in found.scores) or not found.scores
    return "jev" in found.name.words, reading.fit > 0, bool(found.signal), bool(found.side), has_own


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


def _rivals(ranked: Sequence[Reading]) -> list[Reading]:
    """Return the best reading, those close to it, and those of other questions or models."""
    best, taken, found = ranked[0], set[Profile](), leading(ranked, _points)
    if not (best.fit or best.verdict or best.prediction.holder):
        # Names alone never outweigh an answer that agrees with the gold.
        found += [
            own for own in ranked if own.fit > 0 and own.prediction.named and own.gold is best.gold
        ]
    for reading in leading(ranked, _points, _FAR):
        own, gold = reading.prediction, reading.gold
        if taken.isdisjoint([*own.parts, own.signal]):
            taken.update(own.parts, own.scores, [gold])
            alike = bool(own.chance) == bool(best.prediction.chance) or gold is not best.gold
            as_sure = own.named and alike and gold.name.of_gold >= best.gold.name.of_gold
            whole = own.signal and bool(own.holder) >= bool(best.prediction.holder)
            found += (
                [reading] if whole and (as_sure or own.name.subject & gold.name.subject) else []
            )
    return distinct(found, lambda own: own.prediction.claim)


def _selected(ranked: Sequence[Reading], question: str) -> list[Reading]:
    """Return the readings whose prediction, or else whose gold, is named for a question."""
    return (
        [own for own in ranked if own.prediction.name.key == question]
        or [own for own in ranked if Name(question).words <= own.prediction.name.words]
        or [own for own in ranked if Name(question).words <= own.gold.name.words]
    )


def _way_to(reading: Reading, rivals: Sequence[Reading]) -> Arguments:
    found, question = reading.prediction, reading.prediction.name.key
    keyed = found.holder or ("." in found.name and question == reading.gold.name.key)
    if keyed and not question.isdecimal() and len(_selected(rivals, question)) == 1:
        return ("--question", question)
    if found.holder or found.chance:
        return mapping("actual" if found.holder else "noul", found.name)
    if found.answer is reading.gold:
        return _without_answers(reading.gold)
    if not found.answer:
        return mapping("probabilities", found.name) + mapping("choice", "off")
    mixed = any(other.prediction.chance for other in rivals)
    return mapping("choice", found.name) + (("--type", "choice") if mixed else ())


def _without_answers(flag: Profile) -> Arguments:
    """Return the way to let the flag of right answers stand in for the answers."""
    return mapping("choice", flag.name) + mapping("correct", flag.name)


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


def _usual_gold(answers: Profile, gold: Profile) -> dict[str, str]:
    """Return the gold label that each answer mostly comes with, if each has a different one."""
    together = Counter(zip(answers.labels, gold.labels, strict=True)).most_common()
    usual = {answer: label for (answer, label), _ in reversed(together) if answer and label}
    return usual if len(set(usual.values())) == len(usual) > 1 else {}


def _criteria(answers: Profile, gold: Profile) -> list[str]:
    """Return the name that each position mostly comes with, where only one side has names."""
    numbered, named = (answers, gold) if answers.coded else (gold, answers)
    # True and false are coded too, but they are no positions.
    in_words = not (named.binary or any(map(str.isdecimal, named.label_counts)))
    fitting = in_words and all(map(str.isdecimal, map(loosely, numbered.counts)))
    usual = _usual_gold(numbered, named) if fitting else {}
    places = positions(len(named.label_counts), int(NO not in usual))
    return [named.spelling(usual[own]) for own in places] if usual.keys() == {*places} else []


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
    usual = _usual_gold(distribution, answers)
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
