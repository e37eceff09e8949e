"""Case ids, kept compactly and matched by hash. Every match is confirmed on the text."""

from collections import defaultdict

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import Flags, Ints, Texts
from jev_calibration.runs.batch import Column, RowError
from jev_calibration.runs.columns import MISSING, joined
from jev_calibration.text import as_text

_TEXT = np.dtypes.StringDType()
_STRIDE = 2**16


class Ids(Struct, frozen=True):
    text: Texts
    hashes: Ints

    @classmethod
    def of(cls, ids: list[str]) -> "Ids":
        return cls(np.array(ids, _TEXT), np.fromiter(map(hash, ids), np.int64, len(ids)))

    @classmethod
    def joined(cls, parts: list["Ids"]) -> "Ids":
        texts, hashes = [part.text for part in parts], [part.hashes for part in parts]
        parts.clear()
        return cls(joined(texts, _TEXT), joined(hashes, np.int64))

    def __len__(self) -> int:
        return len(self.hashes)

    def __getitem__(self, rows: Ints | Flags | slice) -> "Ids":
        return Ids(self.text[rows], self.hashes[rows])

    def repeats(self) -> list[list[int]]:
        """The rows of each id that occurs more than once."""
        ordered = np.sort(self.hashes)
        twice = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(twice):
            return []
        rows = defaultdict(list)
        suspects = np.flatnonzero(np.isin(self.hashes, twice))
        for row, text in zip(suspects.tolist(), self.text[suspects].tolist(), strict=True):
            rows[text].append(row)
        return [each for each in rows.values() if len(each) > 1]

    def find_in(self, other: "Ids") -> Ints:
        """For each id here, its row in `other`, whose ids are unique, or MISSING."""
        if not len(other):
            return np.full(len(self), MISSING)
        if np.array_equal(self.hashes, other.hashes) and (self.text == other.text).all():
            return np.arange(len(self))
        theirs, ours = np.argsort(other.hashes), np.argsort(self.hashes)
        places = np.searchsorted(other.hashes[theirs], self.hashes[ours]).clip(max=len(other) - 1)
        found = np.empty(len(self), np.int64)
        found[ours] = theirs[places]
        found[other.hashes[found] != self.hashes] = MISSING
        for start in range(0, len(self), _STRIDE):
            part = slice(start, start + _STRIDE)
            collided = (other.text[found[part]] != self.text[part]) & (found[part] != MISSING)
            for row in start + np.flatnonzero(collided):
                found[row] = next(iter(np.flatnonzero(other.text == self.text[row])), MISSING)
        return found


def id_texts(values: Column | None) -> list[str]:
    try:
        texts: list[str] = list(map(str.strip, values or [None]))  # type: ignore[arg-type]
        if all(texts) and "".join(texts).isascii():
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
    return text
