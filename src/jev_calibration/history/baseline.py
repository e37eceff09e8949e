"""Reads the run that a contract's run is compared with."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jev_calibration.contract.gates import Rule
from jev_calibration.contract.model import Contract
from jev_calibration.errors import CalibrationError
from jev_calibration.history.changes import loosened
from jev_calibration.history.lock import Lock, read_lock
from jev_calibration.loading import Readers, load_run
from jev_calibration.metrics.comparison import BaselineRun

if TYPE_CHECKING:
    from jev_calibration.history.git import Ref


def baseline_at(
    ref: "Ref", contract: Contract, rules: Mapping[str, Rule], readers: Readers
) -> tuple[BaselineRun, Lock | None]:
    """The run at a git ref, and its lock."""
    try:
        with ref.contract_before(contract, rules) as before:
            if before is not None:
                return _read(ref.name, before, contract, readers), read_lock(before.lock)
    except CalibrationError as error:
        return BaselineRun(ref.name, error=str(error)), None
    if own := own_baseline(contract, readers):
        return replace(own, source=f"{own.source} (the contract is new since {ref.name})"), None
    return BaselineRun(ref.name), None


def own_baseline(contract: Contract, readers: Readers) -> BaselineRun | None:
    if (baseline := contract.baseline) is None:
        return None
    source, run = (
        contract.folder.file(baseline.path).name,
        replace(contract.run, path=baseline.path),
    )
    before = replace(contract, run=run, dataset_version=baseline.dataset_version)
    try:
        return _read(source, before, contract, readers)
    except CalibrationError as error:
        return BaselineRun(source, error=str(error))


def _read(source: str, before: Contract, now: Contract, readers: Readers) -> BaselineRun:
    question = before.question
    if question.type != now.question.type:
        problem = f"it is a {question.type} and this is a {now.question.type}."
        raise CalibrationError(f"{problem} Give the contract a new name and file.")
    if question.type == "choice":
        # The baseline may have chosen among options that have since been removed.
        question = replace(question, criteria=None)
    automation = before.automation or now.automation
    run = load_run(replace(before, question=question, automation=automation, slices=()), readers)
    return BaselineRun(source, before, run, loosened(before, now))
