"""Gathers the predictions of a run whose answers and scores are fields of their own."""

from collections.abc import Sequence

from msgspec.structs import replace

from jev_calibration.cli.init.gold import GoldFinder, holds_votes
from jev_calibration.cli.init.inquiry import Inquiry, distinct_fields
from jev_calibration.cli.init.names import (
    SCORE_ROLES,
    SURELY_GOLD,
    best,
    is_answer_name,
    is_confidence,
    is_score_name,
    kinship,
    last_key,
    leaning,
    only_suggests,
    shared,
    subject,
    suggests,
)
from jev_calibration.cli.init.predictions import Prediction
from jev_calibration.cli.init.profile import Profile
from jev_calibration.cli.init.spreads import distributions, members_of
from jev_calibration.cli.init.survey import Survey

_FAVOURED = 0.8
"""How often an answer is its distribution's likeliest option, at the least."""


class FlatPredictions:
    def __init__(self, run: Survey, id: str, golds: GoldFinder, inquiry: Inquiry) -> None:
        self._run, self._id, self._golds, self._inquiry = run, id, golds, inquiry
        self._spreads = [
            spread
            for spread in distributions(run, inquiry)
            if inquiry.path("probabilities") or not (holds_votes(spread) or spread is golds.settled)
        ]

    def find(self) -> list[Prediction]:
        inquiry, run = self._inquiry, self._run
        if chance := inquiry.settled("noul", run):
            return [Prediction(name=chance.name, chance=chance)]
        settled = inquiry.settled("choice", run) or inquiry.settled("level", run)
        answers = [*filter(None, [settled]), *self._answers()]
        spreads = [spread for spread in self._spreads if self._names_options(spread, answers)]
        scores = [score for score in self._scores(spreads) if score is not settled]
        found = _assembled(answers, spreads, scores)
        given = [inquiry.settled(role, run) for role in ("confidence", "probability")]
        for prediction in found:
            prediction.scores = [*filter(None, given)] or prediction.scores
        if settled:
            own = next(own for own in found if own.answer and own.labels == settled.labels)
            return [replace(own, name=settled.name, answer=settled)]
        if inquiry.path("probabilities") and spreads:
            return found[:1]
        return found + self._chances(scores, found) * (inquiry.type in (None, "noul"))

    def _answers(self) -> list[Profile]:
        """Those that share their labels with a field that is more like gold."""
        fields = [field for field in self._run if self._may_be_answer(field)]
        fitting = [
            field
            for field in fields
            if self._golds.pair(Prediction(name=field.name, answer=field)).gold
            or (is_answer_name(field.name) and self._is_likeliest(field))
        ]
        if named := [field for field in fitting if is_answer_name(field.name)]:
            return named
        if any(self._names_options(spread, fitting) for spread in self._spreads):
            fitting = list(filter(self._is_likeliest, fitting))
        has_chance = any(suggests(field.name, "yes") and field.fractional for field in self._run)
        if fitting or has_chance or self._inquiry.type == "noul":
            return fitting
        # A field that never varies and fits no gold is a setting, such as `response_model`.
        varied = [field for field in fields if len(field.label_counts) > 1 or not self._golds.named]
        named = [field for field in varied if is_answer_name(field.name)]
        return best(named, lambda field: -leaning(field.name))

    def _may_be_answer(self, field: Profile) -> bool:
        return (
            field.scalar
            and field.name != self._id
            and field is not self._golds.settled
            and leaning(field.name) < SURELY_GOLD
            and not only_suggests(field.name, "arm")
            and not suggests(last_key(field.name), "correct", "error", "status", *SCORE_ROLES)
            and field.categorical
        )

    def _is_likeliest(self, field: Profile) -> bool:
        return any(spread.agreement(field.labels) >= 0.99 for spread in self._spreads)

    def _names_options(self, spread: Profile, answers: Sequence[Profile]) -> bool:
        """`p1`, `p2` and `p3` add up too, but they are the likeliest options' probabilities."""
        return bool(
            self._inquiry.path("probabilities")
            or any(spread.agreement(answer.labels) >= _FAVOURED for answer in answers)
            or self._golds.pair(Prediction(name=spread.name, distribution=spread)).gold
            or (not answers and spread.name in self._run.fields)
        )

    def _scores(self, spreads: Sequence[Profile]) -> list[Profile]:
        """Numbers in range. Those that are only 0 and 1, or out of 100, need a score's name."""
        taken = {path for spread in spreads for path in members_of(spread, self._run).values()}
        return [
            field
            for field in self._run
            if field.scale
            and field.name not in taken
            and field is not self._golds.settled
            and not (field.binary and leaning(field.name) > 0)
            and ((field.scale == 1 and field.fractional) or is_score_name(last_key(field.name)))
        ]

    def _chances(self, scores: Sequence[Profile], selected: list[Prediction]) -> list[Prediction]:
        """Beside a selected answer, a score is another question's only with gold of its own."""
        paired = [owner for owner in selected if self._golds.pair(owner).gold]
        claimed = [
            score
            for owner in selected
            for score in owner.scores
            if subject(score.name) <= subject(owner.name)
            or is_confidence(score.name)
            or (owner in paired and shared(owner.name, score.name))
        ]
        lone = [
            Prediction(name=score.name, chance=score) for score in scores if score not in claimed
        ]
        labelled = [
            chance
            for chance in lone
            if any(shared(chance.name, gold.name) for gold in self._golds.pair(chance).gold)
        ]
        if selected:
            return labelled or [
                chance for chance in lone if not paired and self._golds.pair(chance).gold
            ]
        named = [chance for chance in lone if is_score_name(chance.name)]
        if not any(subject(chance.name) for chance in named):
            named = best(named, lambda chance: suggests(chance.name, "yes"))
        return [chance for chance in lone if chance in named or chance in labelled] or lone


def _assembled(
    answers: Sequence[Profile], spreads: Sequence[Profile], scores: Sequence[Profile]
) -> list[Prediction]:
    """Give each distribution the answer that it favours, and each score the answer it is kin to."""
    found = [_with_answer(spread, answers) for spread in spreads]
    used = [prediction.labels for prediction in found if prediction.answer]
    plainest_first = sorted(
        answers,
        key=lambda field: (leaning(field.name) >= 0, not suggests(field.name, "label", "either")),
    )
    found += [
        Prediction(name=answer.name, answer=answer)
        for answer in distinct_fields(plainest_first)
        if answer.labels not in used
    ]
    for score in scores:
        for owner in _owners(score, found):
            owner.scores = [*owner.scores, score]
    return found


def _with_answer(spread: Profile, answers: Sequence[Profile]) -> Prediction:
    def fit(answer: Profile) -> tuple[float, ...]:
        agreement = round(spread.agreement(answer.labels), 2)
        return agreement, kinship(answer.name, spread.name), -leaning(answer.name)

    answer = max(answers, key=fit, default=None)
    answer = answer if answer and fit(answer)[0] >= _FAVOURED else None
    return Prediction(name=(answer or spread).name, answer=answer, distribution=spread)


def _owners(score: Profile, predictions: Sequence[Prediction]) -> list[Prediction]:
    return best(predictions, lambda owner: kinship(owner.name, score.name))
