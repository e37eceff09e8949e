"""Takes the best reading of the rows, and asks where another is close or it is in doubt."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from jev_calibration.arrays import Floats
from jev_calibration.cli.init.inquiry import Arguments, Point, mapping
from jev_calibration.cli.init.names import NO, Name, distinct, leading, positions
from jev_calibration.cli.init.predictions import Prediction
from jev_calibration.cli.init.readings import Reading, Readings, usual_gold
from jev_calibration.cli.init.survey import MOSTLY, Profile, mean
from jev_calibration.errors import listing, quoted
from jev_calibration.text import counted, loosely

_FAR = 8
"""A reading that trails the best by this many points is not worth a word."""


def choose(readings: Readings) -> Reading:
    """Return the best reading. Ask where another comes close, and mention those passed over."""
    if not readings.ranked:
        raise _missing(readings)
    selected = _selected(readings.ranked, question := readings.inquiry.question or "")
    rivals = _rivals(ranked := selected or readings.ranked)
    listed = [found.main for found in readings.predictions]
    rivals.sort(key=lambda own: listed.index(own.prediction.main))
    rivals.sort(key=_likelihood, reverse=True)
    ways = [_way_to(own, rivals) for own in rivals]
    if not selected and (rivals[1:] or "answers." in ranked[0].prediction.name):
        raise Point(f"no row with gold answers {quoted(question)}", *ways)
    if rivals[1:]:
        raise Point("the rows hold the answers of several questions or models", *ways)
    best = _with_gold(readings, [own for own in ranked if own.prediction is ranked[0].prediction])
    _check_which_is_gold(readings, best)
    _check_score_is_its_own(readings, best.prediction)
    _check_passed_distributions(readings, best)
    read = (*best.prediction.parts, *best.prediction.scores, best.gold)
    for other in distinct(leading(ranked, _points, _FAR), lambda own: own.prediction.claim)[1:]:
        if (found := other.prediction).named and found.main not in read and other.fit > 0:
            way = _way_to(other, [best, other])
            readings.inquiry.passed_over[way] = f"`{found.name}` also fits as the answer"
    return best


def _with_gold(readings: Readings, same: list[Reading]) -> Reading:
    """Return the best of one prediction's readings, which differ in their gold."""

    def way(reading: Reading) -> Arguments:
        role = readings.correct if reading.verdict else readings.expected
        return mapping(role, reading.gold.name)

    # A flag that says where another reading is right bears it out, and is no rival gold.
    outcomes = {own.right.tobytes() for own in same if own.fit > 0}
    same = [own for own in same if own.gold.flags().tobytes() not in outcomes] or same
    best, *others = same = distinct(same, lambda own: own.right.tobytes())
    if len(close := leading(same, _points)) > 1:
        names = " or ".join(own.gold.name for own in close)
        raise Point(f"gold could be {names}, and they differ", *map(way, close))
    for other in (own for own in others if own.fit > 0 or not best.fit):
        readings.inquiry.passed_over[way(other)] = f"`{other.gold.name}` also fits as gold"
    if not (best.verdict or readings.told_gold):
        _check_gold(readings, best.prediction, best.gold, best.right)
    return best


def _check_gold(readings: Readings, found: Prediction, gold: Profile, right: Floats) -> None:
    """Ask if the run's own `correct` disagrees, or if answers and gold seem coded apart."""
    flags = [own for own in readings.verdicts if own.name.subject <= found.name.subject]
    gaps = {own.name: abs(own.flags() - right) for own in flags if "correct" in own.name.words}
    if gaps and min(map(mean, gaps.values())) > 0.02:
        rows, ids = np.flatnonzero(gaps[name := min(gaps)] == 1), readings.run.get(readings.id)
        example = f", such as case {quoted(ids.texts[rows[0]])}" if ids else ""
        problem = f"`{name}` does not say whether `{found.name}` fits `{gold.name}` in "
        problem += f"{counted(len(rows), 'row')}{example}. Mend the file, or turn one off"
        raise Point(problem, mapping(readings.expected, "off"), mapping(readings.correct, "off"))
    usual = {} if found.chance else usual_gold(found.main, gold)
    if usual and mean(gold.matches(found.main.renamed(usual))) > mean(right) + 0.25:
        moves = listing((f"{old} with {new}" for old, new in usual.items() if old != new), 5)
        problem = f"answers mostly come with another label in `{gold.name}` ({moves}), so the "
        problem += "two may be coded differently. Mend the file, or confirm that they are not"
        raise Point(problem, mapping(readings.expected, gold.name))


def _check_which_is_gold(readings: Readings, reading: Reading) -> None:
    """Ask which field is the model's, unless a name or a score says. A swap fits just as well."""
    found, gold = reading.prediction, reading.gold
    by_form = found.distribution or found.chance or found.holder or not gold.scalar
    told = readings.told_gold or readings.told_answer
    ours, theirs = found.name.less(gold.name), gold.name.less(found.name)
    scored = any(ours.subject & score.name.subject for score in found.scores)
    if by_form or told or readings.apart or scored or ours.suggests("answer"):
        return
    if reading.verdict and ours.weight("gold") > 0 and found.answer is not gold:
        problem = f"`{found.name}` could be the model's answer, or the gold"
        raise Point(problem, mapping("choice", found.name), _without_answers(gold))
    plainly_gold = theirs.suggests("gold", "correct") and "pred" not in theirs.words
    if not (reading.verdict or plainly_gold):
        pairs = ((found.name, gold.name), (gold.name, found.name))
        ways = (mapping("choice", said) + mapping("expected", truth) for said, truth in pairs)
        raise Point(f"the model's answer could be `{found.name}` or `{gold.name}`", *ways)


