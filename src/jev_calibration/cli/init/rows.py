"""Recognises which rows are the cases of one run and one question."""

from typing import Any

from jev_calibration.cli.init.fields import NAMES
from jev_calibration.cli.init.survey import Survey, undecided
from jev_calibration.sources.batch import KEY

_ANSWERED = (
    name for field in ("expected", "choice", "confidence", "noul") for name in NAMES[field]
)
TELLTALES = {"answers", "response", *_ANSWERED} - {"labels", "score"}
"""Keys that mark an object as a case."""

_KINDS_OF_ROW = ("kind", "type", "event", "record", "record_type", "row_type")
_QUESTIONS = ("question", "question_name", "question_id", "qid")
_MOST_VALUES = 20

Where = dict[str, Any]


def cases_only(survey: Survey, notes: list[str]) -> tuple[Where, Survey]:
    """Leave out the metadata between the cases. A failed call looks much like it, and must stay."""
    rows = set(range(survey.rows))
    identified = survey.having(survey.named(NAMES["id"]))
    cases = survey.having(survey.named(TELLTALES | {*NAMES["error"]}))
    if 2 * len(identified) > survey.rows:
        cases = identified | survey.having(survey.named(NAMES["error"]))
    others = rows - cases
    if not cases or not others or (not identified and len(others) > max(2, survey.rows / 20)):
        return {}, survey
    where = _by_kind(survey, cases, others) or _by_absence(survey, cases, others)
    if not where:
        return {}, survey
    notes.append(
        f"{len(others):,} of the rows are no cases, and `{'`, `'.join(where)}` tells them apart"
    )
    return where, survey.only(sorted(cases))


def _by_kind(survey: Survey, cases: set[int], others: set[int]) -> Where:
    for name in survey.named(_KINDS_OF_ROW):
        texts = survey.texts(name)
        kept = {texts[row] for row in cases}
        if (
            None not in kept
            and len(kept) <= _MOST_VALUES
            and kept.isdisjoint(texts[row] for row in others)
        ):
            values = sorted(filter(None, kept))
            return {name: values if len(values) > 1 else values[0]}
    return {}


def _by_absence(survey: Survey, cases: set[int], others: set[int]) -> Where:
    """Fields that no case has, such that every other row has one."""
    where: Where = {}
    left = set(others)
    for name in survey.columns:
        rows = survey.having([name])
        if rows & left and not rows & cases:
            where[name], left = None, left - rows
    return {} if left else where


def one_question(survey: Survey, chosen: str | None, notes: list[str]) -> tuple[Where, Survey]:
    """Keep one question's rows, where a field says which question each row answers."""
    for name in survey.named(_QUESTIONS):
        values, texts = survey.distinct(name), survey.texts(name)
        if not 1 < len(values) <= min(_MOST_VALUES, survey.rows / 2) or any(
            " " in each for each in values
        ):
            continue
        if chosen not in values:
            raise undecided(
                "the rows answer several questions", (f"--question {each}" for each in values)
            )
        notes.append(f"the cases are the rows whose `{name}` is {chosen}")
        return {name: chosen}, survey.only(
            [row for row, text in enumerate(texts) if text == chosen]
        )
    return {}, survey


def refuse_repeats(survey: Survey, fields: dict[str, str]) -> None:
    """Ids that repeat once for each value of some field mean that the file holds several runs."""
    ids, splits = survey.texts(fields.get("id", KEY)), survey.texts(fields.get("split", ""))
    cases = list(zip(ids, splits, strict=True))
    if fields.get("id") not in survey.columns or 1.2 * len(set(cases)) > len(cases):
        return
    for name in sorted(survey.columns, key=lambda name: len(survey.distinct(name))):
        values, rows = survey.distinct(name), set(zip(cases, survey.texts(name), strict=True))
        if len(values) <= _MOST_VALUES and len(rows) == len(cases):
            raise undecided(
                f"each id is there once for each `{name}`",
                (f"--where {name}={each}" for each in values),
            )
