"""The population rules: which rows are valid cases, and what each one's outcome is."""

from collections.abc import Sequence

import numpy as np

from jev_calibration.arrays import Flags, Ints
from jev_calibration.contract.model import Contract
from jev_calibration.errors import RunError, quoted, suggestion
from jev_calibration.formats import TYPE_NAMES
from jev_calibration.runs.answers import EMPTY, UNDECIDED, UNLISTED, Answers
from jev_calibration.runs.extract import Field
from jev_calibration.runs.joining import Joined, Sources
from jev_calibration.runs.options import (
    NO_YES,
    UNKNOWN,
    Ambiguous,
    Options,
    choice_options,
    nearly,
    score_options,
    shown,
)
from jev_calibration.runs.run import OTHER_SIGNAL, Kind, Run
from jev_calibration.sources.columns import MISSING, Category
from jev_calibration.sources.ids import Ids
from jev_calibration.stats.tally import Design
from jev_calibration.text import fold

_FLAGS = ("outcome", "asserted", "wrong", "eligible", "automated")
_COLUMNS = ("kind", "note", "score", "other_score", *_FLAGS)


def read_run(contract: Contract, sources: Sources) -> Run:
    sliced = [Field(by.field, by.window) for by in contract.slices]
    sliced = [field for field in sliced if field.path not in ("answer", "expected")]
    joined = Joined(contract, sources, sliced)
    fields = joined.fields(sliced)
    for field, values in fields.items():
        if len(joined) and not values.names:
            advice = f"a slice is by {quoted(field.path)}, which no row has."
            joined.source.require([], joined.layout.paths("id"), advice)
    rules = _Rules(contract, joined)
    gated, recorded = joined.gated, np.arange(len(joined)) < len(joined.rows)
    answered = np.where(
        rules.kind == Kind.failed.value, MISSING, joined.column(Field("model")).codes
    )
    ids = joined.ids[gated]
    pair_keys = joined.rows.pair_keys
    if pair_keys is not None:
        pair_keys = Ids.joined([pair_keys, joined.ids[len(joined.rows) :]])[gated]
    return Run(
        ids=ids,
        origin=joined.origin[gated],
        **{column: getattr(rules, column)[gated] for column in _COLUMNS},
        answer=Category(rules.answer[gated], rules.options.labels),
        expected=Category(rules.gold[gated], rules.options.labels),
        design=Design.of(_groups(joined.group[gated], ids)),
        recorded=recorded[gated],
        pair_keys=ids if pair_keys is None else pair_keys,
        split=contract.split if joined.split.names else None,
        other_splits=len(joined) - len(ids),
        dropped=joined.source.dropped,
        leaks=joined.leaks(),
        models=Category(answered[gated], joined.column(Field("model")).names),
        contract_versions=joined.column(Field("contract_version"))[gated],
        dataset_versions=joined.column(Field("dataset_version"))[gated].present(),
        fields=fields,
    )


def _groups(group: Category, ids: Ids) -> Ints | None:
    """A case without a group is a group of its own, numbered in the order of the ids."""
    alone = np.flatnonzero(group.codes == MISSING) if group.names else None
    if alone is None or len(alone) == len(ids):
        return None
    codes = group.codes.copy()
    by_id = [row for _, row in sorted(zip(ids[alone].texts(), alone.tolist(), strict=True))]
    codes[by_id] = len(group.names) + np.arange(len(alone))
    return codes


