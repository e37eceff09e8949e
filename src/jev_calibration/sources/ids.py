"""Case ids, kept compactly and matched by hash. Every match is confirmed on the text."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import Flags, Ints
from jev_calibration.sources.batch import Column, RowError
from jev_calibration.sources.columns import MISSING, joined
from jev_calibration.text import as_text

_STRIDE = 2**14


class Ids(Struct, frozen=True):
    """Each id is a span of one UTF-8 text, since millions of strings cost time and memory."""

    data: bytes
    starts: Ints
    sizes: Ints
    hashes: Ints

    @classmethod
    def of(cls, ids: Sequence[str]) -> "Ids":
        data = "\0".join(ids).encode() + b"\0"
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)[: len(ids)]
        sizes = (np.diff(ends, prepend=-1) - 1).astype(np.int32)
        return cls(data, ends - sizes, sizes, np.fromiter(map(hash, ids), np.int64, len(ids)))

    @classmethod
    def joined(cls, parts: list["Ids"]) -> "Ids":
        """Concatenate the parts, and let go of them."""
        offsets = np.cumsum([0, *(len(part.data) for part in parts)])
        data = b"".join(part.data for part in parts)
        shifted = [part.starts + offset for part, offset in zip(parts, offsets, strict=False)]
        sizes, hashes = [part.sizes for part in parts], [part.hashes for part in parts]
        parts.clear()
        return cls(
            data, joined(shifted, np.int64), joined(sizes, np.int32), joined(hashes, np.int64)
        )

    def __len__(self) -> int:
        return len(self.hashes)

    def __getitem__(self, rows: Ints | Flags | slice) -> "Ids":
        return Ids(self.data, self.starts[rows], self.sizes[rows], self.hashes[rows])

    def text(self, row: int) -> str:
        return self.data[self.starts[row] : self.starts[row] + self.sizes[row]].decode()

    def texts(self) -> list[str]:
        return self._packed().tobytes().decode().split("\0")[:-1]

    def _packed(self) -> Ints:
        """The ids' bytes in their order here, each with the zero that ends it."""
        spans = self.sizes + 1
        shifts = np.repeat(self.starts - (np.cumsum(spans) - spans), spans)
        packed: Ints = np.frombuffer(self.data, np.int8)[shifts + np.arange(len(shifts))]
        return packed

    def repeats(self) -> list[list[int]]:
        """The rows of each id that occurs more than once."""
        ordered = np.sort(self.hashes)
        twice = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(twice):
            return []
        rows = defaultdict(list)
        suspects = np.flatnonzero(np.isin(self.hashes, twice))
        for row, text in zip(suspects.tolist(), self[suspects].texts(), strict=True):
            rows[text].append(row)
        return [same for same in rows.values() if len(same) > 1]

    def find_in(self, other: "Ids") -> Ints:
        """For each id here, its row in `other`, whose ids are unique, or MISSING."""
        if not len(other):
            return np.full(len(self), MISSING)
        if self.data == other.data and np.array_equal(self.starts, other.starts):
            return np.arange(len(self))
        theirs, ours = np.argsort(other.hashes), np.argsort(self.hashes)
        places = np.searchsorted(other.hashes[theirs], self.hashes[ours]).clip(max=len(other) - 1)
        found = np.empty(len(self), np.int64)
        found[ours] = theirs[places]
        found[other.hashes[found] != self.hashes] = MISSING
        for start in range(0, len(self), _STRIDE):
            rows = start + np.flatnonzero(found[start : start + _STRIDE] != MISSING)
            if not np.array_equal(self[rows]._packed(), other[found[rows]]._packed()):
                # Two ids share a hash, which is too rare to be worth a fast remedy.
                known = {text: row for row, text in enumerate(other.texts())}
                return np.array([known.get(text, MISSING) for text in self.texts()])
        return found


def id_texts(values: Column | None) -> list[str]:
    try:
        texts: list[str] = list(map(str.strip, values or [None]))  # type: ignore[arg-type]
        if all(texts) and (whole := "".join(texts)).isascii() and "\0" not in whole:
            return texts
    except TypeError:
        if values and set(map(type, values)) == {int}:
            return list(map(str, values))
    return [_id_text(row, value) for row, value in enumerate(values or [None])]


def _id_text(row: int, value: object) -> str:
    text = None if isinstance(value, dict | list) else as_text(value)
    if text is None:
        raise RowError(
            row,
            "this row has no id that is text or a number. Give it one, leave out rows that are "
            "not cases with `where`, or number the rows with `fields: {id: $position}`.",
        )
    return text.replace("\0", "\\x00")
