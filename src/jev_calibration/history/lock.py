"""The lock, which ties a contract's question and model to the files that recorded them."""

import codecs
import difflib
import hashlib
import json
from typing import Any

import msgspec

from jev_calibration import limits
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Labels
from jev_calibration.errors import ContractError, RunError, quoted
from jev_calibration.paths import File, Folder
from jev_calibration.sources.files import byte_blocks, find_files, reading

FORMAT = 1

_ASKED = ("model", "provider", "state_version")
_VERSIONS = ("version", "dataset_version")


class Lock(msgspec.Struct, frozen=True, kw_only=True):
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
    dataset: dict[str, str] = {}

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=2) + b"\n"


def question_hash(question: dict[str, Any]) -> str:
    """Key order counts, since the order of options changes Jev's answers."""
    return f"sha256:{hashlib.sha256(msgspec.json.encode(question)).hexdigest()}"


def current_lock(contract: Contract, *, files: bool = True) -> Lock:
    labels, question = contract.run.labels, contract.question.as_sent()
    folder = contract.folder
    try:
        dataset = _hashes(contract.dataset.path, folder) if files and contract.dataset else {}
    except RunError:
        # States may be private, so a checkout can be gated without them.
        dataset = {}
    return Lock(
        format=FORMAT,
        **{key: getattr(contract, key) for key in (*_ASKED, *_VERSIONS)},
        question_hash=question_hash(question),
        question=question,
        run=_hashes(contract.run.path, folder) if files else {},
        labels=_hashes(labels.path, folder) if files and isinstance(labels, Labels) else {},
        dataset=dataset,
    )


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


def request_changes(old: Lock, new: Lock) -> list[str]:
    """The changes after which Jev's recorded answers no longer stand."""
    changes = ["the question changed"] if old.question_hash != new.question_hash else []
    return changes + _changed(old, new, _ASKED)


def other_changes(old: Lock, new: Lock) -> list[str]:
    changes = _changed(old, new, _VERSIONS)
    for kind in ("run", "labels", "dataset")[: 3 if dataset_changed(old, new) else 2]:
        was, now = getattr(old, kind), getattr(new, kind)
        for name in sorted(was.keys() | now.keys()):
            if was.get(name) != now.get(name):
                fate = "is new" if name not in was else "is gone" if name not in now else "changed"
                changes.append(f"the {kind} file {name} {fate}")
    return changes


def dataset_changed(old: Lock, new: Lock) -> bool:
    return bool(old.dataset and new.dataset) and old.dataset != new.dataset


def refusal(old: Lock, new: Lock) -> str | None:
    """Why `new` may not replace `old`: a changed request needs a new version and a new run."""
    if old.question == {"type": new.question["type"]}:
        # Stating the wording for the first time changes nothing that was asked.
        old = msgspec.structs.replace(old, question_hash=new.question_hash)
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


def _hashes(pattern: str, folder: Folder) -> dict[str, str]:
    beside = Folder(folder.path, folder.path)
    return {beside.name_of(file.path): _hash(file) for file in find_files(pattern, folder)}


def _hash(file: File) -> str:
    """Of the text, whatever its line ends, byte-order mark or compression."""
    digest = hashlib.sha256()
    owed = None
    for block in byte_blocks(file):
        if file.suffix == ".parquet":
            digest.update(block)
            continue
        if owed is None:
            block, owed = block.removeprefix(codecs.BOM_UTF8), 0
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if text := block.rstrip(b"\n"):
            digest.update(b"\n" * owed)
            digest.update(text)
            owed = 0
        owed += len(block) - len(text)
    return f"sha256:{digest.hexdigest()}"
