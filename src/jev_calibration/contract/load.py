"""Reads a contract file and checks that its sections agree with each other."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import ValidationError, convert
from msgspec.structs import replace

from jev_calibration.contract.binding import bind
from jev_calibration.contract.document import read_document
from jev_calibration.contract.gates import STANDING, GateReader, Rule
from jev_calibration.contract.model import Contract, Folder, Slice, is_alias
from jev_calibration.contract.question import Question, QuestionError, import_object, question_from
from jev_calibration.contract.sections import (
    Baseline,
    ContractFile,
    Dataset,
    Labels,
    Name,
    RunSource,
    SliceSection,
)
from jev_calibration.errors import ContractError, quoted, suggestion
from jev_calibration.text import fold

_ANSWER_FIELDS = {"answer", "choice", "level", "actual", "actual.choice"}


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
        own = self.reader.gates(written.gates, written.decide, self.document.child("gates"))
        standing = {gate.metric: gate for gate in STANDING}
        baseline, dataset = written.baseline, written.dataset
        return Contract(
            path=self.path,
            folder=self.folder,
            name=written.name,
            version=written.version.strip(),
            question=question,
            run=run,
            model=written.model,
            provider=written.provider,
            state_version=written.state_version,
            dataset_version=written.dataset_version,
            split=written.split,
            signal="probability" if question.type == "noul" else written.signal or "confidence",
            bins=written.bins,
            automation=written.automation,
            decide=written.decide,
            gates=tuple((standing | {gate.metric: gate for gate in own}).values()),
            slices=tuple(self._slice(name, each, run) for name, each in written.slices.items()),
            baseline=Baseline(path=baseline) if isinstance(baseline, str) else baseline,
            regression=self.reader.regression(written.regression, self.document),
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
        if run.format == "jevassert" and run.labels is None:
            problem = "format jevassert keeps gold apart. Add `labels: {path: pack/cases.jsonl}`."
            raise self._error(problem, "run", "format")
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
        sided = automation.yes_at is not None or automation.no_at is not None
        if question.type == "noul":
            if not sided or automation.threshold is not None or automation.exclude:
                problem = "a Noul's automation takes `yes_at`, `no_at` or both"
                raise self._error(f"{problem}, and no `threshold` or `exclude`.", "automation")
            return
        if sided or automation.threshold is None:
            problem = f"a {question.type.title()}'s automation takes `threshold`"
            raise self._error(f"{problem}; `yes_at` and `no_at` are for a Noul.", "automation")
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
        decide = section.decide or self.written.decide
        gates = self.reader.gates(
            section.gates, decide, self.document.child("slices", name, "gates")
        )
        for gate in gates:
            if field == "expected" and gate.metric != "accuracy":
                raise ContractError(
                    "a slice by gold label takes only `accuracy`, since calibration within one "
                    "gold label is meaningless. Slice by `answer` instead.",
                    self.file,
                    gate.line,
                )
        return Slice(name, field, section.window, tuple(gates))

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
