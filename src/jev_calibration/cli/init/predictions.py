"""Lists all that a model may have said in some rows, whatever the gold."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from msgspec import Struct

from jev_calibration.cli.init.inquiry import Inquiry
from jev_calibration.cli.init.names import NO, YES, Name, canonical, positions
from jev_calibration.cli.init.survey import MOSTLY, Profile, Survey, known, mean
from jev_calibration.contract.sections import Primitive
from jev_calibration.formats import TYPE_NAMES
from jev_calibration.sources.batch import STAR, starred

SCORE_ROLES = ("probability", "confidence")
FLAT_ROLES = ("choice", "level", "noul", "probabilities", *SCORE_ROLES)

_BREAK = re.compile(r"^|(?<=[\W_])(?=[^\W_])|(?<=[^\W_])(?=[\W_])|(?<=[a-z])(?=[A-Z\d])")


class Prediction(Struct, frozen=True):
    """An answer, a distribution or both, or else a chance of yes."""

    answer: Profile | None = None
    distribution: Profile | None = None
    scores: Sequence[Profile] = ()
    """The numbers that may be the answer's confidence or probability, the likeliest first."""
    named: bool = True
    """Whether its form, its name or the user says that it is a model's."""
    chance: Profile | None = None
    side: str | None = None
    """The answer that the chance was seen to be of."""
    holder: Name | None = None
    """The object that holds it all, as Jev's API returns it."""
    primitive: Primitive | None = None

    @property
    def parts(self) -> list[Profile]:
        return [part for part in (self.chance, self.answer, self.distribution) if part]

    @property
    def main(self) -> Profile:
        return self.parts[0]

    @property
    def name(self) -> Name:
        return self.holder or self.main.name

    @property
    def signal(self) -> Profile | None:
        return self.chance or self.distribution or next(iter(self.scores), None)

    @property
    def options(self) -> list[str]:
        listed = self.distribution.options if self.distribution else ()
        return [*map(canonical, listed), *(self.answer.label_counts if self.answer else ())]

    @property
    def claim(self) -> tuple[object, ...]:
        """What the model said, which is the same for a copy, or the chance of the other side."""
        # Numbering labels as they first appear makes names and codes for them the same.
        labels: Sequence[object] = self.main.labels
        if self.chance:
            labels = np.sign(known(self.chance.chances - 0.5).round(3)).tolist()
        places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        sureness = self.signal and abs(self.signal.chances - 0.5).round(3).tobytes()
        question = self.holder and self.holder.key
        return question, bool(self.chance), tuple(map(places.get, labels)), sureness


def predictions_in(run: Survey, labels: set[str], inquiry: Inquiry) -> list[Prediction]:
    """List the predictions that fit what the user has said. `labels` are all that may be gold."""
    told = {role: own for role in FLAT_ROLES if (own := inquiry.settled(role, run))}
    noul, holder = "noul" in told or inquiry.type == "noul", inquiry.path("actual")
    found = [own for own in answer_objects(run) if (own.chance or not noul) and not told]
    if holder and found:
        return [own for own in found if own.name.within(holder)]
    rest = run.without(*(own.name for own in found))
    settled, stated = told.get("choice") or told.get("level"), told.get("probabilities")
    answers = [settled] if settled else inquiry.candidates("choice", run, _answers(rest))
    named = [own for own in answers if own.name.weight("answer") > 1]
    spreads = [] if noul or inquiry.path("probabilities") else _distributions(rest, labels)
    # Unless an answer is on record beside them, the chances of yes and no are a Noul's.
    spreads = [own for own in spreads if named or inquiry.type or not _yes_no(own)]
    spreads += [stated] if stated and not noul else []
    whole = [own.name for own in spreads if own.scale != "sum" and not _is_ranking(own)]
    columns = (starred(name, run.fields).values() for name in whole if STAR in name)
    rest = rest.without(*whole, *chain.from_iterable(columns))
    answers = [own for own in answers if own is settled or own.name in rest.fields]
    given = [told[role] for role in ("noul", *SCORE_ROLES) if role in told]
    scores = given or [field for field in rest if _may_be_score(field, inquiry)]
    chances = [_as_chance(score, answers, bool(given)) for score in scores]
    if noul:
        return found + chances
    for answer in answers:
        fitting = (own for own in spreads if (settled and stated) or favours(own, answer, 0.8))
        spread = max(fitting, key=lambda own: mean(own.matches(answer)), default=None)
        if spread or not stated:
            its = given or scores_of(answer, scores, named, labels)
            is_named = bool(settled or spread) or answer.name.weight("answer") > 0
            found.append(Prediction(answer, spread, its, is_named))
    for spread in [] if settled else spreads:
        found.append(Prediction(None, spread, given or scores_of(spread, scores, named, labels)))
    if inquiry.type or told.keys() - {"choice"}:
        return found
    # A confidence is some answer's, unless it shows itself to be a chance of yes.
    owned = [own for own in chances if (named or whole) and _is_confidence(own.main)]
    return found + [own for own in chances if own.side or not (told or own in owned)]


