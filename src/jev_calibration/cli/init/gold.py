"""Finds the gold labels of a prediction: the field that shares its labels and agrees with it."""

from collections import Counter

import numpy as np
from msgspec import Struct

from jev_calibration.cli.init.inquiry import Inquiry
from jev_calibration.cli.init.names import (
    SCORE_ROLES,
    SURELY_GOLD,
    best,
    is_answer_name,
    is_score_name,
    last_key,
    leaning,
    only_suggests,
    shared,
    suggests,
    words,
)
from jev_calibration.cli.init.positions import in_terms_of, possible_orders
from jev_calibration.cli.init.predictions import Prediction, answer_objects, likelier_side
from jev_calibration.cli.init.profile import MOSTLY, YES, Labels, Profile, canonical, trend
from jev_calibration.cli.init.survey import Survey
from jev_calibration.contract.sections import is_off

_LEAST_KAPPA = 0.15


class Pair(Struct, frozen=True):
    prediction: Prediction
    gold: list[Profile]
    """The fields that fit equally well. A run that only says what was correct has none."""
    criteria: list[str] = []
    """The options in order, where answers or gold are positions."""

    @property
    def names(self) -> list[str]:
        return [self.prediction.name, *(gold.name for gold in self.gold)]

    def answers(self, gold: Profile) -> Labels:
        """Spelt as gold spells them."""
        return in_terms_of(gold, self.prediction.labels, self.criteria)


