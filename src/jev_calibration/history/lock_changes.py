"""How two locks differ, in words, apart from what was asked."""

from collections.abc import Mapping
from typing import Any

from jev_calibration.contract.model import Contract
from jev_calibration.errors import ContractError, listing
from jev_calibration.history.lock import VERSIONS, Lock, changed_keys, read_lock
from jev_calibration.history.settings import differences, flattened
from jev_calibration.runs.gold import GOLD


def dataset_changes(old: Lock, new: Lock) -> list[str]:
    """The changes that `record` has to bring into the run."""
    if not (old.states and new.states):
        if not (old.dataset and new.dataset):
            return []
        moved = sorted(old.dataset.values()) == sorted(new.dataset.values())
        return [] if moved else _file_changes("dataset", old.dataset, new.dataset)
    if old.states != new.states:
        return ["the dataset changed in its cases, or in their states as they are built"]
    # Where there is a labels file, the gold labels come from there.
    fields = [
        field
        for field in _differing(old.case_fields or {}, new.case_fields or {})
        if not (new.labels and field in GOLD)
    ]
    return [f"the dataset changed in `{'`, `'.join(fields)}`"] if fields else []


def other_changes(old: Lock, new: Lock) -> list[str]:
    """The changes that only need freezing."""
    changes = changed_keys(old, new, VERSIONS) + _file_changes("run", old.run, new.run)
    if not old.label_fields or not old.label_fields.items() <= (new.label_fields or {}).items():
        changes += _file_changes("labels", old.labels, new.labels)
    if old.reading is not None:
        changes += differences(old.reading, new.reading or {})
    if old.resolved is not None:
        changes += _resolved_changes(old.resolved, new.resolved or {})
    if old.states and not new.states and not new.dataset:
        changes.append("the contract no longer has a `dataset`")
    return changes + _action_changes(old, new)


def _resolved_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """The model has a key of its own in the lock."""
    keys = [key for key in _differing(old, new) if key != "model"]
    both = [key for key in keys if key in old and key in new]
    changes = differences(*(flattened({key: own[key] for key in both}) for own in (old, new)))
    return changes + [
        f"{key} {'now' if key in new else 'no longer'} comes from the application"
        for key in keys
        if key not in both
    ]


def _action_changes(old: Lock, new: Lock) -> list[str]:
    if old.right_actions is None or old.right_actions == new.right_actions:
        return []
    actions = listing(_differing(old.right_actions, new.right_actions or {}), 10)
    return [f"the rule or the gold labels changed which cases should get {actions}"]


def lost_since(old: Lock, contract: Contract) -> list[str]:
    """What an earlier lock vouched for, and freezing again or deleting the lock would hide."""
    try:
        new = read_lock(contract.lock)
    except ContractError:
        # The `contract` check reports a damaged lock.
        return []
    return _action_changes(old, new) if new else [f"the lock {contract.lock.name} was deleted"]


def _file_changes(kind: str, old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [
        f"the {kind} file {name} "
        + ("is new" if name not in old else "changed" if name in new else "is gone")
        for name in _differing(old, new)
    ]


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