class _Rules:
    def __init__(self, contract: Contract, joined: Joined) -> None:
        answers = joined.rows.answers
        assert answers is not None
        self.contract, self.joined = contract, joined
        signals = [joined.padded(answers.confidence), joined.padded(answers.probability)]
        self.score, self.other_score = signals if contract.signal == "confidence" else signals[::-1]
        self._match_labels(answers)
        self._classify(answers)
        self._check_rows()
        usable = (self.kind == Kind.valid.value) | (self.kind == Kind.unlabelled.value)
        self.outcome = contract.outcome.happened(self.answer, self.gold)
        self.asserted = contract.outcome.asserted(self.answer)
        self.wrong = (self.outcome != self.asserted) & (self.kind == Kind.valid.value)
        self.eligible = usable & ~self._excluded()
        automation = contract.automation
        self.automated = self.eligible & (automation.covers(self.score) if automation else False)

    def _match_labels(self, answers: Answers) -> None:
        joined = self.joined
        gold = joined.column(Field("expected"))
        try:
            self.options = options = self._options(answers, gold.names)
        except Ambiguous as error:
            raise RunError(str(error), joined.source.name) from None
        self.gold = gold.translate([options.find(name) for name in gold.names])
        for row in np.flatnonzero(self.gold == UNKNOWN)[:1]:
            label = shown(gold.name(row) or "")
            problem = f"the gold label {quoted(label)} is not an option."
            raise joined.gold_error(row, f"{problem} {suggestion(label, options.labels)}")
        selected = answers.label.translate([options.find(name) for name in answers.label.names])
        self.answer = self.contract.outcome.answer(joined.padded(selected), self.score)

    def _options(self, answers: Answers, gold: Sequence[str]) -> Options:
        question, seen = self.contract.question, (answers.offered, answers.label.names, gold)
        if question.type == "noul":
            return Options.of(["no", "yes"], NO_YES)
        if question.type == "choice":
            return choice_options(question.options, *seen)
        return score_options(question.options or self.joined.levels or answers.legend, *seen)

    def _classify(self, answers: Answers) -> None:
        joined, primitive = self.joined, self.contract.question.type
        error, flaw = joined.column(Field("error")), joined.padded(answers.flaw, 0)
        stated = Category(joined.padded(answers.type.codes), answers.type.names)
        silent = (stated.codes == MISSING) & (self.answer == MISSING) & (flaw != UNDECIDED)
        silent &= (self.score == MISSING) & (self.other_score == MISSING)
        if len(joined.rows) and silent.all() and not error.names:
            self._require_answers()
        edited = joined.column(Field("edited")).codes != MISSING
        mistyped = stated.among(lambda name: TYPE_NAMES.get(fold(name), fold(name)) != primitive)
        reasons: list[tuple[Flags, Kind, str]] = [
            (np.arange(len(joined)) >= len(joined.rows), Kind.failed, "the run has no row for it"),
            (silent, Kind.failed, "no answer"),
            (edited, Kind.edited, "a person replaced the answer"),
            (mistyped, Kind.invalid, f"not a {primitive} answer"),
            (flaw == EMPTY, Kind.invalid, "empty distribution"),
            (flaw == UNDECIDED, Kind.invalid, "a mean score, with no level or distribution"),
            ((self.answer == MISSING) & (primitive != "noul"), Kind.invalid, "no option selected"),
            ((self.answer == UNKNOWN) | (flaw == UNLISTED), Kind.invalid, "unknown option"),
            (self.gold == MISSING, Kind.unlabelled, "no gold label"),
        ]
        self.kind = np.zeros(len(joined), np.int8)
        notes = np.full(len(joined), MISSING, np.int32)
        for place, (rows, kind, _) in reversed(list(enumerate(reasons))):
            self.kind[rows], notes[rows] = kind, place
        failed = error.codes != MISSING
        self.kind[failed], notes[failed] = Kind.failed, error.codes[failed] + len(reasons)
        self.note = Category(notes, [*(note for _, _, note in reasons), *error.names])
        self.answer[self.answer == UNKNOWN] = MISSING

    def _require_answers(self) -> None:
        layout, name = self.joined.layout, self.contract.question.name
        paths = [".".join(keys) for keys in layout.paths("actual")]
        advice = (
            f"no row has an answer{f' to {quoted(name)}' if name else ''}, so all "
            f"{len(self.joined.rows):,} calls count as failed. If they did not fail, map `actual` "
            "or its parts under `run.fields`."
        )
        self.joined.source.require(paths if name is None else [], layout.paths("id"), advice)

    def _check_rows(self) -> None:
        joined, noul = self.joined, self.contract.question.type == "noul"
        signal = "noul" if noul else self.contract.signal
        usable = (self.kind == Kind.valid.value) | (self.kind == Kind.unlabelled.value)
        for row in np.flatnonzero(usable & (self.score == MISSING))[:1]:
            remedy = "Record it, or map it under `run.fields`"
            if self.other_score[row] != MISSING and not noul:
                remedy += f", or set `signal: {OTHER_SIGNAL[signal]}`"
            raise joined.rows.error(row, f"the answer's {signal} is missing. {remedy}.")
        if usable.any() and not joined.column(Field("expected")).names:
            paths = [".".join(keys) for keys in joined.gold_layout.paths("expected")]
            advice = f"no row has a gold label at {quoted(paths[0])}. Map `expected` to its field."
            joined.gold_source.require(paths, joined.gold_layout.paths("id"), advice)

    def _excluded(self) -> Flags:
        contract, options = self.contract, self.options
        labels = contract.automation.excluded if contract.automation else []
        for label in labels:
            if options.find(label) == UNKNOWN and nearly(label, options.labels):
                problem = f"no row has the option {quoted(label)}."
                advice = suggestion(label, options.labels)
                raise contract.error(f"{problem} {advice}", "automation", "exclude")
        return np.isin(self.answer, [options.find(label) for label in labels])