class GoldFinder:
    def __init__(self, run: Survey, labels: Survey | None, id: str, inquiry: Inquiry) -> None:
        """`labels` has a row for each of the run's."""
        self._run, self._id, self._inquiry = run, id, inquiry
        self._apart = labels is not None
        self.role = "labels.expected" if self._apart else "expected"
        self.settled = inquiry.settled(self.role, labels or run)
        self.candidates = [self.settled] if self.settled else self._candidates(labels or run)

    @property
    def named(self) -> list[Profile]:
        """The candidates that are gold by their names, or by the user's word."""
        return [gold for gold in self.candidates if leaning(gold.name) > 0 or gold is self.settled]

    def pair(self, prediction: Prediction) -> Pair:
        criteria = {
            gold: self._fit(prediction, gold)
            for gold in self.candidates
            if gold not in prediction.parts
        }
        fitting = [gold for gold in criteria if criteria[gold] is not None or gold is self.settled]
        fitting = best(fitting, lambda gold: self._rank(prediction, gold))
        fitting.sort(key=lambda gold: -leaning(gold.name))
        given = self._inquiry.criteria
        return Pair(prediction, fitting, (criteria[fitting[0]] or given) if fitting else given)

    def ask(self) -> None:
        otherwise = [] if self._apart else [("--labels", "FILE")]
        self._inquiry.lacks(self.role, "a gold label for these answers", *otherwise)

    def _candidates(self, survey: Survey) -> list[Profile]:
        """Where some field is named like gold, a label that is not is another model's answer."""
        if is_off(self._inquiry.path(self.role) or ""):
            return []
        holders = [found.name for found in answer_objects(survey)]
        holders += [field.name for field in survey if field.total]
        inside = tuple(f"{name}." for name in holders)
        taken = [] if self._apart else [self._id, *self._inquiry.paths]
        fields = [
            field
            for field in survey
            if field.name not in taken and not field.name.startswith(inside) and _may_be_gold(field)
        ]
        scores = [field for field in survey if field.scale and field.fractional and not self._apart]
        # A flag that a score decides alone is the application's answer.
        named = [field for field in fields if leaning(field.name) > 0]
        if any(field.scalar for field in named):
            return named
        return named + [
            field
            for field in fields
            if (not named or (field.binary and field not in named))
            and not any(likelier_side(score, field) for score in scores)
        ]

    def _rank(self, prediction: Prediction, gold: Profile) -> tuple[object, ...]:
        parent, asked = gold.name.rpartition(".")[0], words(self._inquiry.question or "")
        return (
            gold in self.named and gold.scalar,
            gold.agreement(prediction.labels) < 1 or leaning(gold.name) >= SURELY_GOLD,
            shared(gold.name, prediction.name),
            bool(parent) and last_key(gold.name) == last_key(prediction.name),
            bool(asked) and asked <= words(gold.name),
            bool(parent) and parent == self._id.rpartition(".")[0],
        )

    def _fit(self, prediction: Prediction, gold: Profile) -> list[str] | None:
        """The criteria under which gold shares the prediction's labels, or None if it does not."""
        sparse = 2 * gold.filled < self._run.rows and not self._apart and gold not in self.named
        if sparse or not np.isfinite(gold.matches(prediction.labels)).any():
            return None
        if prediction.chance:
            return [] if self._fits_chance(prediction.chance, gold) else None
        given = self._inquiry.criteria
        orders = [given] if given else possible_orders(prediction, gold, self._run)
        return next((order for order in orders if self._fits_labels(prediction, gold, order)), None)

    def _fits_labels(self, prediction: Prediction, gold: Profile, criteria: list[str]) -> bool:
        """Names vouch for a pair that agrees little, as a poor model's does. Else it must agree."""
        answer, answers = prediction.answer, in_terms_of(gold, prediction.labels, criteria)
        counts = Counter(filter(None, answers))
        known = sum(counts[label] for label in gold.label_counts) / max(counts.total(), 1)
        covered = gold.share_in(map(str, in_terms_of(gold, list(prediction.options), criteria)))
        if covered < (MOSTLY if not answer and gold.coded else 0.05) or max(known, covered) < 0.5:
            return False
        lean = leaning(answer.name) if answer and not prediction.holder else -1
        if lean > leaning(gold.name) and not self._apart and gold is not self.settled:
            return False
        vouched = not answer or is_answer_name(answer.name) or 0 < lean < leaning(gold.name)
        # Any small numbers fit some order of the options, so a guessed order has to agree.
        if gold in self.named and vouched and criteria in ([], self._inquiry.criteria):
            return True
        if gold.agreement(answers) == 1 and not self._apart and gold not in self.named:
            return False
        in_words = vouched and not gold.coded and (self._apart or gold.agreement(answers) >= 0.5)
        return in_words or gold.kappa(answers) >= _LEAST_KAPPA

    def _fits_chance(self, chance: Profile, gold: Profile) -> bool:
        two = [label for label, _ in gold.label_counts.most_common(2)]
        several = not gold.scalar and not gold.shares and max(map(len, gold.label_sets)) > 1
        yes = set(map(canonical, self._inquiry.yes))
        if several or not (gold.share_in(yes) if yes else gold.share_in(two) >= MOSTLY):
            return False
        # Words under a name such as `label_source` may only describe the label.
        plain = (
            gold.binary
            or gold is self.settled
            or only_suggests(gold.name, "gold", "label", "either")
        )
        if gold in self.named and (
            (plain and is_score_name(chance.name)) or shared(chance.name, gold.name)
        ):
            return True
        only_flag = self._apart and gold.binary and len(self.candidates) == 1
        if only_flag and is_score_name(chance.name):
            return True
        return trend(chance.chances, gold.flags(YES if gold.binary else two[0])) != 0


def holds_votes(field: Profile) -> bool:
    """Of a field with a number for each option: whether people gave them, and not a model."""
    return leaning(field.name) >= (SURELY_GOLD if suggests(field.name, *SCORE_ROLES) else 1)


def _may_be_gold(field: Profile) -> bool:
    name, lean = field.name, leaning(field.name)
    if lean < 0 or (suggests(name, "acceptable") and lean < SURELY_GOLD):
        return False
    if (
        not field.scalar
        and len({*map(frozenset, filter(None, field.label_sets))}) == 1
        and max(map(len, field.label_sets)) > 1
    ):
        # The same labels in every row are the options.
        return False
    if field.shares:
        # Numbers that are no shares may be each question's gold.
        return holds_votes(field) and bool(field.total or suggests(last_key(name), "gold"))
    return field.categorical and not (
        field.binary and not lean and suggests(name, "correct", "error")
    )
