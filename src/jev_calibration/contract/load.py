"""Reads a contract file and checks that its sections agree with each other."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import ValidationError, convert
from msgspec.structs import replace

from jev_calibration.contract.binding import bind
from jev_calibration.contract.document import read_document
from jev_calibration.contract.gates import GateReader, Rule
from jev_calibration.contract.model import Contract, Gate, Slice, is_alias
from jev_calibration.contract.outcome import Outcome, YesOrNo
from jev_calibration.contract.question import Question, QuestionError, import_object, question_from
from jev_calibration.contract.scalars import Name
from jev_calibration.contract.sections import (
    Baseline,
    ContractFile,
    Dataset,
    Labels,
    RunSource,
    SliceSection,
)
from jev_calibration.errors import ContractError, quoted, suggestion
from jev_calibration.formats import FORMATS
from jev_calibration.paths import Folder
from jev_calibration.text import fold

_ANSWER_FIELDS = {"answer", "choice", "level", "actual", "actual.choice"}
_VERSIONS = ("model", "provider", "state_version", "dataset_version")
_KEPT_AS_WRITTEN = ("name", *_VERSIONS, "split", "bins", "automation", "decide")


def read_contract(
    path: Path,
    folder: Folder,
    rules: Mapping[str, Rule],
    *,
    strict: bool = True,
    imported: Question | None = None,
) -> Contract:
    """Load a contract. With `imported`, that stands in for its import and no code is run."""
    return _Loader(path, folder, rules, strict).contract(imported)


def name_in(path: Path) -> str:
    """The name of a contract that may not load: what its `name` says, else its file's stem."""
    with suppress(ContractError, ValidationError):
        return str(convert(read_document(path, path.name).child("name").value, Name))
    return path.name.rsplit(".", 2)[0]


