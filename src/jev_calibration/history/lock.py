"""The lock, which ties a contract's question and model to the files that recorded them."""

import codecs
import difflib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from jev_calibration import limits
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Labels, RunSource
from jev_calibration.errors import ContractError, RunError, listing, quoted
from jev_calibration.history.digests import (
    action_digests,
    dataset_digests,
    digest,
    file_digests,
    label_digests,
)
from jev_calibration.history.settings import differences, flattened
from jev_calibration.paths import File
from jev_calibration.runs.run import Run
from jev_calibration.sources.files import reading

FORMAT = 1

_ASKED = ("model", "provider", "state_version")
_VERSIONS = ("version", "dataset_version")
_PATHS = ("run.path", "run.labels.path", "dataset.path")
_GOLD = ("expected", "acceptable")


class Lock(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A key that is None says nothing, so a lock that lacks it still holds."""

    format: int
    version: str
    model: str | None
    provider: str | None
    state_version: str | None
    dataset_version: str | None
    question_hash: str
    question: dict[str, Any]
    """Kept whole, to show what changed in it."""
    run: dict[str, str]
    labels: dict[str, str]
    dataset: dict[str, str] | None = None
    """These three have a hash of each file."""
    reading: dict[str, Any] | None = None
    """The settings that say how the files are read."""
    resolved: dict[str, Any] | None = None
    label_fields: dict[str, str] | None = None
    """A hash of each field of the labels file that this contract reads."""
    states: str | None = None
    case_fields: dict[str, str] | None = None
    """A hash of each field of the dataset that is carried into the run."""
    unrecorded: int | None = None
    """How many cases had no row. Without the dataset, nothing else would show them."""
    right_actions: dict[str, str] | None = None

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=2) + b"\n"


def current_lock(contract: Contract, *, files: bool = True) -> Lock:
    """All that can be known without reading any rows."""
    labels, question, folder = contract.run.labels, contract.question.as_sent(), contract.folder
    # A rule has no run of its own, and a monitored log and its labels keep growing.
    fixed = files and not contract.monitor and not _has_rule(contract)
    # A rule asks nothing, though it may inherit a model with its questions' defaults.
    stated = _VERSIONS if _has_rule(contract) else (*_VERSIONS, *_ASKED)
    dataset = {}
    if files and contract.dataset:
        # States may be private, so a checkout can be gated without them.
        with suppress(RunError):
            dataset = file_digests(contract.dataset.path, folder)
    return Lock(
        format=FORMAT,
        **dict.fromkeys(_ASKED) | {key: getattr(contract, key) for key in stated},
        # Key order counts, since the order of options changes Jev's answers.
        question_hash=digest(question),
        question=question,
        run=file_digests(contract.run.path, folder) if fixed else {},
        labels=file_digests(labels.path, folder) if fixed and isinstance(labels, Labels) else {},
        dataset=dataset,
        reading=_reading(contract),
        resolved=contract.resolved,
    )


def _has_rule(contract: Contract) -> bool:
    return bool(contract.decision and contract.decision.rule)


def _reading(contract: Contract) -> dict[str, Any]:
    """Defaults are left out, so that a new setting does not make every lock drift."""
    run, labels = contract.run, contract.run.labels
    settings = flattened(
        {"question.name": contract.question.name, "run": run, "dataset": contract.dataset}
    )
    plain = RunSource(path="", labels=Labels(path="") if labels else None)
    defaults = flattened({"run": plain})
    return {
        key: value
        for key, value in settings.items()
        if key not in _PATHS and defaults.get(key) != value
    }


def whole_lock(contract: Contract, now: Lock, run: Run | None, frozen: Lock | None) -> Lock:
    """`now` with what is in the rows, as `freeze` writes it. `run` is None if it cannot be read."""
    if run is not None and now.labels:
        fields = [
            *_GOLD,
            "correct",
            "split",
            "group",
            *(field.path for field in run.fields),
            *run.numbers,
        ]
        now = replace(now, label_fields=label_digests(contract, run, dict.fromkeys(fields)))
    if run is not None and _has_rule(contract) and not contract.monitor:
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
    if frozen.right_actions is not None and _has_rule(contract):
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


def read_lock(file: File) -> Lock | None:
    if not file.path.exists():
        return None
    with reading(file.name), file.path.open("rb") as stream:
        data = stream.read(2 * limits.CONTRACT_CHARACTERS).removeprefix(codecs.BOM_UTF8)
    try:
        if msgspec.json.decode(data, type=dict).get("format") == FORMAT:
            return msgspec.json.decode(data, type=Lock)
        problem = "this lock is from another release. Upgrade pytest-jev-calibration."
    except (ValueError, RecursionError):
        problem = (
            "this lock is damaged. Restore it from version control, or delete it and freeze again."
        )
    raise ContractError(problem, file.name)


def same_run(old: Lock, new: Lock) -> bool:
    """Whether both hold one run, wherever its files are."""
    return bool(old.run) and sorted(old.run.values()) == sorted(new.run.values())


def request_changes(old: Lock, new: Lock) -> list[str]:
    """The changes after which Jev's recorded answers no longer stand."""
    changes = ["the question changed"] if old.question_hash != new.question_hash else []
    return changes + _changed(old, new, _ASKED)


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
        if not (new.labels and field in _GOLD)
    ]
    return [f"the dataset changed in `{'`, `'.join(fields)}`"] if fields else []


def other_changes(old: Lock, new: Lock) -> list[str]:
    """The changes that only need freezing."""
    changes = _changed(old, new, _VERSIONS) + _file_changes("run", old.run, new.run)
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


def refusal(old: Lock, new: Lock) -> str | None:
    """Why `new` may not replace `old`: a changed request needs a new version and a new run."""
    if old.question == {"type": new.question["type"]}:
        # Stating the wording for the first time changes nothing that was asked.
        old = replace(old, question_hash=new.question_hash)
    changes = request_changes(old, new)
    stale = [f"`version` is still {quoted(new.version)}"] if old.version == new.version else []
    if set(old.run.values()) & set(new.run.values()):
        stale.append("the run was recorded before the change")
    if not changes or not stale:
        return None
    return f"{', and '.join(changes)}, but {' and '.join(stale)}"


def question_diff(old: Lock, new: Lock) -> list[str]:
    was, now = (json.dumps(lock.question, indent=2, ensure_ascii=False) for lock in (old, new))
    diff = difflib.unified_diff(was.split("\n"), now.split("\n"), "frozen", "now", lineterm="")
    return [line for line in diff if not line.startswith("@@")]


def _changed(old: Lock, new: Lock, keys: tuple[str, ...]) -> list[str]:
    pairs = {key: (getattr(old, key), getattr(new, key)) for key in keys}
    return [
        f"{key} changed from {was or 'none'} to {now or 'none'}"
        for key, (was, now) in pairs.items()
        if was != now
    ]


def _file_changes(kind: str, old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [
        f"the {kind} file {name} "
        + ("is new" if name not in old else "changed" if name in new else "is gone")
        for name in _differing(old, new)
    ]


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
