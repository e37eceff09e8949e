"""Recognises a case's id, and which rows are the cases of one model and one question."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from jev_calibration.arrays import Flags
from jev_calibration.cli.init.inquiry import Arguments, Inquiry, mapping, not_jev
from jev_calibration.cli.init.names import best, last_key, leaning, only_suggests, suggests, words
from jev_calibration.cli.init.profile import FEW_VALUES, MOSTLY, Profile
from jev_calibration.cli.init.survey import Survey
from jev_calibration.sources.batch import KEY, POSITION

_SERIAL = re.compile(r"(?!\d{4}-\d\d-\d\d)[\w:/#.-]*\d[\w:/#.-]*")
_MOST_FACTORS = 4


class Cases:
    """A survey, narrowed step by step, and the `where` that narrows the file in the same way."""

    def __init__(self, survey: Survey, inquiry: Inquiry) -> None:
        self.survey = survey
        self.inquiry = inquiry
        self.where: dict[str, Any] = {}
        self.repeat = inquiry.path("repeat")
        self._key: str | None = None
        """The id that was seen to recur for each model or repeat."""
        self._pooled = inquiry.path("id") == POSITION and "group" in inquiry.fields
        """Whether the user has said that each row is a case, and which of them belong together."""

    def keep(self, field: Profile, values: Sequence[str]) -> None:
        """'' keeps the rows that have no value."""
        self.where[field.name] = list(values) if len(values) > 1 else values[0] or None
        kept = [row for row, text in enumerate(field.texts) if (text or "") in values]
        self.survey = self.survey.only(kept)

    def leave_out(self, others: Flags, within: tuple[str, ...] = ("",)) -> bool:
        """Drop these rows, if fields `within` these paths, which the rest lack, tell them apart."""
        left, marks = others.copy(), []
        for field in sorted(self.survey, key=lambda field: not field.scalar):
            telling = (field.present & left).any() and not (field.present & ~others).any()
            if telling and field.name.startswith(within):
                marks.append(field.name)
                left &= ~field.present
        if left.any():
            return False
        self.where |= dict.fromkeys(marks)
        self.survey = self.survey.only(np.flatnonzero(~others).tolist())
        return True

    def drop_metadata(self) -> None:
        """Headers and summaries have no id and no score. A failed call has an id or an error."""
        survey = self.survey
        usual = [field for field in survey if 2 * field.filled > survey.rows]
        ids = [field for field in usual if _id_rank(field) > 1]
        errors = [field for field in survey if suggests(last_key(field.name), "error")]
        signs = [*errors, *(ids or [field for field in usual if len(field.counts) > 1])]
        others = ~np.logical_or.reduce([scored_rows(survey), *(field.present for field in signs)])
        count = int(others.sum())
        if not count or 2 * count >= survey.rows:
            return
        note = f"{count:,} of the rows are no cases, and `where` leaves them out"
        for field in self._factors(survey, complete=False):
            kinds = {text for text, other in zip(field.texts, others, strict=True) if not other}
            theirs = {text for text, other in zip(field.texts, others, strict=True) if other}
            if words(field.name) & {"kind", "type", "event", "record"} and not (
                kinds & {None, *theirs}
            ):
                self.keep(field, sorted(filter(None, kinds)))
                self.inquiry.notes.append(note)
                return
        if self.leave_out(others):
            self.inquiry.notes.append(note)

    def one_run(self) -> None:
        """Narrow until each case is there once, or once for each repeat."""
        asked = self.inquiry.question
        for field in self._factors(self.survey):
            if (
                asked in field.counts
                and not leaning(field.name)
                and not suggests(field.name, "either")
            ):
                self.keep(field, [str(asked)])
                self.inquiry.notes.append(f"the cases are the rows whose `{field.name}` is {asked}")
                break
        while factor := self._separating_factor() or self._arm():
            self._settle(factor)

    def one_question(self, gold: Profile, answers: Sequence[str | None]) -> bool:
        """Narrow if a field parts the rows into sets whose labels never mix, even in errors."""
        if self._pooled or gold.agreement(answers) > 0.97:
            return False
        for field in self._factors(self.survey):
            labels: dict[str | None, set[str]] = defaultdict(set)
            for value, truth, answer in zip(field.texts, gold.labels, answers, strict=True):
                labels[value].update((truth, answer) if truth and answer else ())
            sets = [own for own in labels.values() if own]
            apart = len(set().union(*sets)) >= MOSTLY * sum(map(len, sets))
            apart = apart and not leaning(field.name) and not self._was_joined(field)
            if apart and len(sets) > 1 and min(map(len, sets)) > 1:
                self._offer(field, f"each `{field.name}` has labels of its own", list(field.counts))
                return True
        return False

    def id(self) -> Profile | None:
        if self.inquiry.path("id"):
            return self.inquiry.settled("id", self.survey)
        if key := self.survey.get(self._key):
            return key
        fields = [field for field in self.survey if _id_rank(field)]
        # A field that is called `id` is the id even if it repeats, which is then an error.
        fitting = [field for field in fields if _id_rank(field) > 3 or not self._repeats(field)]
        return next(iter(best(fitting, _id_rank)), None)

    def _was_joined(self, field: Profile) -> bool:
        """Whether it only restates parts that the user has put together with `--where`."""
        chosen = filter(None, map(self.survey.get, self.inquiry.where))
        return any(self._repeats(parts, field) == self._repeats(parts) for parts in chosen)

    def _repeats(self, key: Profile, *factors: Profile) -> int:
        """How many rows have the same key and factors as an earlier one."""
        allowed = [self.survey.get(self.repeat), split_field(self.survey, self.inquiry)]
        columns = [field.texts for field in (key, *factors, *allowed) if field]
        return self.survey.rows - len(set(zip(*columns, strict=True)))

    def _factors(self, survey: Survey, *, complete: bool = True) -> list[Profile]:
        """The fields with few values, other than those that the user has chosen values of."""
        return [
            field
            for field in survey
            if field.scalar
            and (complete < len(field.counts) <= 2 * FEW_VALUES)
            and (not complete or field.filled > MOSTLY * survey.rows)
            and not field.prose
            and field.name not in self.inquiry.where
            and field.name != self.repeat
        ]

    def _separating_factor(self) -> Profile | None:
        """A field that tells apart the rows of one case: the model, the question or the repeat."""
        if self._pooled:
            return None
        settled = self.inquiry.settled("id", self.survey)
        keys = [
            field
            for field in ([settled] if settled else self.survey)
            if field is settled or _id_rank(field) or (field.prose and field.present.all())
        ]
        # Results differ between the rows of a case too, but only now and then.
        for key in sorted(keys, key=lambda key: (-_id_rank(key), -len(key.counts))):
            repeats, certain = self._repeats(key), key is settled or _id_rank(key) > 3
            if not repeats or not (certain or 5 * repeats > self.survey.rows):
                continue
            factors = [
                field
                for field in self._factors(self.survey)
                if field is not key
                and not _is_result(field)
                and self._repeats(key, field) < repeats
            ]
            factors.sort(key=lambda field: (not field.present.all(), len(field.counts)))
            slack = len(key.counts) / 10 if key.prose else self.survey.rows / 100
            for size in range(1, _MOST_FACTORS + 1):
                for chosen in combinations(factors[:10], size):
                    widest = max(len(field.counts) for field in chosen)
                    crossed = certain or widest * len(key.counts) <= 3 * self.survey.rows
                    if (
                        crossed
                        and widest < len(key.counts)
                        and self._repeats(key, *chosen) <= min(slack, repeats / 10)
                    ):
                        self._key = None if key.prose else key.name
                        return min(chosen, key=_is_repeat)
        return None

    def _arm(self) -> Profile | None:
        """A field that names several models or questions, though no case is there twice."""
        scored = scored_rows(self.survey)
        for field in self._factors(self.survey):
            used = {text for text, has in zip(field.texts, scored, strict=True) if has and text}
            if only_suggests(field.name, "arm") and 1 < len(used) <= self.survey.rows / 4:
                return field
        return None

    def _settle(self, factor: Profile) -> None:
        scored = Counter(np.array(factor.texts, object)[scored_rows(self.survey)].tolist())
        values = [value for value in factor.counts if scored[value]] or list(factor.counts)
        if _is_repeat(factor) and not self.repeat and self._key:
            self.repeat = factor.name
        elif len(values) == 1:
            self.keep(factor, values)
            self.inquiry.notes.append(
                f"only the rows whose `{factor.name}` is {values[0]} have scores"
            )
        else:
            self._offer(factor, f"the file holds a run for each `{factor.name}`", values)

    def _offer(self, factor: Profile, problem: str, values: list[str]) -> None:
        values = sorted(values, key=lambda value: (not_jev(value), value))
        ways = [("--where", f"{factor.name}={value}") for value in values]
        if words(factor.name) & {"question", "qid"}:
            ways = [("--question", value) for value in values]
        repeats = [mapping("repeat", factor.name)] * (factor.numeric and not _is_repeat(factor))
        self.inquiry.ask(problem, [*ways, *repeats, *self._as_one_run(factor)])
        self.keep(factor, values[:1])

    def _as_one_run(self, factor: Profile) -> list[Arguments]:
        """The way to take each row as a case. Rows that share an id depend on each other."""
        key = self.survey.get(self._key)
        if not key or not self._repeats(key) or suggests(factor.name, "arm"):
            return []
        unique = [
            field for field in self.survey if _id_rank(field) > 1 and not self._repeats(field)
        ]
        group = mapping("group", key.name)
        if unique:
            return [mapping("id", max(unique, key=_id_rank).name) + group * (_id_rank(key) > 2)]
        return [] if self.inquiry.labels else [mapping("id", POSITION) + group]


def scored_rows(survey: Survey) -> Flags:
    fields = [
        field
        for field in survey
        if suggests(field.name, "confidence", "probability", "score")
        and (field.scale or field.total)
    ]
    return np.logical_or.reduce([np.zeros(survey.rows, bool), *(field.present for field in fields)])  # type: ignore[no-any-return]


def split_field(survey: Survey, inquiry: Inquiry) -> Profile | None:
    if inquiry.path("split"):
        return survey.get(inquiry.path("split"))
    named = (field for field in survey if only_suggests(field.name, "split") and field.scalar)
    return min(named, key=lambda field: field.name.count("."), default=None)


def _id_rank(field: Profile) -> int:
    """0 for no id, 1 for one by its values alone, and more for one by its name too."""
    name = last_key(field.name)
    if not field.scalar or field.prose or (field.fractional and not suggests(name, "id")):
        return 0
    if words(name) in ({"id"}, {"case", "id"}) and field.name != KEY:
        called = suggests(field.name, "call") or leaning(field.name) < 0
        return 5 if name == field.name else 0 if called or len(field.counts) < 2 else 3
    if suggests(name, "call") or len(field.counts) < 2 or leaning(field.name):
        return 0
    if field.name == KEY or suggests(name, "id") or words(name) & {"qid", "case"}:
        return 3
    if suggests(name, "index"):
        return 2
    if field.numeric:
        return int(bool((np.diff(field.numbers) == 1).mean() > MOSTLY))
    return int(all(map(_SERIAL.fullmatch, field.counts)) and 5 * len(field.counts) > field.filled)


def _is_repeat(field: Profile) -> bool:
    return suggests(field.name, "repeat") and field.numeric


def _is_result(field: Profile) -> bool:
    roles = ("gold", "label", "either", "correct", "confidence", "probability", "score", "error")
    answer = leaning(field.name) < 0 and not suggests(field.name, "arm")
    return answer or (suggests(field.name, *roles) and not _is_repeat(field))