def _check_score_is_its_own(readings: Readings, found: Prediction) -> None:
    """Ask if many rows have the score without the answer, since it may be another's."""
    if not (found.answer and found.scores) or found.distribution or found.holder:
        return
    alone = (found.scores[0].chances > 0) & ~found.answer.present
    if alone.mean() < 1 - MOSTLY or readings.told_answer:
        return
    ways = [
        mapping("choice", own.name) + mapping(readings.correct, flag.name)
        for own in (other.answer for other in readings.predictions)
        for flag in readings.verdicts
        if own and own.present[alone].all() and own.name.subject == flag.name.subject
    ]
    ways += [
        mapping("choice", own.prediction.name) for own in readings.ranked if own.prediction.answer
    ]
    problem = f"{counted(int(alone.sum()), 'row')} have `{found.scores[0].name}` and no "
    raise Point(f"{problem}`{found.name}`, so the score may be another answer's", *ways)


def _check_passed_distributions(readings: Readings, best: Reading) -> None:
    """Ask for the options' order if a distribution, given that, would say more than `best`."""
    found = best.prediction
    spreads = [own for own in readings.predictions if own.distribution]
    if best.verdict or readings.inquiry.is_off("confidence"):
        return
    if not found.signal:
        _check_order(readings, spreads, [best.gold])
    elif found.chance and not found.side:
        _check_order(readings, [own for own in spreads if own.main.coded], [best.gold])


def _check_order(readings: Readings, predictions: list[Prediction], golds: list[Profile]) -> None:
    """Ask for the options' order, if answers and gold need only that to meet."""
    for found, gold in product(predictions, golds):
        if not readings.inquiry.criteria and (criteria := _criteria(found.main, gold)):
            problem = f"one of `{found.name}` and `{gold.name}` has positions, and the other "
            problem += "has names. Check this order, which is the one that fits best"
            raise Point(problem, ("--criteria", ",".join(criteria)))


def _missing(readings: Readings) -> Point:
    """Say which fields a reading needs and the rows lack."""
    likely = [found for found in readings.predictions if found.named]
    named = [gold for gold in readings.golds if gold.name.of_gold or readings.apart]
    _check_order(readings, [found for found in likely if not found.chance], named)
    flags, lacking = [gold.name for gold in named if gold.binary], {}
    if likely or not named:
        lacking[readings.expected] = "a gold label for these answers"
    if not likely:
        lacking["noul" if flags else "choice"] = "Jev's answer, or a chance of yes"
    if not (readings.inquiry.is_off("confidence") or any(own.fractional for own in readings.run)):
        lacking["confidence"] = "a score"
    ways = [mapping(readings.correct, name) for name in flags if readings.apart]
    ways.append(sum(map(mapping, lacking), ()))
    if "expected" in lacking:
        ways.append(("--labels", "FILE"))
    return Point(f"no field looks like {', nor like '.join(lacking.values())}", *ways)


def _points(reading: Reading) -> float:
    return reading.points


def _likelihood(reading: Reading) -> tuple[bool, ...]:
    """Rank a rival to offer: Jev's, one that fits, then by how surely it has a score of its own."""
    found = reading.prediction
    has_own = any(score.name.kinship(found.name) for score in found.scores) or not found.scores
    return "jev" in found.name.words, reading.fit > 0, bool(found.signal), bool(found.side), has_own


def _rivals(ranked: Sequence[Reading]) -> list[Reading]:
    """Return the best reading, those close to it, and those of other questions or models."""
    best, taken, found = ranked[0], set[Profile](), leading(ranked, _points)
    unnamed = best.prediction.chance and not (best.prediction.named or best.prediction.side)
    if (unnamed or not best.fit) and not (best.verdict or best.prediction.holder):
        # The best rests on its names alone or on its fit alone, so offer any that has both.
        agreeing = (own for own in ranked if own.fit > 0 and own.gold is best.gold)
        found += [own for own in agreeing if own.prediction.named]
    for reading in leading(ranked, _points, _FAR):
        own, gold = reading.prediction, reading.gold
        if taken.isdisjoint([*own.parts, own.signal]):
            taken.update(own.parts, own.scores, [gold])
            alike = bool(own.chance) == bool(best.prediction.chance) or gold is not best.gold
            as_sure = own.named and alike and gold.name.of_gold >= best.gold.name.of_gold
            whole = own.signal and bool(own.holder) >= bool(best.prediction.holder)
            if whole and (as_sure or own.name.subject & gold.name.subject):
                found.append(reading)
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


def _criteria(answers: Profile, gold: Profile) -> list[str]:
    """Return the name that each position mostly comes with, where only one side has names."""
    numbered, named = (answers, gold) if answers.coded else (gold, answers)
    # True and false are coded too, but they are no positions.
    in_words = not (named.binary or any(map(str.isdecimal, named.label_counts)))
    fitting = in_words and all(map(str.isdecimal, map(loosely, numbered.counts)))
    usual = usual_gold(numbered, named) if fitting else {}
    places = positions(len(named.label_counts), int(NO not in usual))
    return [named.spelling(usual[own]) for own in places] if usual.keys() == {*places} else []
