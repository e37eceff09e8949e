"""The population rules: which rows are valid cases, and what each one's outcome is."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from jev_calibration.arrays import MISSING, ONE, Flags, Ints, billionths
from jev_calibration.contract.consistency import named_labels
from jev_calibration.contract.labels import loosely
from jev_calibration.contract.model import Contract
from jev_calibration.contract.outcome import Selection
from jev_calibration.contract.scalars import Signal
from jev_calibration.errors import quoted
from jev_calibration.formats import TYPE_NAMES
from jev_calibration.runs.answers import Answers, Flaw
from jev_calibration.runs.extract import Field
from jev_calibration.runs.joining import Joined
from jev_calibration.runs.leakage import find_leaks
from jev_calibration.runs.matching import check_named, match
from jev_calibration.runs.options import NO_YES, UNKNOWN, YES_OR_NO
from jev_calibration.runs.reading import find_misreadings
from jev_calibration.runs.run import ANOTHER, ANSWERED, LABELLED, Kind, Provenance, Run, of_kind
from jev_calibration.runs.signals import OTHER_SIGNAL, choose_signals
from jev_calibration.sources.columns import Category
from jev_calibration.stats.tally import Design
from jev_calibration.text import fold

_VERDICTS = (
    NO_YES
    | dict.fromkeys(("incorrect", "wrong", "fail", "failed"), 0)
    | dict.fromkeys(("correct", "right", "pass", "passed", "ok"), 1)
)
_FLAWS = {
    Flaw.empty: "empty distribution",
    Flaw.overfull: "its probabilities add up to far more than 1",
    Flaw.undecided: "a mean score, with no level or distribution",
}

Reason = tuple[Flags, Kind, str]


class Classifier:
    """Works on all of the joined rows. `run` keeps those of the gated split."""

    def __init__(self, contract: Contract, joined: Joined, prefer: Signal | None = None) -> None:
        answers = joined.rows.answers
        assert answers is not None
        self.contract, self.joined, self.answers = contract, joined, answers
        self.selected, self.options = match(contract, joined, answers)
        """As Jev gave it, before the contract's `outcome` is applied."""
        judged = contract.outcome.project(self.selected, self.options.find)
        self._named = YES_OR_NO if contract.outcome.kind == "yes" else self.options
        check_named(contract, named_labels(contract), self._named)
        self._failed = joined.failures()
        self._edited = joined.column(Field("edited")).codes != MISSING
        self._choose_signals(judged, prefer)
        if contract.automation and contract.outcome.kind == "yes":
            judged = replace(
                judged, answer=contract.automation.answer(self._trigger, judged.answer)
            )
        self._judged = self._with_verdicts(judged)
        self._expected = contract.outcome.nearest(judged.answer, self._judged.gold)
        self._classify(answers)

    def run(self) -> Run:
        contract, joined, judged = self.contract, self.joined, self._judged
        answer = np.maximum(judged.answer, MISSING)
        asserted, edited = contract.outcome.asserted(answer), of_kind(self._kind, Kind.edited)
        wrong = edited | (contract.outcome.happened(answer, self._expected) != asserted)
        eligible, automated = self._automation(answer, edited)
        models, design = joined.column(Field("model")), Design.of(joined.groups())
        if contract.outcome.kind == "action":
            # Handing a case to a person is never a wrong action.
            wrong &= automated
        run = Run(
            ids=joined.ids,
            pair_keys=joined.pair_keys,
            origin=joined.origin,
            kind=self._kind,
            note=self._note,
            score=self._score,
            other_score=self._signals.columns[OTHER_SIGNAL[self._signals.signal]],
            trigger=self._trigger,
            answer=Category.compact(answer, judged.labels),
            expected=Category(self._expected, judged.labels),
            gold=judged.gold,
            outcome=asserted != wrong,
            asserted=asserted,
            wrong=wrong & of_kind(self._kind, *LABELLED),
            eligible=eligible,
            automated=automated,
            distance=self._distance(),
            levels=len(self.options.labels),
            aliases=self._named.find,
            repeated=joined.repeated,
            design=design,
            traffic=design,
            recorded=np.arange(len(joined)) < len(joined.rows),
            models=_of_answers(models, self._kind),
            contract_versions=joined.column(Field("contract_version")),
            fields={field: joined.field(field) for field in joined.wanted.fields},
            numbers={name: joined.numbers(name) for name in joined.wanted.numbers},
            provenance=self._provenance(),
        ).take(joined.gated)
        whole = (self._failed.codes != MISSING)[joined.gated] & (run.score != MISSING)
        misreadings = find_misreadings(
            contract, run, whole, self.answers.legends, joined.split.names
        )
        return replace(run, provenance=replace(run.provenance, misreadings=misreadings))

    def _choose_signals(self, judged: Selection, prefer: Signal | None) -> None:
        joined, answers = self.joined, self.answers
        columns = {
            "confidence": joined.padded(answers.confidence),
            "probability": judged.probability,
        }
        scored = (columns["confidence"] != MISSING) | (judged.probability != MISSING)
        self._scored = scored | (joined.padded(answers.probability) != MISSING)
        if answers.margin is not None:
            columns["margin"] = joined.padded(answers.margin)
        answered = scored & (self._failed.codes == MISSING)
        if (unedited := answered & ~self._edited).any():
            answered = unedited
        self._signals = signals = choose_signals(self.contract, columns, answered, prefer)
        self._score, self._trigger = (
            signals.columns[signals.signal],
            signals.columns[signals.trigger],
        )
        if self.contract.outcome.kind == "action":
            self._score = self._trigger = np.broadcast_to(np.int32(ONE), len(joined))

    def _with_verdicts(self, judged: Selection) -> Selection:
        """A run with no gold may say of each answer whether it was correct."""
        self._by_verdict = not (judged.gold != MISSING).any() and bool(
            self.joined.column(Field("correct")).names
        )
        if not self._by_verdict:
            return judged
        correct, answer = self._flags("correct"), np.maximum(judged.answer, MISSING)
        if self.contract.outcome.needs_shares:
            problem = "this outcome needs gold labels, and the run only says which were correct."
            raise self.contract.error(f"{problem} Map `expected`.", "outcome")
        if self.contract.outcome.kind == "yes":
            labels, other = judged.labels, 1 - answer
        else:
            labels, other = [*judged.labels, ANOTHER], np.full_like(answer, len(judged.labels))
        gold = np.where(
            (correct == MISSING) | (answer == MISSING),
            MISSING,
            np.where(correct == 1, answer, other),
        )
        return replace(judged, labels=labels, gold=gold[None])

    def _flags(self, name: str) -> Ints:
        """A field of yes and no, as 1, 0 or MISSING."""
        column = self.joined.column(Field(name))
        flags = column.translate([_VERDICTS.get(loosely(text), UNKNOWN) for text in column.names])
        for row in np.flatnonzero(flags == UNKNOWN)[:1]:
            problem = f"{name} is {quoted(column.name(row))}; it must be true or false."
            raise (self.joined.gold_error if name == "correct" else self.joined.rows.error)(
                row, problem
            )
        return flags

    def _classify(self, answers: Answers) -> None:
        joined, contract, answer = self.joined, self.contract, self._judged.answer
        flaw, primitive = joined.padded(answers.flaw, 0), contract.question.type
        stated = Category(joined.padded(answers.type.codes), answers.type.names)
        selected = self.selected.answer
        silent = (stated.codes == MISSING) & (selected == MISSING) & (flaw == 0) & ~self._scored
        if len(joined.rows) and silent.all() and not self._failed.names:
            self._require_answers()
        mistyped = stated.among(lambda name: TYPE_NAMES.get(fold(name), fold(name)) != primitive)
        faults: list[Reason] = [
            (silent, Kind.failed, "no answer"),
            (mistyped & (not contract.question.acts), Kind.invalid, f"not a {primitive} answer"),
            *((flaw == flaw_kind.value, Kind.invalid, note) for flaw_kind, note in _FLAWS.items()),
            ((selected == MISSING) & (primitive != "noul"), Kind.invalid, "no option selected"),
            ((selected == UNKNOWN) | (flaw == Flaw.unlisted.value), Kind.invalid, "unknown option"),
            (
                flaw == Flaw.contradictory.value,
                Kind.invalid,
                "its distribution favours another option",
            ),
        ]
        faults += self._missing_scores(faults)
        unlabelled, edited = self._expected == MISSING, self._edited
        if edited.any():
            # An edited answer that is not the gold label is still Jev's own.
            sound = ~np.logical_or.reduce([rows for rows, _, _ in faults])
            edited = edited & ~(sound & ~unlabelled & (answer != self._expected))
        reasons: list[Reason] = [
            (np.arange(len(joined)) >= len(joined.rows), Kind.failed, "the run has no row for it"),
            (edited, Kind.edited, "a person replaced the answer"),
            *faults,
            (unlabelled, Kind.unlabelled, "no gold label"),
        ]
        self._kind = np.zeros(len(joined), np.int8)
        notes = np.full(len(joined), MISSING, np.int32)
        for place, (rows, kind, _) in reversed(list(enumerate(reasons))):
            if rows.any():
                self._kind[rows], notes[rows] = kind, place
        failed = self._failed.codes != MISSING
        self._kind[failed], notes[failed] = Kind.failed, self._failed.codes[failed] + len(reasons)
        self._note = Category.compact(
            notes, [*(note for _, _, note in reasons), *self._failed.names]
        )
        if (
            contract.needs_labels
            and unlabelled.all()
            and of_kind(self._kind, Kind.unlabelled).any()
        ):
            paths = [".".join(keys) for keys in joined.gold_layout.paths("expected")] or [
                "expected"
            ]
            advice = f"no row has a gold label at {quoted(paths[0])}. Map `expected` to its field."
            joined.gold_source.require(paths, joined.gold_layout.paths("id"), advice)

    def _missing_scores(self, faults: Sequence[Reason]) -> list[Reason]:
        """A score that one answer lacks makes it invalid. One that they all lack is an error."""
        contract, signals = self.contract, self._signals
        needed: dict[str, Ints] = {signals.signal: self._score}
        if (
            contract.automation
            and contract.automation.thresholded
            and not contract.run.maps("automated")
        ):
            needed[signals.trigger] = self._trigger
        reasons = []
        for name, column in needed.items():
            name = "noul" if contract.question.type == "noul" else name
            if (lacking := column == MISSING).any():
                others = [rows for rows, _, _ in faults] + [
                    self._edited,
                    self._failed.codes != MISSING,
                ]
                usable = ~np.logical_or.reduce(others)
                if usable.any() and lacking[usable].all():
                    row = int(usable.argmax())
                    raise self.joined.rows.error(
                        row, f"the answer's {name} is missing. {self._remedy(name, row)}."
                    )
                reasons.append((lacking, Kind.invalid, f"its {name} is missing"))
        return reasons

    def _remedy(self, name: str, row: int) -> str:
        if name == "margin" or self.contract.outcome.needs_shares:
            return (
                "That takes the whole distribution: record `probabilities`, or map it under "
                "`run.fields`"
            )
        remedy, other = "Record it, or map it under `run.fields`", OTHER_SIGNAL.get(name)
        if other and self._signals.columns[other][row] != MISSING:
            holder = "" if name == self._signals.signal else " under `automation`"
            remedy += f", or set `signal: {other}`{holder}"
            if name == "probability" and self.contract.question.type == "choice":
                remedy += ", or list the `criteria` so that it can be recovered from confidence"
        return remedy

    def _require_answers(self) -> None:
        layout, name = self.joined.layout, self.contract.question.name
        paths = [".".join(keys) for keys in layout.paths("actual")]
        parts = "`action`" if self.contract.question.acts else "`actual` or its parts"
        advice = (
            f"no row has an answer{f' to {quoted(name)}' if name else ''}, so all "
            f"{len(self.joined.rows):,} calls count as failed. If they did not fail, map {parts} "
            "under `run.fields`."
        )
        self.joined.source.require(paths if name is None else [], layout.paths("id"), advice)

    def _automation(self, answer: Ints, edited: Flags) -> tuple[Flags, Flags]:
        """Which rows may be automated, and which are."""
        automation, eligible = self.contract.automation, of_kind(self._kind, *ANSWERED)
        if automation is None:
            return eligible, np.zeros(len(answer), bool)
        if self.contract.run.maps("automated"):
            return eligible, eligible & (self._flags("automated") == 1)
        eligible &= automation.eligible(answer, self._named.find)
        automated = eligible & automation.covers(self._trigger, answer, self._named.find)
        if automation.thresholded and not automation.sided and edited.any():
            # Jev's own answer is lost, so only the score can say whether it was acted on.
            automated |= edited & (self._trigger >= billionths(automation.spans[0][0]))
            eligible |= automated
        return eligible, automated

    def _distance(self) -> Ints | None:
        if not (self.contract.outcome.ordered and self.options.ordered) or self._by_verdict:
            return None
        return abs(self.selected.gold - self.selected.answer).min(axis=0).astype(np.int16)  # type: ignore[no-any-return]

    def _provenance(self) -> Provenance:
        joined, signals = self.joined, self._signals
        scored, fields = self.contract.outcome.kind != "action", joined.found()
        assumptions = [*signals.assumptions, *self.options.assumptions]
        if self.answers.inferred and self.contract.question.type == "choice":
            assumptions.append("where no answer is recorded, it is the likeliest option")
        if not self._by_verdict:
            fields = {name: path for name, path in fields.items() if not name.endswith("correct")}
        return Provenance(
            split=self.contract.split if joined.split.names else None,
            other_splits=joined.other_splits,
            dropped=joined.source.dropped,
            signal=signals.signal if scored else None,
            trigger=signals.trigger if scored else None,
            fields=fields,
            assumptions=[*assumptions, *joined.assumptions],
            dataset_versions=joined.column(Field("dataset_version"))[joined.gated].present(),
            leaks=find_leaks(joined),
        )


def _of_answers(models: Category, kinds: Ints) -> Category:
    """A failed call names the model that was asked for, which may be an alias."""
    if not models.names:
        return models
    codes = np.where(of_kind(kinds, Kind.failed), MISSING, models.codes)
    return Category.compact(codes, models.names)
