"""The keys of a lock that take reading rows: labels, states and right actions."""

from msgspec.structs import replace

from jev_calibration.contract.model import Contract
from jev_calibration.history.digests import (
    action_digests,
    dataset_digests,
    label_digests,
)
from jev_calibration.history.lock import Lock, current_lock, same_run
from jev_calibration.runs.gold import GOLD
from jev_calibration.runs.run import Run


def whole_lock(contract: Contract, now: Lock, run: Run | None, frozen: Lock | None) -> Lock:
    """`now` with what is in the rows, as `freeze` writes it. `run` is None if it cannot be read."""
    if run is not None and now.labels:
        fields = [
            *GOLD,
            "correct",
            "split",
            "group",
            *(field.path for field in run.fields),
            *run.numbers,
        ]
        now = replace(now, label_fields=label_digests(contract, run, dict.fromkeys(fields)))
    if run is not None and contract.has_rule and not contract.monitor:
        now = replace(now, right_actions=action_digests(run))
    if not now.dataset:
        return _with_dataset_of(frozen, now) if frozen and contract.dataset else now
    if run is None:
        return now
    return replace(_with_states(contract, now), unrecorded=unrecorded(run) or None)


def lock_like(contract: Contract, run: Run, frozen: Lock) -> Lock:
    """Today's value of each key that `frozen` has. Rows are read only if they can have changed."""
    now = current_lock(contract)
    if frozen.label_fields and now.labels:
        same = frozen.labels == now.labels
        fields = frozen.label_fields if same else label_digests(contract, run, frozen.label_fields)
        now = replace(now, label_fields=fields)
    if frozen.right_actions is not None and contract.has_rule:
        now = replace(now, right_actions=action_digests(run))
    if frozen.states and contract.dataset:
        same = (frozen.dataset, frozen.reading) == (now.dataset, now.reading)
        if not now.dataset or (same and not contract.dataset.state):
            return replace(_with_dataset_of(frozen, now), dataset=now.dataset)
        return _with_states(contract, now)
    return now


def _with_states(contract: Contract, lock: Lock) -> Lock:
    states, fields = dataset_digests(contract)
    return replace(lock, states=states, case_fields=fields)


def _with_dataset_of(frozen: Lock, lock: Lock) -> Lock:
    known = {key: getattr(frozen, key) for key in ("states", "case_fields")}
    # A new run may have the cases that the old one lacked.
    lacking = frozen.unrecorded if same_run(frozen, lock) else None
    return replace(lock, **known, dataset=frozen.dataset or {}, unrecorded=lacking)


def unrecorded(run: Run) -> int:
    return len(run) - int(run.recorded.sum())
