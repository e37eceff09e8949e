"""A contract as an earlier tree has it. None of that tree's code is run."""

import filecmp
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from jev_calibration.contract.gates import Rule
from jev_calibration.contract.load import read_contract
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Labels
from jev_calibration.errors import CalibrationError
from jev_calibration.history.digests import dataset_digests
from jev_calibration.history.lock import read_lock
from jev_calibration.history.trees import Tree
from jev_calibration.paths import File
from jev_calibration.sources.files import find_files


class Earlier:
    """It is also the `Past` from which its contract's references are resolved."""

    def __init__(self, tree: Tree, path: Path, now: Contract, rules: Mapping[str, Rule]) -> None:
        self.tree, self.now = tree, now
        folder, lock = tree.folder_of(path), path.with_suffix(".lock")
        tree.fetch(path)
        tree.fetch(lock)
        self.lock = read_lock(folder.file(lock))
        self.contract = read_contract(path, folder, rules, strict=False, past=self)

    def fetch(self, path: Path) -> None:
        self.tree.fetch(path)

    def imported(self, key: str) -> object:
        """What its lock says that an import gave. With no lock, today's value stands in."""
        if key == "question":
            return self.lock.question if self.lock else self.now.question.as_sent()
        if self.lock and key in (self.lock.resolved or {}):
            return (self.lock.resolved or {})[key]
        return self.now.document.child(*key.split(".")).content()

    def files(self, pattern: str) -> list[File]:
        self.fetch(self.contract.folder.path / pattern)
        return find_files(pattern, self.contract.folder)

    def fetch_run(self) -> None:
        """Put on the disk all that reading its run takes."""
        run, folder = self.contract.run, self.contract.folder.path
        self.fetch(folder / run.path)
        if isinstance(run.labels, Labels):
            self.fetch(labels := folder / run.labels.path)
            if pack := run.preset.pack:
                self.fetch(labels.with_name(pack.file))

    def same_files(self, earlier: str, now: str) -> bool:
        """Whether a path of that contract and one of today's name the very same bytes."""
        try:
            old, new = self.files(earlier), find_files(now, self.now.folder)
            return len(old) == len(new) and all(map(_same_file, old, new))
        except (CalibrationError, OSError):
            return False

    @cached_property
    def same_run(self) -> bool:
        return self.same_files(self.contract.run.path, self.now.run.path)

    @cached_property
    def same_labels(self) -> bool:
        old, new = self.contract.run.labels, self.now.run.labels
        if isinstance(old, Labels) and isinstance(new, Labels):
            return not self.now.run.preset.pack and self.same_files(old.path, new.path)
        return old == new

    @cached_property
    def has_dataset(self) -> bool:
        dataset = self.contract.dataset
        return dataset is not None and self.tree.holds(self.contract.folder.path / dataset.path)

    @cached_property
    def states(self) -> str | None:
        """The hash of its states, unless it cannot be known or its dataset is today's."""
        if self.lock and self.lock.states:
            return self.lock.states
        was, now = self.contract.dataset, self.now.dataset
        if was and now and self.has_dataset and not self.same_files(was.path, now.path):
            # Its own state function is never run, so today's stands in.
            dataset, folder = replace(was, state=now.state), self.contract.folder
            with suppress(CalibrationError):
                return dataset_digests(replace(self.now, dataset=dataset, folder=folder))[0]
        return None

    @cached_property
    def states_changed(self) -> bool:
        """Today's lock stands for today's states, since the `contract` check holds it to them."""
        if self.now.dataset and self.states:
            with suppress(CalibrationError):
                lock = read_lock(self.now.lock)
                return self.states != ((lock and lock.states) or dataset_digests(self.now)[0])
        return False


def _same_file(old: File, new: File) -> bool:
    # filecmp remembers its answers by size and time, which a quick edit can leave the same.
    filecmp.clear_cache()
    alike = (old.suffix, old.partitions) == (new.suffix, new.partitions)
    return alike and filecmp.cmp(old.path, new.path, shallow=False)
