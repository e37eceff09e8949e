"""The lock, which ties a contract's question and model to the files that recorded them."""

import codecs
import difflib
import json
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from jev_calibration import limits
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Labels, RunSource
from jev_calibration.errors import ContractError, RunError, quoted
from jev_calibration.history.digests import (
    digest,
    file_digests,
)
from jev_calibration.history.settings import flattened
from jev_calibration.paths import File
from jev_calibration.sources.files import reading

FORMAT = 1

_ASKED = ("model", "provider", "state_version")
VERSIONS = ("version", "dataset_version")
_PATHS = ("run.path", "run.labels.path", "dataset.path")


class _AnyLock(msgspec.Struct):
    format: int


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
    fixed = files and not contract.monitor and not contract.has_rule
    # A rule asks nothing, though it may inherit a model with its questions' defaults.
    versions = {key: getattr(contract, key) for key in (*VERSIONS, *_ASKED)}
    if contract.has_rule:
        versions |= dict.fromkeys(_ASKED)
    dataset = {}
    if files and contract.dataset:
        # States may be private, so a checkout can be gated without them.
        with suppress(RunError):
            dataset = file_digests(contract.dataset.path, folder)
    return Lock(
        format=FORMAT,
        **versions,
        # Key order counts, since the order of options changes Jev's answers.
        question_hash=digest(question),
        question=question,
        run=file_digests(contract.run.path, folder) if fixed else {},
        labels=file_digests(labels.path, folder) if fixed and isinstance(labels, Labels) else {},
        dataset=dataset,
        reading=_reading(contract),
        resolved=contract.resolved,
    )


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


def read_lock(file: File) -> Lock | None:
    if not file.path.exists():
        return None
    with reading(file.name), file.path.open("rb") as stream:
        data = stream.read(2 * limits.CONTRACT_CHARACTERS).removeprefix(codecs.BOM_UTF8)
    try:
        if msgspec.json.decode(data, type=_AnyLock).format == FORMAT:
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
    return changes + changed_keys(old, new, _ASKED)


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


def changed_keys(old: Lock, new: Lock, keys: tuple[str, ...]) -> list[str]:
    pairs = {key: (getattr(old, key), getattr(new, key)) for key in keys}
    return [
        f"{key} changed from {was or 'none'} to {now or 'none'}"
        for key, (was, now) in pairs.items()
        if was != now
    ]
