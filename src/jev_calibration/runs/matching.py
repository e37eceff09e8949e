"""Matches a run's answers and gold labels to the question's options."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from jev_calibration.arrays import MISSING, Ints
from jev_calibration.contract.consistency import outcome_labels
from jev_calibration.contract.labels import loosely, nearly
from jev_calibration.contract.model import Contract
from jev_calibration.contract.outcome import Selection
from jev_calibration.errors import RunError, listing, quoted, suggestion
from jev_calibration.runs.answers import Answers
from jev_calibration.runs.extract import Field
from jev_calibration.runs.gold import labels_of
from jev_calibration.runs.joining import Joined
from jev_calibration.runs.options import (
    UNKNOWN,
    YES_OR_NO,
    Ambiguous,
    Options,
    choice_options,
    score_options,
    shown,
)


def match(contract: Contract, joined: Joined, answers: Answers) -> tuple[Selection, Options]:
    """In the selection, an answer that is no option is UNKNOWN."""
    seen = [*(contract.question.options or ()), *answers.label.names, *answers.offered]
    columns = [joined.column(Field(name)) for name in ("expected", "acceptable")]
    columns = [column for column in columns if column.names] or columns[:1]
    labels = [labels_of(column.names, seen) for column in columns]
    gold_names = list(dict.fromkeys(name for own in labels for names in own for name in names))
    try:
        options = _options(contract, joined, answers, gold_names)
    except Ambiguous as error:
        raise RunError(str(error), joined.source.name) from None
    gold = []
    for column, own in zip(columns, labels, strict=True):
        for place in range(max(map(len, own), default=1) or 1):
            names = [names[min(place, len(names) - 1)] if names else None for names in own]
            gold.append(
                column.translate(
                    [MISSING if name is None else options.find(name) for name in names]
                )
            )
            for row in np.flatnonzero(gold[-1] == UNKNOWN)[:1]:
                label = shown(names[column.codes[row]] or "")
                raise joined.gold_error(row, _unknown_gold(contract, label, options))
    check_named(contract, outcome_labels(contract), options, needed=True)
    if len(answers.offered) > 1 and not contract.question.options:
        _check_offered(contract, options)
    if contract.outcome.is_foregone(len(options.labels), options.find):
        problem = f"this outcome takes in every option ({listing(options.labels)})"
        raise contract.error(f"{problem}, so no answer could be wrong. Narrow it.", "outcome")
    answer = joined.padded(answers.label.translate(list(map(options.find, answers.label.names))))
    probability, shares = joined.padded(answers.probability), answers.shares
    if shares:
        option = np.array([*map(options.find, answers.offered), UNKNOWN], np.int32)[shares.option]
        shares = replace(shares, option=option, given=joined.padded(shares.given, 0))
        if contract.outcome.needs_shares:
            answer[shares.row[option == UNKNOWN]] = UNKNOWN
        if options.numbered and not contract.run.maps("probability"):
            chance = shares.chance(option == answer[shares.row])
            probability = np.where(shares.given, chance, probability)
    return Selection(options.labels, answer, probability, stacked(gold), shares), options


def legend_of(contract: Contract, joined: Joined, answers: Answers) -> list[str] | None:
    """A Score's levels as Jev saw them."""
    return contract.question.described or joined.levels or next(iter(answers.legends), None)


def check_named(
    contract: Contract,
    labels: Iterable[tuple[str, tuple[str, ...]]],
    options: Options,
    *,
    needed: bool = False,
) -> None:
    """Refuse a label that misspells an option. If one is `needed`, refuse having none."""
    labels = list(labels)
    unknown = [(label, keys) for label, keys in labels if options.find(label) == UNKNOWN]
    for label, keys in unknown:
        if nearly(label, options.labels) or (
            needed and options.labels and len(unknown) == len(labels)
        ):
            problem = f"no row has the option {quoted(label)}."
            raise contract.error(f"{problem} {suggestion(label, options.labels)}", *keys)


def _check_offered(contract: Contract, options: Options) -> None:
    """Distributions list the options, so a name that none has would silently count for nothing."""
    per_answer = contract.automation.per_answer if contract.automation else ()
    thresholded = [(label, ("automation", "per_answer")) for label in per_answer]
    for label, keys in (*outcome_labels(contract), *thresholded):
        if options.find(label) == UNKNOWN:
            problem = f"no row has the option {quoted(label)}. {suggestion(label, options.labels)}"
            remedy = "If it is one, list the `criteria` under `question`."
            raise contract.error(f"{problem} {remedy}", *keys)


def _options(contract: Contract, joined: Joined, answers: Answers, gold: Sequence[str]) -> Options:
    question, seen = contract.question, (answers.offered, answers.label.names, gold)
    if question.type == "choice":
        return choice_options(question.options, *seen)
    if question.type == "noul":
        named = [label for label, _ in outcome_labels(contract)]
        return choice_options(None, (), (), gold) if named else YES_OR_NO
    legend, levels = legend_of(contract, joined, answers), len(answers.offered)
    if not legend and question.names and 1 < levels < len(question.names):
        problem = f"`names` has {len(question.names)} levels, and the distributions have {levels}."
        remedy = "Name each level once, or list them all as `criteria`."
        raise contract.error(f"{problem} {remedy}", "question", "names")
    options = score_options(legend or question.names, *seen, names=question.names)
    outcome = contract.outcome
    if not options.ordered and (
        getattr(outcome, "at_least", None)
        or outcome.within
        or outcome.rounded
        or contract.measures("distance")
    ):
        problem = "the order of the levels is not known. List them, lowest first, as `criteria`."
        raise contract.error(problem, "question")
    return options


def _unknown_gold(contract: Contract, label: str, options: Options) -> str:
    advice = suggestion(label, options.labels)
    if contract.question.type == "noul" and not nearly(loosely(label), options.folded):
        advice += " To say which gold labels mean yes, add `outcome: {any_of: [LABEL]}`."
    if contract.question.type == "score" and not contract.question.names:
        advice += " If your labels are short names for the levels, list them as `question.names`."
    return f"the gold label {quoted(label)} is not an option. {advice}"


def stacked(gold: list[Ints]) -> Ints:
    """A row that lacks some of the labels repeats one that it has."""
    if len(gold) == 1:
        return gold[0][None]
    stacked = np.array(gold)
    return np.where(stacked == MISSING, stacked.max(axis=0), stacked)
