"""Finds which rows are the cases of one model and one question, their id, and their labels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations, product

import numpy as np

from jev_calibration.arrays import Flags
from jev_calibration.cli.init.inquiry import LABELS, Arguments, Inquiry, PlainPoint, Point, mapping
from jev_calibration.cli.init.names import Name, distinct
from jev_calibration.cli.init.survey import FEW_VALUES, MOSTLY, Profile, Survey, mean
from jev_calibration.runs.align import split_key
from jev_calibration.sources.batch import KEY, POSITION
from jev_calibration.text import counted

_SERIAL = re.compile(r"(?!\d{4}-\d\d-\d\d)[\w:/#. -]*\d[\w:/#.-]*")
_HELD_OUT = {"test", "holdout", "eval", "evaluation"}
_MOST_FACTORS = 4

# How surely a field is the id.
_BY_VALUES, _INDEX, _BY_NAME, _CALLED_ID = 1, 2, 3, 4


class SurveyedRows:
    """The rows of one file. Each check raises the `--where` that would narrow them."""

    def __init__(self, survey: Survey, inquiry: Inquiry, prefix: str = "") -> None:
        self.survey, self.inquiry, self.prefix = survey, inquiry, prefix
        named = (own for own in survey if own.name.only_suggests("split") and own.scalar)
        self.split = (
            survey.get(inquiry.path("split")) if inquiry.path("split") else next(named, None)
        )
        self._repeat = None if prefix else survey.get(inquiry.path("repeat"))
        self._pooled = inquiry.path("id") == POSITION and "group" in inquiry.fields
        """Whether the user has said that each row is a case, and which of them belong together."""
        scores = [own.present for own in survey if own.name.of_score and own.scale]
        self._scored = np.logical_or.reduce([np.zeros(survey.rows, bool), *scores])
        self._ids = sorted(filter(_id_rank, survey), key=_id_rank, reverse=True)

    def keeping(self, field: Profile, *values: str) -> Arguments:
        """Return the way to keep the rows with these values, where '' stands for none."""
        return sum((("--where", f"{self.prefix}{field.name}={own}") for own in values), ())

    def leave_out(self, others: Flags, note: str, marks: Iterable[Profile]) -> None:
        """Leave out these rows, if some of `marks`, which the rest lack, tell them apart."""
        left, way = others.copy(), tuple[str, ...]()
        for field in sorted(marks, key=lambda field: not field.scalar):
            if (field.present & left).any() and not (field.present & ~others).any():
                way, left = way + self.keeping(field, ""), left & ~field.present
        if not left.any():
            raise PlainPoint(note, way)

    def check_cases(self) -> None:
        """Check that each row is a case, and each case is there once, or once in each repeat."""
        survey, asked = self.survey, self.inquiry.question
        # A failed call has no score, as a header has none, but it has an id or an error.
        usual = [own for own in survey if len(own.counts) > 1 and 2 * own.filled > survey.rows]
        signs = survey.named("error") + (
            [own for own in usual if _id_rank(own) > _BY_VALUES] or usual
        )
        others = ~np.logical_or.reduce([self._scored, *(field.present for field in signs)])
        if 0 < others.sum() < survey.rows / 2:
            note = f"`where` leaves out {counted(int(others.sum()), 'row')} with no case"
            for field in survey.named("kind"):
                texts = np.array(field.texts, object)
                if {*texts[~others]}.isdisjoint({None, *texts[others]}):
                    raise PlainPoint(note, self.keeping(field, *sorted({*texts[~others]})))
            self.leave_out(others, note, survey)
        for field in (own for own in self._factors() if asked in own.counts):
            note = f"the cases are the rows whose `{field.name}` is {asked}"
            raise PlainPoint(note, self.keeping(field, str(asked)))
        if recurring := self._recurring():
            raise self._one_run(*recurring)
        for field in () if self.inquiry.is_off("model") else self._factors():
            if field.name.only_suggests("arm") and 1 < len(self._runs(field)) <= survey.rows / 4:
                raise self._one_run(field, None)

    def check_labelling(self) -> None:
        """Check that the rows are people's labels, and for the question that the run is of."""
        if not (recurring := self._recurring()):
            return
        name, values = (factor := recurring[0]).name, sorted(factor.counts)
        picked = (
            set() if factor.numeric else {self.inquiry.question}.union(*self.inquiry.where.values())
        )
        fitting = [own for own in values if Name(own).of_gold] or [
            *filter(picked.__contains__, values)
        ]
        if len(fitting) == 1:
            raise PlainPoint(
                f"gold is where `{name}` is {fitting[0]}", self.keeping(factor, *fitting)
            )
        if not _is_voter(factor):
            ways = (*(self.keeping(factor, own) for own in values), self.keeping(factor, *values))
            raise Point(f"a case has a label for each `{name}`", *ways)
        self.inquiry.notes.append(f"each `{name}` gives a vote on the gold label")

    def check_one_question(self, gold: Profile, answers: Profile) -> None:
        """Ask if a field parts the rows into sets whose labels never mix, even in errors."""
        put_together = self._pooled or any(own[1:] for own in self.inquiry.where.values())
        if put_together or mean(gold.matches(answers)) > 0.97:
            return
        for field in self._factors():
            labels: dict[str | None, set[str]] = defaultdict(set)
            for value, truth, answer in zip(field.texts, gold.labels, answers.labels, strict=True):
                labels[value].update((truth, answer) if truth and answer else ())
            sizes = [len(own) for own in labels.values() if own]
            if (
                sizes[1:]
                and min(sizes) > 1
                and len(set().union(*labels.values())) >= MOSTLY * sum(sizes)
            ):
                ways = (self.keeping(field, own) for own in sorted(field.counts))
                raise Point(f"each `{field.name}` has labels of its own", *ways)

    def check_trials(self, gold: Profile) -> None:
        """Ask if a field names cases with one gold label each, and another numbers their tries."""
        factors = self._factors(most=self.survey.rows // 2)
        for case, trial in product(factors, filter(_is_repeat, factors)):
            one_label = len({*zip(case.texts, gold.labels, strict=True)}) == len(case.counts)
            if one_label and not self._repeats(case, trial):
                problem = f"each `{case.name}` has a row for each `{trial.name}`, so the rows may "
                problem += f"be repeats of {counted(len(case.counts), 'case')}"
                raise Point(problem, mapping("group", case.name), mapping("group", "off"))

    def id(self) -> Profile | None:
        if self.inquiry.path("id"):
            return self.inquiry.settled("id", self.survey)
        unique = next((field for field in self._ids if not self._repeats(field)), None)
        if not self._ids or _id_rank(id := self._ids[0]) != _CALLED_ID:
            return unique
        # A field that is called `id` is the id even if some repeat, which is then an error.
        if self._repeats(id) <= MOSTLY * self.survey.rows:
            return id
        way = mapping("id", unique.name if unique else POSITION)
        problem = f"`{id.name}` has only {counted(len(id.counts), 'value')}, so it is no id"
        raise Point(f"{problem}, but may group cases", way + mapping("group", id.name), way)

    def case_fields(self) -> dict[str, str]:
        """Settle the gated split and map its field, and turn off a `group` that is a category."""
        splits, inquiry = sorted(self.split.counts if self.split else ()), self.inquiry
        if splits and not inquiry.split and "heldout" not in map(split_key, splits):
            likely = [split for split in splits if split_key(split) in _HELD_OUT] or splits
            ways = [("--split", split) for split in likely]
            if len(likely) == 1:
                raise PlainPoint(f"the gated split is `{likely[0]}`, which looks held out", *ways)
            problem = "no split is called heldout, so gate one of them or all rows"
            raise Point(problem, *ways, mapping("split", "off"))
        fields: dict[str, str] = {"split": self.split.name} if self.split else {}
        group = None if inquiry.path("group") else self.survey.get("group")
        if group and len(group.counts) <= min(FEW_VALUES, max(group.filled / 5, 1)):
            inquiry.notes.append("`group` has few values, so it is a category and is turned off")
            fields["group"] = "off"
        return fields

    def joins(self, labels: Survey) -> list[tuple[Profile, Profile]]:
        """Return the pairs of keys that may give each row its labels, the likeliest first."""
        run, id, inquiry = self.survey, self.id(), self.inquiry
        our_order, their_order = (Profile(POSITION, [*range(own.rows)]) for own in (run, labels))
        ours = [own for own in run if own is id or _may_be_key(own, run.rows / 100)]
        ours = [id or our_order] if inquiry.path("id") else ours
        theirs = [field for field in labels if _may_be_key(field, labels.rows / 10)]
        if settled := inquiry.path(f"{LABELS}id"):
            theirs = [inquiry.settled(f"{LABELS}id", labels) or their_order]
            ours += [] if id else [our_order]
        pairs = [
            pair for pair in product(ours, theirs) if _overlap(*pair) > (0 if settled else 0.5)
        ]
        if not (pairs or settled) and _overlap(id or our_order, their_order) == 1:
            return [(id or our_order, their_order)]

        def points(own: Profile, other: Profile) -> float:
            alike = own.name.key.words == other.name.key.words and _id_rank(own) != _INDEX
            sure = 4 * (not own.numeric) + 2 * alike + 2 * (own is id)
            return sure + other.name.suggests("id") + _overlap(own, other)

        pairs.sort(key=lambda pair: -points(*pair))
        return distinct(pairs, lambda pair: tuple(joined_rows(*pair)))

    def _repeats(self, *fields: Profile) -> int:
        """Count the rows that have the same values in these fields as an earlier one."""
        columns = [field.texts for field in (*fields, self._repeat, self.split) if field]
        return self.survey.rows - len(set(zip(*columns, strict=True)))

    def _factors(self, most: int = 2 * FEW_VALUES) -> list[Profile]:
        """Return the fields with few values, other than results and what is already filtered by."""
        return [
            field
            for field in self.survey
            if 1 < len(field.counts) <= most
            and field.filled > MOSTLY * self.survey.rows
            and not (field.prose or field.fractional or field is self._repeat or _is_result(field))
            and self.prefix + field.name not in self.inquiry.where
        ]

    def _recurring(self) -> tuple[Profile, Profile] | None:
        """Return a field that tells apart the rows of one case, with the key that they share."""
        settled, rows = self.inquiry.settled(f"{self.prefix}id", self.survey), self.survey.rows
        keys = [own for own in self._ids if _id_rank(own) > _BY_VALUES or not _is_repeat(own)]
        keys = [own for own in keys if own.name != (self.inquiry.path("group") or "group")]
        keys.sort(key=lambda key: (-_id_rank(key), -len(key.counts)))
        keys += [own for own in self.survey if own.prose and own.present.all()]
        for key in [] if self._pooled else [settled] if settled else keys:
            repeats, certain = self._repeats(key), key is settled or _id_rank(key) == _CALLED_ID
            if not repeats or not (certain or 5 * repeats > rows):
                continue
            cases, slack = len(key.counts), min(repeats / 10, rows / (20 if key.prose else 100))
            crossing = self._factors(
                min(cases - 1, 2 * FEW_VALUES if certain else 3 * rows // cases)
            )
            factors = [own for own in crossing if self._repeats(key, own) < repeats]
            factors.sort(key=lambda own: (not own.present.all(), len(own.counts)))
            for size in range(_MOST_FACTORS):
                for chosen in combinations(factors[:10], size + 1):
                    if self._repeats(key, *chosen) <= slack:
                        return min(chosen, key=_is_voter if self.prefix else _is_repeat), key
        return None

    def _runs(self, factor: Profile) -> list[str]:
        """Return the values whose rows have scores, with Jev's first."""
        scored = {*np.array(factor.texts, object)[self._scored]} - {None}
        return sorted(scored, key=lambda value: ("jev" not in Name(value).words, value))

    def _one_run(self, factor: Profile, key: Profile | None) -> Point:
        """Return the ways to one run, where the file has one for each value of a factor."""
        inquiry, values = self.inquiry, self._runs(factor) or sorted(factor.counts)
        key = key if key and not key.prose else None
        if key and _is_repeat(factor) and not self._repeat:
            way = mapping("id", key.name) + mapping("repeat", factor.name)
            return PlainPoint(f"each `{factor.name}` is a repeat of the same cases", way)
        people, labels = (
            [value for value in factor.counts if Name(value).of_gold],
            tuple[str, ...](),
        )
        if key and len(people) == 1 and not any(own.name.of_gold for own in self.survey):
            values = [value for value in values if value not in people] or values
            labels = () if inquiry.labels else ("--labels", inquiry.run)
        ways = [self.keeping(factor, value) + labels for value in values]
        if len(values) == 1:
            return PlainPoint(f"only rows whose `{factor.name}` is {values[0]} have scores", *ways)
        if factor.name.words & {"question", "qid"} and not inquiry.question:
            ways = [("--question", value) for value in values]
        if key and not factor.name.suggests("arm"):
            # Each row may be a case, but those that share an id depend on each other.
            id = next((own.name for own in self._ids if not self._repeats(own)), POSITION)
            grouped = _id_rank(key) > _INDEX or id == POSITION
            ways.append(mapping("id", id) + (mapping("group", key.name) if grouped else ()))
        if key is None and factor.name == "model":
            ways.append(mapping("model", "off"))
        return Point(f"the file holds a run for each `{factor.name}`", *ways)


def joined_rows(own: Profile, other: Profile) -> list[int]:
    """Return the row of `other` that has each row's value of `own`, or -1."""
    places = {text: row for row, text in enumerate(other.texts) if text}
    return [places.get(text or "", -1) for text in own.texts]


def _may_be_key(field: Profile, least: float) -> bool:
    return not (field.prose or field.fractional) and len(field.counts) > least


def _overlap(own: Profile, other: Profile) -> float:
    # A label, a count or a level is among other values by accident.
    if not own.name.suggests("id", "index") and 3 * len(own.counts) < own.filled:
        return 0
    shared = len(own.counts.keys() & other.counts.keys())
    return shared / max(min(len(own.counts), len(other.counts)), 1)


def _id_rank(field: Profile) -> int:
    """Return how surely a field is the id of a case, which is 0 if it cannot be."""
    path, name = field.name, field.name.key
    if not field.scalar or field.prose or (field.fractional and not name.suggests("id")):
        return 0
    if path == name and name.words in ({"id"}, {"case", "id"}):
        return _CALLED_ID
    of_call = (path if name.words == {"id"} else name).suggests("call")
    if of_call or len(field.counts) < 2 or name.weight("gold") or path.suggests("answer"):
        return 0
    counter = np.count_nonzero(np.diff(field.numbers) == 1) > MOSTLY * field.filled
    if name.suggests("id", "index"):
        return _BY_NAME if name.suggests("id") and not (path == KEY and counter) else _INDEX
    if field.numeric:
        return int(counter)
    return int(all(map(_SERIAL.fullmatch, field.counts)) and 5 * len(field.counts) > field.filled)


def _is_repeat(field: Profile) -> bool:
    return field.name.suggests("repeat") and field.numeric


def _is_voter(field: Profile) -> bool:
    return field.numeric or field.name.suggests("later")


def _is_result(field: Profile) -> bool:
    name = field.name
    named = name.of_score or name.suggests("gold", "label", "either", "correct", "error")
    named = named and "name" not in name.key.words and not _is_repeat(field)
    return named or (name.suggests("answer") and not name.suggests("arm"))
