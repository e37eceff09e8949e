"""The population rules: which rows are valid cases, and what each one's outcome is."""

from collections.abc import Mapping, Sequence

import numpy as np

from jev_calibration.arrays import HALF, Flags, Ints, billionths
from jev_calibration.contract.document import read_document
from jev_calibration.contract.model import Contract
from jev_calibration.errors import ContractError, RunError, quoted, suggestion
from jev_calibration.runs.answers import EMPTY, UNDECIDED, UNLISTED, Answers
from jev_calibration.runs.columns import MISSING, Category
from jev_calibration.runs.ids import Ids
from jev_calibration.runs.joining import Joined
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
from jev_calibration.runs.run import Kind, Run
from jev_calibration.runs.sheet import Field
from jev_calibration.runs.source import RowReader
from jev_calibration.stats.tally import is_wrong
from jev_calibration.text import fold

_TYPE_NAMES = {"choice": {"choice"}, "score": {"score"}, "noul": {"noul", "boolean"}}


def read_run(contract: Contract, readers: Mapping[str, RowReader] | None = None) -> Run:
    known = dict(readers or {})
    sliced = [Field(each.field, each.window) for each in contract.slices]
    sliced = [field for field in sliced if field.path not in ("answer", "expected")]
    joined = Joined(contract, known, sliced)

    def read_fields(more: Sequence[Field]) -> dict[Field, Category]:
        return _fields(Joined(contract, known, more), more)

    fields = _fields(joined, sliced)
    for field, values in fields.items():
        if len(joined) and not values.names:
            advice = f"a slice is by {quoted(field.path)}, which no row has."
            joined.source.require([], joined.layout.paths("id"), advice)
    rules = _Rules(contract, joined)
    gated, recorded = joined.gated, np.arange(len(joined)) < len(joined.rows)
    answered = np.where(rules.kind == Kind.failed, MISSING, joined.column(Field("model")).codes)
    ids = joined.ids[gated]
    pair_keys = joined.rows.pair_keys
    if pair_keys is not None:
        pair_keys = Ids.joined([pair_keys, joined.ids[len(joined.rows) :]])[gated]
    return Run(
        ids=ids,
        origin=joined.origin[gated],
        kind=rules.kind[gated],
        note=rules.note[gated],
        score=rules.score[gated],
        other_score=rules.other_score[gated],
        answer=Category(rules.answer[gated], rules.options.labels),
        expected=Category(rules.gold[gated], rules.options.labels),
        outcome=rules.outcome[gated],
        wrong=rules.wrong[gated],
        eligible=rules.eligible[gated],
        automated=rules.automated[gated],
        group=_groups(joined.group[gated], ids),
        recorded=recorded[gated],
        pair_keys=ids if pair_keys is None else pair_keys,
        split=contract.split if joined.split.names else None,
        other_splits=len(joined) - len(ids),
        dropped=joined.source.dropped,
        leaks=joined.leaks(),
        models=Category(answered[gated], joined.column(Field("model")).names),
        contract_versions=joined.column(Field("contract_version"))[gated],
        dataset_versions=joined.column(Field("dataset_version"))[gated].present(),
        read_fields=read_fields,
        fields=fields,
    )


def _fields(joined: Joined, fields: Sequence[Field]) -> dict[Field, Category]:
    return {field: joined.column(field)[joined.gated].merged() for field in fields}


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
        usable = (self.kind == Kind.valid) | (self.kind == Kind.unlabelled)
        self.outcome = self.gold == 1 if contract.noul else self.gold == self.answer
        self.wrong = is_wrong(self.score, self.outcome, contract.noul) & (self.kind == Kind.valid)
        self.eligible = usable & ~self._excluded()
        self.automated = self.eligible & self._in_region()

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
        if self.contract.noul:
            self.answer = np.where(self.score == MISSING, MISSING, self.score >= HALF).astype(
                np.int32
            )
        else:
            found = [options.find(name) for name in answers.label.names]
            self.answer = joined.padded(answers.label.translate(found))

    def _options(self, answers: Answers, gold: Sequence[str]) -> Options:
        question, seen = self.contract.question, (answers.offered, answers.label.names, gold)
        if question.type == "noul":
            return Options.of(["no", "yes"], NO_YES)
        if question.type == "choice":
            return choice_options(question.options, *seen)
        return score_options(
            question.options or _pack_levels(self.contract) or answers.legend, *seen
        )

    def _classify(self, answers: Answers) -> None:
        joined, primitive = self.joined, self.contract.question.type
        error, flaw = joined.column(Field("error")), joined.padded(answers.flaw, 0)
        stated = Category(joined.padded(answers.type.codes), answers.type.names)
        silent = (stated.codes == MISSING) & (self.answer == MISSING) & (flaw != UNDECIDED)
        silent &= (self.score == MISSING) & (self.other_score == MISSING)
        if len(joined.rows) and silent.all() and not error.names:
            self._require_answers()
        reasons: list[tuple[Flags, Kind, str]] = [
            (np.arange(len(joined)) >= len(joined.rows), Kind.failed, "the run has no row for it"),
            (silent, Kind.failed, "no answer"),
            (
                joined.column(Field("edited")).codes != MISSING,
                Kind.edited,
                "a person replaced the answer",
            ),
            (
                stated.among(lambda name: fold(name) not in _TYPE_NAMES[primitive]),
                Kind.invalid,
                f"not a {primitive} answer",
            ),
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
        joined, signal = self.joined, "noul" if self.contract.noul else self.contract.signal
        usable = (self.kind == Kind.valid) | (self.kind == Kind.unlabelled)
        for row in np.flatnonzero(usable & (self.score == MISSING))[:1]:
            remedy = "Record it, or map it under `run.fields`"
            if self.other_score[row] != MISSING and not self.contract.noul:
                remedy += (
                    ", or set `signal: "
                    f"{'probability' if signal == 'confidence' else 'confidence'}`"
                )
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
                problem = (
                    f"no row has the option {quoted(label)}. {suggestion(label, options.labels)}"
                )
                raise ContractError(
                    problem, contract.file, contract.document.line_of("automation", "exclude")
                )
        return np.isin(self.answer, [options.find(label) for label in labels])

    def _in_region(self) -> Flags:
        region = np.zeros(len(self.score), bool)
        if automation := self.contract.automation:
            for lowest in (automation.threshold, automation.yes_at):
                if lowest is not None:
                    region |= self.score >= billionths(lowest)
            if automation.no_at is not None:
                region |= self.score <= billionths(automation.no_at)
        return region


def _pack_levels(contract: Contract) -> list[str] | None:
    """jevassert names a Score's levels in the pack.yaml beside its cases."""
    run, question = contract.run, contract.question
    if run.format != "jevassert" or question.type != "score" or isinstance(run.labels, str | None):
        return None
    path = (contract.folder.path / run.labels.path).with_name("pack.yaml")
    if not path.is_file():
        return None
    questions = read_document(path, contract.folder.name_of(path)).child("questions")
    names = [question.name] if question.name else list(questions.value)
    levels = questions.child(str(names[0])).child("levels").value if names else None
    return [str(level.value) for level in levels] if isinstance(levels, list) else None
