"""Reads and checks the cases of a contract's dataset."""

from collections.abc import Iterator
from typing import Any

import msgspec

from jev_calibration.contract.model import Contract
from jev_calibration.dataset.columns import DatasetColumns, gold_within
from jev_calibration.dataset.states import Images, StateBuilder, StateError
from jev_calibration.errors import RunError, quoted
from jev_calibration.loading import Readers
from jev_calibration.runs.gold import GOLD
from jev_calibration.sources.batch import RowError


class DatasetCase(msgspec.Struct, frozen=True, gc=False):
    """The fields from `expected` to `meta` are as the file has them, or None."""

    id: str
    state: bytes
    """The JSON to send, after the application's state function."""
    images: Images
    file: str
    line: int
    expected: Any
    acceptable: Any
    split: Any
    group: Any
    time: Any
    meta: Any

    def error(self, problem: str) -> RunError:
        return RunError(problem, self.file, self.line)


def read_cases(contract: Contract, readers: Readers = None) -> list[DatasetCase]:
    """Every case, in the order of the ids. This runs the contract's state function."""
    dataset = contract.dataset
    assert dataset
    if label := gold_within(dataset, dataset):
        problem = f"the state includes the gold column {quoted(label)}, which gives Jev the answer."
        raise contract.error(f"{problem} Leave it out of `state`.", "dataset")
    columns = DatasetColumns(dataset, contract.folder, readers)
    cases: dict[str, DatasetCase] = {}
    for case in _cases(contract, columns):
        if (first := cases.setdefault(case.id, case)) is not case:
            problem = f"this id is already at {first.file}:{first.line}. Give each case its own."
            raise case.error(f"case {quoted(case.id)}: {problem}")
    if not cases:
        raise RunError("there are no cases. Add some.", columns.source.name)
    columns.require_mapped()
    return [cases[id] for id in sorted(cases)]


def _cases(contract: Contract, columns: DatasetColumns) -> Iterator[DatasetCase]:
    builder = StateBuilder(contract)
    for file, batch in columns.batches():
        lines = batch.lines.tolist()
        try:
            ids, states = columns.ids(batch), columns.values(batch, "state")
            carried = [columns.gold(batch, field, contract) for field in GOLD]
            carried += (columns.values(batch, name) for name in ("split", "group", "time", "meta"))
        except RowError as error:
            raise RunError(error.problem, file, lines[error.row]) from None
        if None in states:
            columns.require("state")
        for line, id, raw, *rest in zip(lines, ids, states, *carried, strict=True):
            try:
                state, images = builder.build(raw)
            except StateError as error:
                raise RunError(f"case {quoted(id)}: {error}", file, line) from None
            yield DatasetCase(id, state, images, file, line, *rest)
