"""The run that a contract's dataset will give, checked before anything is paid for."""

import hashlib
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from jev_calibration.arrays import MISSING
from jev_calibration.cli.record import preflight
from jev_calibration.cli.record.rows import ENCODER, Row
from jev_calibration.contract.model import Contract
from jev_calibration.dataset import DatasetCase, read_cases
from jev_calibration.errors import RunError, quoted
from jev_calibration.loading import load, open_source
from jev_calibration.paths import File
from jev_calibration.sources.source import RowSource


class Plan(Struct, frozen=True):
    contract: Contract
    run: File
    cases: Mapping[str, DatasetCase]
    drafts: Sequence[Row]
    """The run's rows, as yet without answers."""
    stamps: object
    """Of the dataset, from before it was read."""
    only: frozenset[str] | None
    """The ids to ask about, if not all."""

    def dataset_changed(self) -> bool:
        return _stamps(self.contract) != self.stamps


def plan_run(contract: Contract, run: File, *, only_gated_split: bool = False) -> Plan:
    preflight.check_question(contract)
    stamps = _stamps(contract)
    cases = read_cases(contract)
    asked = [contract.question.as_sent(), contract.model, contract.provider, contract.state_version]
    request = hashlib.sha256(ENCODER.encode(asked))
    drafts = []
    for case in cases:
        (with_state := request.copy()).update(case.state)
        drafts.append(_draft(contract, case, with_state.hexdigest()[:32]))
    gated = _rehearse(contract, cases, drafts)
    only = frozenset(gated) if only_gated_split else None
    return Plan(contract, run, {case.id: case for case in cases}, drafts, stamps, only)


def _stamps(contract: Contract) -> object:
    return open_source(preflight.dataset_of(contract), contract.folder).stamps()


def _draft(contract: Contract, case: DatasetCase, request_hash: str) -> Row:
    return Row(
        id=case.id,
        split=case.split,
        group=case.group,
        time=case.time,
        expected=case.expected,
        acceptable=case.acceptable,
        contract_version=contract.version,
        dataset_version=contract.dataset_version,
        actual=None,
        meta=case.meta,
        request_hash=request_hash,
    )


def _rehearse(contract: Contract, cases: Sequence[DatasetCase], drafts: Sequence[Row]) -> list[str]:
    """Let the gate read the run as it would be if every call failed. Returns the gated ids."""
    rows = []
    for case, draft in zip(cases, drafts, strict=True):
        try:
            rows.append(msgspec.json.decode(ENCODER.encode(draft)) | {"error": "not asked"})
        except (TypeError, ValueError, RecursionError):
            problem = "a field cannot be written as JSON. Keep to valid Unicode text and numbers."
            raise case.error(f"case {quoted(case.id)}: {problem}") from None
    dataset = contract.folder.file(preflight.dataset_of(contract).path).name
    try:
        run = load(contract, rows=RowSource.in_memory(contract.file, rows)).run
    except RunError as error:
        if error.file != contract.file:
            raise
        if error.line:
            raise cases[error.line - 1].error(error.problem) from None
        advice = " To slice by a field of a case, keep it under `meta`." if contract.slices else ""
        raise RunError(error.problem + advice, dataset) from None
    if contract.needs_labels and (run.expected.codes == MISSING).all():
        problem = "no case of the gated split has a gold label. Give the cases `expected`, or map"
        raise RunError(f"{problem} it to their column under `dataset.fields`.", dataset)
    return run.ids.texts()
