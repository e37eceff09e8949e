"""Writes a contract's lock, once it is sure that the run can be the contract's."""

from jev_calibration.atomic import write_atomically
from jev_calibration.contract.model import Contract
from jev_calibration.errors import ContractError
from jev_calibration.history import lock
from jev_calibration.loading import load_run
from jev_calibration.runs.reading import row_mismatches
from jev_calibration.sources.files import find_files
from jev_calibration.sources.source import SUFFIXES


def freeze(contract: Contract, *, just_recorded: bool = False) -> list[str]:
    """Write the lock, and return what changed since the last one."""
    file, now = contract.lock, lock.current_lock(contract)
    frozen = lock.read_lock(file)
    if frozen and (refusal := lock.refusal(frozen, now)):
        remedy = "Raise `version`, record" if frozen.version == now.version else "Record"
        raise ContractError(
            f"not frozen: {refusal}. {remedy} the run again, then freeze.", contract.file
        )
    if frozen and not just_recorded and lock.dataset_changed(frozen, now) and frozen.run == now.run:
        problem = "not frozen: the dataset changed and the run did not. `jev-calibration record`"
        raise ContractError(f"{problem} asks only about the cases that need it.", contract.file)
    # A format that only a pytest hook can read is left for the gate to check.
    readable = all(
        file.suffix in SUFFIXES for file in find_files(contract.run.path, contract.folder)
    )
    if readable and (mismatches := row_mismatches(contract, load_run(contract))):
        raise ContractError(
            f"not frozen: {'; '.join(mismatches)}. Record the run again.", contract.file
        )
    try:
        write_atomically(file.path, now.encode(), durable=True)
    except OSError as error:
        raise ContractError(f"cannot be written: {error.strerror}.", file.name) from None
    return lock.request_changes(frozen, now) + lock.other_changes(frozen, now) if frozen else []
