"""From a contract to its recorded and frozen run."""

from collections.abc import Sequence

from msgspec import Struct

from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Dataset
from jev_calibration.errors import CalibrationError, RunError
from jev_calibration.freezing import freeze
from jev_calibration.recording import readiness
from jev_calibration.recording.dataset import read_cases
from jev_calibration.recording.journal import open_journal
from jev_calibration.recording.ledger import Ledger, reasons
from jev_calibration.recording.rows import Row, read_rows, write_rows
from jev_calibration.runs.files import find_files, reading


class Recording(Struct, frozen=True):
    run: str
    cases: int
    asked: int
    model: str | None
    failures: Sequence[Row]
    changes: Sequence[str]
    """Since the last lock."""
    copy: str | None
    """Where the old run is kept, if it had rows that record did not write."""


def record(contract: Contract, *, concurrency: int, timeout: float, model: str | None) -> Recording:
    """`model` is the name to request, where that is not the pinned name that responses give."""
    dataset = readiness.dataset_of(contract)
    if model and not contract.model:
        problem = "--model needs the contract to pin `model`, as responses spell it. Add that."
        raise CalibrationError(problem, contract.file)
    readiness.check_question(contract)
    run = readiness.run_file(contract)
    readiness.check_version(contract)
    stamps = _stamps(contract, dataset)
    cases = read_cases(contract, dataset)
    with open_journal(run) as journal:
        recorded, foreign = read_rows(run)
        ledger = Ledger(cases, [*recorded, *journal.rows], contract.model)
        if pending := ledger.pending():
            try:
                from jev_calibration.recording.asking import Asker
            except ImportError as error:
                raise CalibrationError(
                    f"recording needs {error.name}. Install pytest-jev-calibration with its "
                    "`record` extra."
                ) from None
            asker = Asker(
                contract, ledger, journal, concurrency=concurrency, timeout=timeout, model=model
            )
            try:
                asker.ask(pending)
            except RunError:
                raise
            except CalibrationError as error:
                raise _unwritten(error.problem, run.name) from None
        rows = ledger.rows()
        failures = [row for row in rows if row.error]
        if 2 * len(failures) > len(rows):
            problem = f"{len(failures):,} of {len(rows):,} cases failed ({reasons(failures)})."
            raise _unwritten(f"{problem} Mend the cause, then record again.", run.name)
        # The lock would vouch for cases that were never asked.
        if _stamps(contract, dataset) != stamps:
            raise _unwritten("the dataset changed while it was recorded. Record again.", run.name)
        copy = write_rows(run, rows, keep_copy=foreign)
        journal.clear()
        changes = freeze(contract, just_recorded=True)
    return Recording(run.name, len(rows), len(pending), ledger.model, failures, changes, copy)


def _unwritten(problem: str, run: str) -> CalibrationError:
    return CalibrationError(f"{problem} {run} was not written; the answers so far are kept.")


def _stamps(contract: Contract, dataset: Dataset) -> list[tuple[str, int, int]]:
    stamps = []
    for file in find_files(dataset.path, contract.folder):
        with reading(file.name):
            status = file.path.stat()
        stamps.append((file.name, status.st_size, status.st_mtime_ns))
    return stamps
