"""Finds contract files. This is imported on every pytest run, so it stays light."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def is_contract(name: str) -> bool:
    return name.lower().endswith((".jev.yaml", ".jev.yml"))


def identity(contract: Path) -> Path:
    """A link to a contract is another contract, since its paths start at the link's own folder."""
    return contract.parent.resolve() / contract.name


def find_contracts(start: Path, skipped: Sequence[str]) -> Iterator[Path]:
    """The contracts at or under `start`, outside folders that match `skipped` and environments."""
    if is_contract(start.name) and start.is_file():
        yield start
    visited = set()
    for folder, folders, files in os.walk(start, followlinks=True):
        here = Path(folder)
        if (real := here.resolve()) in visited or (
            here != start and any(mark in files or mark in folders for mark in _ENVIRONMENT_MARKS)
        ):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not _matches(here / name, skipped))
        yield from (here / name for name in sorted(files) if is_contract(name))


def _matches(folder: Path, patterns: Sequence[str]) -> bool:
    """As for pytest's norecursedirs: a pattern with a slash matches the end of the whole path."""
    return any(
        fnmatch(folder.as_posix(), f"*/{pattern.lstrip('/')}")
        if "/" in pattern
        else fnmatch(folder.name, pattern)
        for pattern in patterns
    )
