"""The baseline that a user names, a git ref or a folder, and each contract's place in it."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from jev_calibration.contract.gates import Rule
from jev_calibration.contract.model import Contract
from jev_calibration.discovery import identity
from jev_calibration.errors import CalibrationError, quoted
from jev_calibration.history.changes import kind_of
from jev_calibration.history.earlier import Earlier
from jev_calibration.history.renames import find_renames
from jev_calibration.history.repository import Repository
from jev_calibration.history.trees import CommitTree, Parts, Tree, contracts_under


class Ref:
    """`inside` is a folder of the project. `top` is today's counterpart of the earlier tree."""

    def __init__(self, name: str, inside: Path) -> None:
        self.name = name
        self.folder: Path | None = None
        """The earlier tree, if it is a folder and not a commit."""
        if tree := _folder_tree(name, inside):
            self.folder, self.top = tree.root, _counterpart(tree, inside.resolve())
        elif repository := Repository.around(inside):
            tree = CommitTree(name, repository, repository.merge_base(name))
            self.top = repository.top
        else:
            raise CalibrationError(
                f"{quoted(name)} is no folder, and a baseline at a ref needs a git repository, "
                "and git."
            )
        self._tree = tree

    def removed_contracts(self, gated: Iterable[Path] = ()) -> list[str]:
        """The earlier contracts whose files are gone, but for those that became one of `gated`."""
        moved = {self._renames.get(self._place(path)) for path in gated} if self._gone else set()
        return sorted("/".join(place) for place in self._gone - moved)

    def earlier(self, now: Contract, rules: Mapping[str, Rule]) -> Earlier | None:
        """The contract as it was, or None if it is new."""
        if not (here := self._place(now.path)):
            problem = f"is outside the tree that {self.name} is an earlier state of."
            raise CalibrationError(problem, now.file)
        place = here if here in self._tree.contracts else self._renames.get(here)
        if place is None:
            self._tree.check_covers(here)
            return None
        earlier = Earlier(self._tree, self._tree.root.joinpath(*place), now, rules)
        was = earlier.contract
        # Contracts look much alike, so a likeness alone does not make a Score of a Choice.
        unrelated = place != here and was.name != now.name and kind_of(was) != kind_of(now)
        return None if unrelated else earlier

    def _place(self, contract: Path) -> Parts:
        parts, top = identity(contract).parts, self.top.parts
        return parts[len(top) :] if parts[: len(top)] == top else ()

    @cached_property
    def _gone(self) -> set[Parts]:
        return {place for place in self._tree.contracts if not self.top.joinpath(*place).exists()}

    @cached_property
    def _renames(self) -> dict[Parts, Parts]:
        if not self._gone:
            return {}
        gone = {place: self._tree.root.joinpath(*place) for place in self._gone}
        for path in gone.values():
            with suppress(CalibrationError):
                self._tree.fetch(path)
        paths = (self.top.joinpath(*place) for place in contracts_under(self.top))
        added = {
            place: path
            for path in paths
            if (place := self._place(path))
            and place not in self._tree.contracts
            and not identity(path).is_relative_to(self._tree.root)
        }
        return find_renames(gone, added)


def _folder_tree(name: str, inside: Path) -> Tree | None:
    """The folder of this name, unless a git ref is meant."""
    if not name or not os.path.isdir(name):  # noqa: PTH112
        return None
    tree, repository = Tree(name, Path(name).resolve()), None
    with suppress(CalibrationError):
        repository = Repository.around(inside)
    if repository and repository.commit_of(name):
        if not tree.contracts:
            return None
        raise CalibrationError(
            f"{quoted(name)} is both a git ref and a folder. Write ./{name} for the folder, or "
            f"{name}~0 for the ref."
        )
    if inside.resolve().is_relative_to(tree.root):
        problem = f"the baseline {quoted(name)} holds today's own files."
        raise CalibrationError(f"{problem} Name a folder with an earlier copy of them.")
    if not tree.contracts:
        problem = f"the baseline folder {quoted(name)} has no contract (*.jev.yaml)."
        raise CalibrationError(f"{problem} It must hold the earlier tree: contracts and runs.")
    return tree


def _counterpart(tree: Tree, inside: Path) -> Path:
    """The folder at or above `inside` that has the most of the tree's contracts in their places."""

    def likeness(top: Path) -> tuple[int, bool]:
        return sum(top.joinpath(*place).exists() for place in tree.contracts), top == Path.cwd()

    return max([inside, *inside.parents], key=likeness)