def answer_objects(survey: Survey) -> Iterator[Prediction]:
    """Yield the objects that look like Jev's answer as the API returns it."""
    for path in dict.fromkeys(Name(own.rpartition(".")[0]) for own in survey.fields if "." in own):
        keys = ("type", "choice", "level", "score", "noul", *SCORE_ROLES)
        parts = ((key, survey.fields.get(f"{path}.{key}")) for key in keys)
        part = {key: own for key, own in parts if own and own.counts}.get
        stated = next(iter(kind.commonest(1)), "") if (kind := part("type")) else ""
        spread = survey.fields.get(f"{path}.probabilities") or survey.get(f"{path}.probabilities.*")
        spread, answer = spread if spread and spread.shares else None, part("choice")
        scores = [score for role in SCORE_ROLES if (score := part(role))]
        if chance := part("noul") or (
            TYPE_NAMES.get(stated, stated) == "noul" and part("probability")
        ):
            yield Prediction(chance=chance, holder=path, primitive="noul")
        elif stated == "score" or (part("score") and spread and not answer):
            if (answer := part("level") or answer or (None if spread else part("score"))) or spread:
                yield Prediction(answer, spread, scores, holder=path, primitive="score")
        elif (answer and (spread or scores)) or (stated == "choice" and (answer or spread)):
            yield Prediction(answer, spread, scores, holder=path, primitive="choice")


def role_of(score: Profile) -> str:
    named = score.name.suggests("probability") and not score.name.suggests("confidence")
    return "probability" if named else "confidence"


def score_points(score: Profile, answer: Name) -> float:
    return score.name.weight("score") + score.name.kinship(answer)


def holds_votes(field: Profile) -> bool:
    """Whether people, and not a model, gave its number for each option."""
    if not field.shares or field.name.weight("gold") < (4 if field.name.of_score else 2):
        return False
    # Ones and noughts that do not add up are each question's own gold.
    return field.scale in (1, 100) or (dict in field.kinds and bool((field.shares.value > 1).any()))


def favours(distribution: Profile, answer: Profile, mostly: float = 0.95) -> bool:
    """Whether an answer is the likeliest option, or one of two options cut at some threshold."""
    first, *others = distribution.options or [""]
    two_sided = len(others) == 1 and len(answer.label_counts) == 2
    cut = two_sided and side_of(distribution.member(first), answer) == canonical(first)
    return cut or mean(distribution.matches(answer)) >= mostly


