"""Whether a run is the one that its contract describes."""

import shlex

from msgspec.structs import replace

from jev_calibration.checks.standing import Drift
from jev_calibration.contract.model import Contract
from jev_calibration.errors import CalibrationError
from jev_calibration.history import lock
from jev_calibration.runs.reading import row_mismatches
from jev_calibration.runs.run import Kind, Run


def find_drift(contract: Contract, run: Run, earlier: lock.Lock | None = None) -> Drift:
    """`earlier` is the lock at the baseline ref, which deleting today's lock cannot erase."""
    file = shlex.quote(contract.file)
    freeze = f"`jev-calibration freeze {file}`"
    record = f"`jev-calibration record {file}`"
    if contract.dataset is None:
        record = f"record the run again, and run {freeze}"
    problems, details = row_mismatches(contract, run), []
    remedy = f"To mend it: {record}" if problems else None
    try:
        frozen = lock.read_lock(contract.lock)
        if frozen or earlier:
            now = lock.current_lock(contract)
    except CalibrationError as error:
        return Drift([*problems, str(error).removesuffix(".")])
    if frozen:
        asked, other = lock.request_changes(frozen, now), lock.other_changes(frozen, now)
        problems += asked + other
        details = lock.question_diff(frozen, now)
        if lock.refusal(frozen, now):
            raised = "raise `version`, then " if frozen.version == now.version else ""
            remedy = f"The run is stale. To mend it: {raised}{record}"
        elif lock.dataset_changed(frozen, now):
            remedy = f"To mend it: {record}"
        elif asked or other:
            remedy = remedy or f"If that is intended: {freeze}"
    elif reason := _needs_lock(contract, run):
        problems.append(f"the contract {reason}, and has no lock to tie that to the run")
        remedy = remedy or f"If the run was recorded with this very contract: {freeze}"
    if earlier and not problems and (refusal := lock.refusal(earlier, now)):
        problems, details = [f"since the baseline {refusal}"], lock.question_diff(earlier, now)
        remedy = f"To mend it: raise `version`, then {record}"
    drift = Drift(problems, remedy, details)
    return replace(drift, sound="the run matches the contract and its lock") if frozen else drift


def _needs_lock(contract: Contract, run: Run) -> str | None:
    if contract.decision and contract.decision.rule:
        return None
    if contract.question.worded:
        return "states its wording"
    named = run.models.among(lambda model: model == contract.model)
    if contract.model and not named[run.kind == Kind.valid.value].all():
        return "pins a model that not all rows name"
    return None
