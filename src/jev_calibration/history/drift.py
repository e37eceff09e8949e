"""Whether a run is the one that its contract describes."""

import shlex
from typing import TYPE_CHECKING

from jev_calibration.checks.standing import Drift
from jev_calibration.contract.model import Contract
from jev_calibration.errors import CalibrationError
from jev_calibration.history import lock
from jev_calibration.history.lock_changes import dataset_changes, other_changes
from jev_calibration.history.lock_contents import lock_like, unrecorded
from jev_calibration.runs.reading import row_mismatches
from jev_calibration.runs.run import Kind, Run
from jev_calibration.text import counted

if TYPE_CHECKING:
    from jev_calibration.history.earlier import Earlier


def find_drift(contract: Contract, run: Run, earlier: "Earlier | None" = None) -> Drift:
    """`earlier` is the contract at the baseline, which deleting today's lock cannot erase."""
    problems = row_mismatches(contract, run)
    drift = Drift(problems, f"To mend it: {_record(contract)}" if problems else None)
    try:
        now = None
        if frozen := lock.read_lock(contract.lock):
            now = lock_like(contract, run, frozen)
            drift = _since_freezing(contract, run, frozen, now, drift)
        elif reason := _needs_lock(contract, run):
            remedy = f"If the run was recorded with this very contract: {_freeze(contract)}"
            problem = f"the contract {reason}, and has no lock to tie that to the run"
            drift = Drift([*problems, problem], drift.remedy or remedy)
        if earlier and not drift.problems:
            return _since_baseline(earlier, now) or drift
    except CalibrationError as error:
        return Drift([*problems, str(error).removesuffix(".")])
    return drift


def _freeze(contract: Contract) -> str:
    return f"`jev-calibration freeze {shlex.quote(contract.file)}`"


def _record(contract: Contract) -> str:
    if contract.dataset is None:
        return f"record the run again, and run {_freeze(contract)}"
    return f"`jev-calibration record {shlex.quote(contract.file)}`"


def _since_freezing(
    contract: Contract, run: Run, frozen: lock.Lock, now: lock.Lock, of_rows: Drift
) -> Drift:
    cases = dataset_changes(frozen, now)
    cases += [] if now.dataset else _unseen_failures(contract, run, now)
    problems = [*lock.request_changes(frozen, now), *cases, *other_changes(frozen, now)]
    remedy = of_rows.remedy or f"If that is intended: {_freeze(contract)}"
    if lock.refusal(frozen, now):
        raised = "raise `version`, then " if frozen.version == now.version else ""
        remedy = f"The run is stale. To mend it: {raised}{_record(contract)}"
    elif cases and not contract.monitor:
        remedy = f"To mend it: {_record(contract)}"
    problems = [*of_rows.problems, *problems]
    sound = "the run matches the contract and its lock"
    return Drift(problems, remedy if problems else None, lock.question_diff(frozen, now), sound)


def _unseen_failures(contract: Contract, run: Run, now: lock.Lock) -> list[str]:
    """A checkout without the dataset cannot count the cases that were never recorded as failed."""
    unseen = (now.unrecorded or 0) - unrecorded(run)
    limit = contract.limit_of("failure_rate") or 0
    if unseen <= 0 or run.population.failed + unseen <= limit * (len(run) + unseen):
        return []
    return [f"the run has no row for {counted(unseen, 'case')} of the dataset"]


def _since_baseline(earlier: "Earlier", now: lock.Lock | None) -> Drift | None:
    contract, old = earlier.now, earlier.lock
    if old:
        now = now or lock.current_lock(contract)
        if refusal := lock.refusal(old, now):
            remedy = f"To mend it: raise `version`, then {_record(contract)}"
            return Drift([f"since the baseline {refusal}"], remedy, lock.question_diff(old, now))
    if contract.dataset is None or contract.monitor:
        return None
    now = now or lock.current_lock(contract)
    if not now.dataset and (earlier.has_dataset or (earlier.states and not now.states)):
        problem = f"the dataset {contract.dataset.path} is gone, so its states cannot be checked"
        return Drift([problem], "Restore it, or correct `dataset`")
    if earlier.states_changed and (earlier.same_run or (old and lock.same_run(old, now))):
        problem = "since the baseline the states changed, but the run was recorded before that"
        return Drift([problem], f"To mend it: {_record(contract)}")
    return None


def _needs_lock(contract: Contract, run: Run) -> str | None:
    if contract.has_rule:
        return None
    if contract.question.worded:
        return "states its wording"
    named = run.models.among(lambda model: model == contract.model)
    if contract.model and not named[run.kind == Kind.valid.value].all():
        return "pins a model that not all rows name"
    return None
