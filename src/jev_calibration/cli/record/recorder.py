"""From a contract to its recorded and frozen run."""

from collections.abc import Sequence

from msgspec import Struct

from jev_calibration.cli.record import preflight
from jev_calibration.cli.record.dataset import read_cases
from jev_calibration.cli.record.resume import Progress, reasons
from jev_calibration.cli.record.rows import Row, read_rows, write_rows
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Dataset
from jev_calibration.errors import CalibrationError, RunError, needing_extra
from jev_calibration.history.freezing import freeze
from jev_calibration.sources.files import find_files, reading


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
    dataset = preflight.dataset_of(contract)
    if model and not contract.model:
        problem = "--model needs the contract to pin `model`, as responses spell it. Add that."
        raise CalibrationError(problem, contract.file)
    preflight.check_question(contract)
    run = preflight.run_file(contract)
    preflight.check_version(contract)
    with needing_extra("record", "recording"):
        from jev_calibration.cli.record.journal import open_journal
    stamps = _stamps(contract, dataset)
    cases = read_cases(contract, dataset)
    with open_journal(run) as journal:
        recorded, foreign = read_rows(run)
        progress = Progress(cases, [*recorded, *journal.rows], contract.model)
        if pending := progress.pending():
            with needing_extra("record", "recording"):
                from jev_calibration.cli.record.scheduler import Scheduler
            scheduler = Scheduler(
                contract, progress, journal, concurrency=concurrency, timeout=timeout, model=model
            )
            try:
                scheduler.ask(pending)
            except RunError:
                raise
            except CalibrationError as error:
                raise _unwritten(error.problem, run.name) from None
        rows = progress.rows()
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
    return Recording(run.name, len(rows), len(pending), progress.model, failures, changes, copy)


def _unwritten(problem: str, run: str) -> CalibrationError:
    return CalibrationError(f"{problem} {run} was not written; the answers so far are kept.")


def _stamps(contract: Contract, dataset: Dataset) -> list[tuple[str, int, int]]:
    stamps = []
    for file in find_files(dataset.path, contract.folder):
        with reading(file.name):
            status = file.path.stat()
        stamps.append((file.name, status.st_size, status.st_mtime_ns))
    return stamps
