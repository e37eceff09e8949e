"""Reads and checks the cases to record, and builds the state that each one sends."""

import hashlib
import json
import traceback
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict

from jev_calibration.cli.record.rows import ENCODER, Row
from jev_calibration.contract.imports import ImportFailure, import_object
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Dataset
from jev_calibration.errors import RunError, quoted
from jev_calibration.loading import load, open_source
from jev_calibration.sources.batch import KEY, Batch, RowError, unpacked
from jev_calibration.sources.columns import MISSING
from jev_calibration.sources.ids import id_texts
from jev_calibration.sources.source import RowSource

_CARRIED = ("expected", "split", "group", "time", "meta")
_WANTED = [(name,) for name in ("id", KEY, "state", *_CARRIED)]


class DatasetCase(msgspec.Struct, frozen=True, gc=False):
    row: Row
    """Its row in the run, as yet without an answer."""
    state: bytes
    """As JSON."""
    file: str
    line: int

    def error(self, problem: str) -> RunError:
        return RunError(problem, self.file, self.line)


class _CaseError(Exception):
    """The reader knows the case, the file and the line."""


def read_cases(contract: Contract, dataset: Dataset) -> list[DatasetCase]:
    """Every case in the order of the ids, or an error if the gate could not read their run."""
    reader = _Reader(contract, dataset)
    cases: dict[str, DatasetCase] = {}
    for case in reader.cases():
        if (first := cases.setdefault(case.row.id, case)) is not case:
            problem = f"this id is already at {first.file}:{first.line}. Give each case its own."
            raise case.error(f"case {quoted(case.row.id)}: {problem}")
    if not cases:
        raise RunError("there are no cases to record. Add some.", reader.source.name)
    _rehearse(contract, list(cases.values()), reader.source.name)
    return [cases[id] for id in sorted(cases)]


class _Reader:
    def __init__(self, contract: Contract, dataset: Dataset) -> None:
        self.contract = contract
        self.source = open_source(dataset, contract.folder)
        self.reference = dataset.state
        self.build = _state_function(contract, str(dataset.state)) if dataset.state else None
        asked = [contract.question.as_sent(), contract.model, contract.provider]
        self.request = hashlib.sha256(ENCODER.encode([*asked, contract.state_version]))

    def cases(self) -> Iterator[DatasetCase]:
        for index, batch in self.source.batches(_WANTED):
            file, lines = self.source.files[index].name, batch.lines.tolist()
            try:
                rows = list(_rows(batch))
            except RowError as error:
                raise RunError(error.problem, file, lines[error.row]) from None
            for line, (id, state, *carried) in zip(lines, rows, strict=True):
                try:
                    yield self._case(id, self._state(state), carried, file, line)
                except _CaseError as error:
                    raise RunError(f"case {quoted(id)}: {error}", file, line) from None

    def _case(self, id: str, state: bytes, carried: list[Any], file: str, line: int) -> DatasetCase:
        try:
            ENCODER.encode(carried)
        except (TypeError, ValueError, RecursionError):
            problem = "a field cannot be written as JSON. Keep to valid Unicode text and numbers."
            raise _CaseError(problem) from None
        request = self.request.copy()
        request.update(state)
        expected, split, group, time, meta = carried
        row = Row(
            id=id,
            split=split,
            group=group,
            time=time,
            expected=expected,
            contract_version=self.contract.version,
            dataset_version=self.contract.dataset_version,
            actual=None,
            meta=meta,
            request_hash=request.hexdigest()[:32],
        )
        return DatasetCase(row, state, file, line)

    def _state(self, state: object) -> bytes:
        """No message here quotes a state, or an exception's text, which may hold one."""
        if state is None:
            raise _CaseError("it has no `state`. Give it one, or leave it out with `where`.")
        what = "its state"
        if self.build:
            what = f"the state from {self.reference}"
            try:
                state = self.build(state)
            except (Exception, SystemExit) as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                raise _CaseError(
                    f"{self.reference} raised {type(error).__name__} at "
                    f"{Path(frame.filename).name}:{frame.lineno}. It is called with the case's "
                    "`state` alone. Mend the function or the case."
                ) from None
        try:
            sent = _STATE_ENCODER.encode(state).encode()
        except (TypeError, ValueError, RecursionError):
            problem = "cannot be sent as JSON. Keep to text, finite numbers, lists and objects."
            raise _CaseError(f"{what} {problem}") from None
        if sent[:1] not in b'"{[' or not sent[1:-1].strip():
            raise _CaseError(f"{what} must be text, an object or a list, and not be empty.")
        return sent


def _rows(batch: Batch) -> Iterator[tuple[Any, ...]]:
    blank = [None] * len(batch)
    try:
        ids = id_texts(batch.first([("id",), (KEY,)]))
    except RowError as error:
        problem = "this row has no `id` that is text or a number. Give it one"
        raise RowError(error.row, f"{problem}, or leave it out with `where`.") from None
    # A table may spread an object over columns, such as state.subject or meta.language.
    columns = {name: batch.distribution((name,)) or blank for name in ("state", *_CARRIED)}
    columns["meta"] = unpacked(columns["meta"])
    return zip(ids, *columns.values(), strict=True)


def _plain(value: object) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError


_STATE_ENCODER = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
)


def _state_function(contract: Contract, reference: str) -> Callable[[Any], object]:
    try:
        function: Callable[[Any], object] = import_object(reference, contract.folder.path)
        if not callable(function):
            raise ImportFailure(
                f"{reference} is not a function. Name the one that builds the state."
            )
    except ImportFailure as error:
        raise contract.error(str(error), "dataset", "state") from None
    return function


def _rehearse(contract: Contract, cases: list[DatasetCase], dataset: str) -> None:
    """Let the gate read the run as it would be if every call failed, so its rules are the rules."""
    rows = [asdict(case.row) | {"error": "not asked"} for case in cases]
    stand_in = RowSource.in_memory(contract.file, rows)
    try:
        run = load(contract, rows=stand_in).run
    except RunError as error:
        if error.file != contract.file:
            raise
        if error.line:
            raise cases[error.line - 1].error(error.problem) from None
        advice = " To slice by a field of a case, keep it under `meta`." if contract.slices else ""
        raise RunError(error.problem + advice, dataset) from None
    if (run.expected.codes == MISSING).all():
        problem = "no case of the gated split has a gold label. Give the cases `expected`."
        raise RunError(problem, dataset)
