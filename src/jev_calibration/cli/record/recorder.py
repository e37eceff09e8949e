"""From plans to their recorded runs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.cli.record import preflight
from jev_calibration.cli.record.journal import Journal, open_journal, peek_at_journal
from jev_calibration.cli.record.plan import Plan, plan_run
from jev_calibration.cli.record.requests import Request, pending_requests
from jev_calibration.cli.record.resume import Progress, reasons
from jev_calibration.cli.record.rows import ENCODER, Row, read_rows, write_rows
from jev_calibration.contract.model import Contract
from jev_calibration.errors import CalibrationError, RunError, listing, needing_extra


class Settings(Struct, frozen=True):
    concurrency: int = 8
    timeout: float = 30
    repeats: int | None = None
    """By default, as many as the run has."""
    model: str | None = None
    """The name to request, where that is not the pinned name that responses give."""


class Recording(Struct, frozen=True):
    plan: Plan
    rows: Sequence[Row]
    asked: int
    model: str | None
    written: bool
    """False if the run already held these very rows."""
    copy: str | None
    """Where the old run is kept, if it had rows that would otherwise be lost."""

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row.error]


def record_candidate(
    contract: Contract, split: str, path: Path, concurrency: int = 8, timeout: float = 30
) -> Recording:
    """Record one split into `path`, reusing the rows there. No lock is read or written."""
    run = contract.folder.file(path.absolute())
    plan = plan_run(replace(contract, split=split), run, only_gated_split=True)
    (outcome,) = record_together([plan], Settings(concurrency, timeout))
    if isinstance(outcome, CalibrationError):
        raise outcome
    return outcome


def sharing_requests(plans: Iterable[Plan]) -> list[list[Plan]]:
    """The plans, in groups that have one dataset, provider and model."""
    groups: dict[object, list[Plan]] = {}
    for plan in plans:
        contract = plan.contract
        dataset = (contract.folder.path / preflight.dataset_of(contract).path).resolve()
        groups.setdefault((dataset, contract.provider, contract.model), []).append(plan)
    return list(groups.values())


def preview(plans: Sequence[Plan], settings: Settings) -> tuple[list[Progress], list[Request]]:
    """What `record_together` would ask."""
    recordings = []
    for plan in plans:
        earlier = read_rows(plan.run)[0] + peek_at_journal(plan.run)
        recordings.append(Progress(plan, earlier, settings.repeats, settings.model))
    return recordings, pending_requests(recordings)


def record_together(
    plans: Sequence[Plan], settings: Settings
) -> Iterator[Recording | CalibrationError]:
    """Each run as it is written, or why it was not. The plans are a group of `sharing_requests`."""
    with ExitStack() as held:
        journals: dict[Progress, Journal] = {}
        for plan in plans:
            journal = held.enter_context(open_journal(plan.run))
            earlier = read_rows(plan.run)[0] + journal.rows
            journals[Progress(plan, earlier, settings.repeats, settings.model)] = journal
        asked = {progress: len(progress.pending()) for progress in journals}
        if stale := {progress: journals[progress] for progress in journals if asked[progress]}:
            _ask(stale, settings)
        for progress, journal in journals.items():
            try:
                yield _write(progress, journal, asked[progress])
            except CalibrationError as error:
                yield error


def _ask(journals: dict[Progress, Journal], settings: Settings) -> None:
    with needing_extra("record", "recording"):
        from jev_calibration.cli.record.scheduler import Scheduler
    scheduler = Scheduler(journals, concurrency=settings.concurrency, timeout=settings.timeout)
    try:
        scheduler.ask(pending_requests(journals))
    except RunError:
        raise
    except CalibrationError as error:
        raise _unwritten(error.problem, [progress.plan for progress in journals]) from None


def _write(progress: Progress, journal: Journal, asked: int) -> Recording:
    plan, rows = progress.plan, progress.rows()
    failures = [row for row in rows if row.error]
    if 2 * len(failures) > len(rows):
        problem = f"{len(failures):,} of {len(rows):,} cases failed ({reasons(failures)})."
        raise _unwritten(f"{problem} Mend the cause, then record again.", [plan])
    # The lock would vouch for cases that were never asked.
    if plan.dataset_changed():
        raise _unwritten("the dataset changed while it was recorded. Record again.", [plan])
    old, foreign = read_rows(plan.run)
    copy = None
    if changed := foreign or ENCODER.encode(old) != ENCODER.encode(rows):
        keep_copy = foreign or (bool(old) and progress.drops_answers())
        copy = write_rows(plan.run, rows, keep_copy=keep_copy)
    journal.clear()
    return Recording(plan, rows, asked, progress.model, changed, copy)


def _unwritten(problem: str, plans: Sequence[Plan]) -> CalibrationError:
    runs = f"{listing(plan.run.name for plan in plans)} {'was' if len(plans) == 1 else 'were'}"
    return CalibrationError(f"{problem} {runs} not written; the answers so far are kept.")