def side_of(score: Profile, answer: Profile) -> str | None:
    """Return the answer that a score is the chance of, if it parts two answers at some threshold.

    The probability of whichever answer was selected does not, and never falls under a half.
    """
    if len(labels := answer.label_counts) != 2:
        on_side = [*labels] == [YES if mean(score.chances) >= 0.5 else NO]
        named = answer.name.weight("answer") > 0 and role_of(score) == "probability"
        return YES if on_side and named else None
    sides = {label: np.sort(known(score.chances[answer.flags(label) == 1])) for label in labels}
    (_, lows), (high, highs) = sorted(sides.items(), key=lambda side: mean(side[1]))
    # A few strays on either side are let through.
    parted = len(lows) and len(highs) and lows[-1 - len(lows) // 50] <= highs[len(highs) // 50]
    # A failed call may hold a placeholder with a confidence of 0.
    placeholders = not lows.any() and score.name.suggests("confidence")
    return high if parted and lows[0] < min(0.5, highs[-1] - 0.1) and not placeholders else None


def _answers(run: Survey) -> Iterator[Profile]:
    """Yield the fields that may be a model's answer, the most plainly named first."""
    # A list that may be empty holds several yeses, and its first is no answer.
    sets = (own.name for own in run if [] in own.cells and len(own.codes) > 1)
    for field in sorted(run.without(*sets), key=lambda own: -own.name.weight("answer")):
        other = field.name.key.suggests("error", "status", *SCORE_ROLES) or field.fractional
        if field.scalar and field.name.weight("answer") >= 0 and not other and field.categorical:
            # A number that never varies is a setting or a count, unless it is plainly the answer.
            setting = len(field.label_counts) < 2 and field.coded and field.name.key.subject
            yield from [] if setting else [field]


def _yes_no(distribution: Profile) -> bool:
    in_words = not any(map(str.isdecimal, options := distribution.options))
    return in_words and {*map(canonical, options)} == {NO, YES} and distribution.scale in (1, 100)


def _is_ranking(numbers: Profile) -> bool:
    """Whether they are numbered and the first is always largest, as the likeliest few are."""
    numbered = all(option[-1:].isdecimal() for option in numbers.options)
    return numbered and numbers.commonest(2) == [*map(canonical, numbers.options[:1])]


def _as_chance(chance: Profile, answers: Sequence[Profile], settled: bool) -> Prediction:
    sides = ((own, side_of(chance, own)) for own in answers if not own.name.of_gold)
    answer, side = next((pair for pair in sides if pair[1]), (None, None))
    return Prediction(answer, named=settled or chance.name.of_score, chance=chance, side=side)


def _is_confidence(score: Profile) -> bool:
    """Whether it is named as one, or never falls under a half and is not named for yes."""
    high = known(score.chances).min(initial=1) >= 0.5 and not score.name.suggests("yes")
    return score.name.key.suggests("confidence") or high


def _may_be_score(field: Profile, inquiry: Inquiry) -> bool:
    """Whether it is in range. Numbers that are only 0 and 1, or out of 100, need a score's name."""
    if not (field.scalar and field.scale) or inquiry.is_off(role_of(field)):
        return False
    named = field.name.key.of_score and not (field.binary and field.name.of_gold)
    return named or (field.scale == 1 and field.fractional and not field.binary)


def scores_of(
    owner: Profile, scores: list[Profile], answers: list[Profile], labels: set[str]
) -> list[Profile]:
    """Return the numbers that are named as this answer's score, and not as another's."""
    options = {Name(label).words for label in labels if not label.isdecimal()} - {frozenset()}
    subject = owner.name.subject
    has_own = subject and any(own.name.kinship(owner.name) for own in scores)
    exact = any(own.name.subject == subject for own in scores)
    highest = max((mean(own.chances) for own in scores if own.name.of_score), default=0)

    def fits(score: Profile) -> bool:
        name, kin = score.name, score.name.kinship(owner.name)
        closer = any(name.kinship(own.name) > kin for own in answers if own.share_in(labels))
        # Beside `svm_l1_conf`, which is plainly its own, `svm_l2_conf` is another model's.
        closer |= bool(exact and name.subject - subject and subject - name.subject)
        of_option = any(Name(key).subject in options for key in name.split("."))
        # A runner-up's probability is low, and a grader's score is 0 or 1.
        low = mean(score.chances) < min(0.25, highest)
        odd = score.binary or (low and name.less(owner.name).subject)
        foreign = closer or of_option or (has_own and name.subject and not kin)
        return name.weight("score") > 0 and not foreign and (not odd or name.suggests("confidence"))

    return sorted(filter(fits, scores), key=lambda score: -score_points(score, owner.name))


def _distributions(run: Survey, labels: set[str]) -> list[Profile]:
    """Return those in one field, and those spread over fields that are named for the options."""
    found = [field for field in run if field.distribution and not field.counted]
    rest = run.without(*(own.name for own in found))
    columns = {own.name for own in rest if own.scale or (own.numeric and own.name.of_logits)}
    patterns, sets = set[str](), {}
    for name in columns:
        start, key = name.removesuffix(name.key), name.key
        closing = key[len(key.rstrip(")]")) :]
        for place in (own.start() for own in _BREAK.finditer(key)):
            patterns |= {start + key[:place] + STAR + closing, start + STAR + key[place:]}
    # Of two patterns for the same fields, the longer leaves the bare options.
    for pattern in sorted(patterns, key=lambda own: (len(own), own)):
        members = starred(pattern, run.fields)
        for options in (positions(len(members)) if "0" in members else (), labels):
            named = {own: path for own, path in members.items() if canonical(own) in options}
            sets[frozenset(named.values())] = pattern.replace(STAR, f"{STAR}({'|'.join(named)})")
        sets[frozenset(members.values())] = pattern
    for paths, pattern in sets.items():
        if len(paths) > 1 and paths <= columns and _add_up(own := [*map(run.require, paths)]):
            # Ones and noughts alone are how an input's category is often coded.
            one_hot = all(column.binary and column.name.weight("chance") <= 0 for column in own)
            found += [] if one_hot else [run.require(pattern)]
    return [field for field in found if not holds_votes(field)]


def _add_up(columns: Sequence[Profile]) -> bool:
    """Whether they are one distribution. Unrelated scores may share a prefix too."""
    numbers, slack = np.array([own.numbers for own in columns]), 0.02 + 0.005 * len(columns)
    sums = np.nansum(numbers, axis=0)[~np.isnan(numbers).all(axis=0)]
    whole = any(mean(abs(sums / total - 1) <= slack) >= MOSTLY for total in (1, 100))
    return whole or all(own.scale == "log" or own.name.of_logits for own in columns)
