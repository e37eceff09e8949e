"""Writes a contract's lock, once it is sure that the run can be the contract's."""

from jev_calibration.atomic import write_atomically
from jev_calibration.contract.model import Contract
from jev_calibration.errors import ContractError
from jev_calibration.history import lock
from jev_calibration.history.lock_changes import dataset_changes, other_changes
from jev_calibration.history.lock_contents import whole_lock
from jev_calibration.loading import load_run, open_sources
from jev_calibration.runs.reading import row_mismatches
from jev_calibration.runs.run import Run
from jev_calibration.sources.source import SUFFIXES


def freeze(contract: Contract, *, just_recorded: bool = False) -> list[str]:
    """Write the lock, and return what changed since the last one."""
    file, now = contract.lock, lock.current_lock(contract)
    frozen = lock.read_lock(file)
    if frozen and (refusal := lock.refusal(frozen, now)):
        remedy = "Raise `version`, record" if frozen.version == now.version else "Record"
        raise _not_frozen(contract, f"{refusal}. {remedy} the run again, then freeze.")
    run = _run_of(contract, now)
    if run is not None and (mismatches := row_mismatches(contract, run)):
        raise _not_frozen(contract, f"{'; '.join(mismatches)}. Record the run again.")
    now = whole_lock(contract, now, run, frozen)
    cases = dataset_changes(frozen, now) if frozen else []
    if frozen and cases and not just_recorded and lock.same_run(frozen, now):
        problem = "the dataset changed and the run did not. `jev-calibration record` asks only"
        raise _not_frozen(contract, f"{problem} about the cases that need it.")
    try:
        write_atomically(file.path, now.encode(), durable=True)
    except OSError as error:
        raise ContractError(f"cannot be written: {error.strerror}.", file.name) from None
    if frozen is None:
        return []
    return [*lock.request_changes(frozen, now), *cases, *other_changes(frozen, now)]


def _run_of(contract: Contract, now: lock.Lock) -> Run | None:
    """None for a format that only a pytest hook can read, which is left for the gate to check."""
    files = [
        *(
            file
            for owner in contract.run_owners
            for source in open_sources(owner).all
            for file in source.files
        ),
        *map(contract.folder.file, now.dataset or ()),
    ]
    return load_run(contract) if all(file.suffix in SUFFIXES for file in files) else None


def _not_frozen(contract: Contract, problem: str) -> ContractError:
    return ContractError(f"not frozen: {problem}", contract.file)
