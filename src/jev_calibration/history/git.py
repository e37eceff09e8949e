"""Reads a contract and its run as they were at a git ref, without running that ref's code."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from jev_calibration.contract.gates import Rule
from jev_calibration.contract.load import name_in, read_contract
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Labels
from jev_calibration.discovery import is_contract
from jev_calibration.errors import CalibrationError, quoted
from jev_calibration.history.lock import Lock, read_lock
from jev_calibration.paths import Folder

_FETCH = "In GitHub Actions, give actions/checkout `fetch-depth: 0`."
_LINK = "120000"


class Ref:
    def __init__(self, name: str, inside: Path) -> None:
        self.name = name
        self.top = inside
        problem = f"a baseline at {quoted(name)} needs a git repository, and git."
        top = self._git("rev-parse", "--show-toplevel", problem=problem)
        self.top = Path(os.fsdecode(top).strip()).resolve()
        if self._git("rev-parse", "--is-shallow-repository").strip() == b"true":
            problem = f"this is a shallow clone, which may lack the baseline at {quoted(name)}."
            raise CalibrationError(f"{problem} Run `git fetch --unshallow`. {_FETCH}")
        problem = f"git has no ref {quoted(name)}. Check its name, or run `git fetch`. {_FETCH}"
        verify = "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
        commit = self._git(*verify, problem=problem)
        self.commit = commit.decode().strip()

    @cached_property
    def _tree(self) -> dict[str, tuple[str, str]]:
        """The mode and blob of each path."""
        entries = os.fsdecode(self._git("ls-tree", "-r", "-z", self.commit)).split("\0")[:-1]
        parsed = ((path, info.split()) for info, path in (row.split("\t", 1) for row in entries))
        return {path: (mode, blob) for path, (mode, kind, blob) in parsed if kind == "blob"}

    def removed_contracts(self) -> list[str]:
        """The contracts at this ref whose files are no longer there."""
        return [path for path in self._tree if is_contract(path) and not (self.top / path).exists()]

    @contextmanager
    def contract_before(
        self, now: Contract, rules: Mapping[str, Rule]
    ) -> Iterator[Contract | None]:
        """The contract at this ref, among temporary copies of its files. None if it is new."""
        try:
            here = now.path.resolve().relative_to(self.top).as_posix()
        except ValueError:
            raise CalibrationError("is outside the git repository.", now.file) from None
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch).resolve()
            moved = (
                path
                for path in self.removed_contracts()
                if name_in(self._copy(path, root)) == now.name
            )
            found = here if here in self._tree else next(moved, None)
            yield None if found is None else self._load(found, now, rules, root)

    def _load(self, found: str, now: Contract, rules: Mapping[str, Rule], root: Path) -> Contract:
        path = self._copy(found, root)
        folder = Folder(path.parent, root, f"{self.name}:")
        lock_path = path.with_suffix(".lock")
        self._copy_matches(lock_path.name, folder, literal=True)
        past = _Past(self, root, now, read_lock(folder.file(lock_path)))
        before = read_contract(path, folder, rules, strict=False, past=past)
        self._copy_matches(before.run.path, folder)
        if isinstance(labels := before.run.labels, Labels):
            self._copy_matches(labels.path, folder)
            if pack := before.run.preset.pack:
                self._copy_matches(str(Path(labels.path).with_name(pack.file)), folder)
        return before

    def _copy_matches(self, pattern: str, folder: Folder, *, literal: bool = False) -> None:
        """Copy at least the files that `pattern` matches. The usual glob then picks among them."""
        target = Path(os.path.normpath(folder.path / pattern))
        if not target.is_relative_to(folder.root):
            problem = (
                f"{quoted(pattern)} is outside the repository, so {self.name} does not have it."
            )
            raise CalibrationError(f"{problem} Commit the run, or compare with `baseline`.")
        wanted = target.relative_to(folder.root).as_posix()
        if wanted in self._tree or literal:
            paths = [wanted] if wanted in self._tree else []
        else:
            # The contract's own folder is a name, not a pattern, whatever it holds.
            base = Path(os.path.commonpath([folder.path, target])).relative_to(folder.root)
            start = "".join(f"{part}/" for part in base.parts)
            loose = wanted.removeprefix(start).replace("**/", "*")
            paths = [
                p for p in self._tree if p.startswith(start) and fnmatchcase(p[len(start) :], loose)
            ]
        for path in paths:
            self._copy(path, folder.root)

    def _copy(self, path: str, root: Path) -> Path:
        mode, blob = self._tree[path]
        if mode == _LINK:
            link = os.fsdecode(self._git("cat-file", "blob", blob))
            _, blob = self._tree.get(os.path.normpath(Path(path).parent / link), (mode, blob))
        target = (root / path).resolve()
        if not target.is_relative_to(root):
            raise CalibrationError(
                f"{self.name} has a path outside the repository: {quoted(path)}."
            )
        data = self._git("cat-file", "blob", blob)
        if data.startswith(b"version https://git-lfs"):
            problem = (
                "is in Git LFS, which the gate does not fetch. Compare with `baseline` instead."
            )
            raise CalibrationError(problem, f"{self.name}:{path}")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data)
        return target

    def _git(self, *arguments: str, problem: str | None = None) -> bytes:
        # A partial clone would otherwise go to the network for the files that it lacks.
        offline = os.environ | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
        try:
            done = subprocess.run(
                ["git", *arguments], cwd=self.top, env=offline, capture_output=True, check=True
            )
        except (OSError, ValueError, subprocess.CalledProcessError):
            problem = problem or f"git cannot read {self.name}. Use a full clone, with no filter."
            raise CalibrationError(problem) from None
        return done.stdout


class _Past:
    def __init__(self, ref: Ref, root: Path, now: Contract, lock: Lock | None) -> None:
        self.ref, self.root, self.now, self.lock = ref, root, now, lock

    def fetch(self, path: Path) -> None:
        self.ref._copy_matches(path.name, Folder(path.parent, self.root), literal=True)

    def imported(self, key: str) -> object:
        if key == "question":
            return self.lock.question if self.lock else self.now.question.as_sent()
        return self.now.resolved.get(key) or self.now.document.child(*key.split(".")).content()
