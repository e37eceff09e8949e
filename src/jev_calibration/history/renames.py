"""Tells which of today's new contract files are earlier ones under another name."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path

from jev_calibration import limits
from jev_calibration.contract.load import name_in
from jev_calibration.history.trees import Parts

# Git takes a file for renamed when half of it is the same, counted in pieces of lines.
_LEAST_ALIKE = 0.5
_PIECE = re.compile(rb"[^\r\n]{1,64}")


def find_renames(gone: Mapping[Parts, Path], added: Mapping[Parts, Path]) -> dict[Parts, Parts]:
    """The earlier place of each added contract that kept its `name` or most of its text.

    Unlike git, this also sees a file that is not staged yet, and works between two folders.
    """
    paths = [*gone.values(), *added.values()]
    names = {path: name_in(path) for path in paths}
    pieces = {path: _pieces(path) for path in paths}
    ranked = sorted(
        (
            (names[old] == names[new], _likeness(pieces[old], pieces[new]), was, now)
            for (was, old), (now, new) in product(gone.items(), added.items())
        ),
        reverse=True,
    )
    renames: dict[Parts, Parts] = {}
    taken = set()
    for same_name, likeness, was, now in ranked:
        # A stray copy must not take an earlier contract away from another of its name.
        if now not in renames and (same_name or (likeness >= _LEAST_ALIKE and was not in taken)):
            renames[now] = was
            taken.add(was)
    return renames


def _pieces(path: Path) -> Counter[bytes]:
    """How many bytes each piece of a line takes up in the file, with its line end."""
    sizes: Counter[bytes] = Counter()
    with suppress(OSError), path.open("rb") as stream:
        for piece in _PIECE.findall(stream.read(limits.CONTRACT_BYTES)):
            sizes[piece] += len(piece) + 1
    return sizes


def _likeness(old: Counter[bytes], new: Counter[bytes]) -> float:
    return (old & new).total() / max(old.total(), new.total(), 1)