class _Loader:
    def __init__(self, path: Path, folder: Folder, rules: Mapping[str, Rule], strict: bool) -> None:
        self.path = path
        self.folder = folder
        self.file = folder.name_of(path)
        self.document = read_document(path, self.file)
        self.written = bind(self.document, ContractFile, self.file)
        self.reader = GateReader(rules, self.written.automation, self.file, strict=strict)

    def contract(self, imported: Question | None) -> Contract:
        written = self.written
        question, run = self._question(imported), self._run()
        self._check_settings(question)
        self._check_automation(question)
        slices = [self._slice(name, section, run) for name, section in written.slices.items()]
        gates = [
            *self.reader.with_standing(written.gates, written.decide, self.document),
            *(gate for by in slices for gate in self._slice_gates(by)),
            *self.reader.regression(written.regression, self.document),
        ]
        baseline, dataset = written.baseline, written.dataset
        return Contract(
            **{key: getattr(written, key) for key in _KEPT_AS_WRITTEN},
            path=self.path,
            folder=self.folder,
            version=written.version.strip(),
            question=question,
            outcome=YesOrNo() if question.type == "noul" else Outcome(question.type == "score"),
            run=run,
            signal="probability" if question.type == "noul" else written.signal or "confidence",
            gates=tuple(gates),
            slices=tuple(slices),
            baseline=Baseline(path=baseline) if isinstance(baseline, str) else baseline,
            dataset=Dataset(path=dataset) if isinstance(dataset, str) else dataset,
            document=self.document,
        )

    def _question(self, imported: Question | None) -> Question:
        section = self.written.question
        inline = {"instructions": section.instructions, "criteria": section.criteria}
        try:
            if section.import_ is None:
                if section.type is None:
                    raise QuestionError(
                        "question needs `type` (choice, score or noul) or `import`."
                    )
                worded = section.instructions is not None
                return question_from({"type": section.type, **inline}, section.name, worded=worded)
            if any(part is not None for part in inline.values()):
                raise QuestionError("question has both `import` and its own wording. Keep one.")
            if imported:
                return replace(imported, name=section.name, worded=True)
            sent = import_object(section.import_, self.folder.path)
            question = question_from(sent, section.name, worded=True)
            if section.type not in (None, question.type):
                raise QuestionError(
                    f"{section.import_} is a {question.type}, not a {section.type}."
                )
        except QuestionError as error:
            key = "import" if section.import_ else "criteria"
            raise self._error(str(error), "question", key) from None
        return question

    def _run(self) -> RunSource:
        run = self.written.run
        if isinstance(run, str):
            return RunSource(path=run)
        run = replace(run, format=run.format and fold(run.format))
        if run.format and run.format not in FORMATS:
            known = suggestion(run.format, FORMATS)
            raise self._error(
                f"run.format cannot be {quoted(run.format)}. {known}", "run", "format"
            )
        if (pack := run.preset.pack) and run.labels is None:
            remedy = f"Add `labels: {{path: pack/{pack.cases}}}`."
            raise self._error(f"format {run.format} keeps gold apart. {remedy}", "run", "format")
        if run.fields.choice and run.fields.level:
            raise self._error("`choice` and `level` are one field. Keep one.", "run", "fields")
        return replace(run, labels=Labels(path=run.labels)) if isinstance(run.labels, str) else run

    def _check_settings(self, question: Question) -> None:
        written = self.written
        if not written.gates and not written.slices:
            problem = "gates needs at least one gate, such as `ece: {max: 0.05}`."
            raise self._error(problem, "gates")
        if written.model and is_alias(written.model):
            raise self._error(
                f"model {quoted(written.model)} is an alias, which can change unseen. Pin the "
                "version that responses name, such as jev-1.14.0.",
                "model",
            )
        if question.type == "noul" and written.signal == "confidence":
            problem = "a Noul has no confidence: its signal is always P(yes). Remove `signal`."
            raise self._error(problem, "signal")
        if written.bins.closed == "right" and written.bins.method != "equal_width":
            raise self._error("`closed` needs `method: equal_width`.", "bins", "closed")

    def _check_automation(self, question: Question) -> None:
        automation = self.written.automation
        if automation is None:
            return
        if problem := automation.misfit(question.type):
            raise self._error(problem, "automation")
        if options := question.options:
            indexes = map(str, range(len(options))) if question.type == "score" else ()
            known = {*map(fold, options), *indexes}
            for label in automation.excluded:
                if fold(label) not in known:
                    problem = f"{quoted(label)} is not an option. {suggestion(label, options)}"
                    raise self._error(problem, "automation", "exclude")

    def _slice(self, name: str, section: SliceSection, run: RunSource) -> Slice:
        if not re.fullmatch(r"[\w.-]+", name):
            problem = f"the slice name {quoted(name)} may only have letters, digits, - _ and ."
            raise self._error(problem, "slices", name)
        if not section.gates:
            raise self._error(f"slice {name} needs at least one gate.", "slices", name, "gates")
        field = canonical_field(section.field, run)
        if section.window and field in ("answer", "expected"):
            raise self._error("`window` needs a field that holds a time.", "slices", name, "window")
        return Slice(name, field, section.window)

    def _slice_gates(self, by: Slice) -> Iterator[Gate]:
        section = self.written.slices[by.name]
        node = self.document.child("slices", by.name, "gates")
        for gate in self.reader.gates(section.gates, section.decide or self.written.decide, node):
            if by.field == "expected" and gate.metric != "accuracy":
                problem = "a slice by gold label takes only `accuracy`, since calibration within"
                problem += " one gold label is meaningless. Slice by `answer` instead."
                raise ContractError(problem, self.file, gate.line)
            yield replace(gate, kind="slice", slice=by.name)

    def _error(self, problem: str, *keys: str) -> ContractError:
        return ContractError(problem, self.file, self.document.line_of(*keys))


def canonical_field(field: str, run: RunSource) -> str:
    """The answer and the gold label have several spellings, and mean the same in each."""
    if field in _ANSWER_FIELDS or field in (run.fields.choice, run.fields.level):
        return "answer"
    gold = run.labels.expected if isinstance(run.labels, Labels) else run.fields.expected
    if field.split(".")[0] == "expected" or field == gold:
        return "expected"
    return field
