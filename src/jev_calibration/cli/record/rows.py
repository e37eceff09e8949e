"""The rows of a run that `record` writes, and reads back to pay for no answer twice."""

import gzip
import hashlib
import os
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from jev_calibration.atomic import write_atomically
from jev_calibration.errors import RunError
from jev_calibration.paths import File
from jev_calibration.sources.files import line_blocks

MOST_REPEATS = 100

Slot = tuple[str, int]
"""A case's id, and which of its repeats this is, from 1."""


class Row(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A case in the native shape. A row of the journal has nothing from the dataset but its id."""

    id: str
    repeat: Annotated[int, msgspec.Meta(ge=1, le=MOST_REPEATS)] | None = None
    split: Any = None
    group: Any = None
    time: Any = None
    expected: Any = None
    acceptable: Any = None
    model: str | None = None
    requested_model: str | None = None
    """The name that was requested, if it is not the contract's."""
    contract_version: str | None = None
    dataset_version: str | None = None
    actual: dict[str, Any] | None
    error: str | None = None
    latency_ms: int | float | None = None
    usage: dict[str, int | float] | None = None
    meta: Any = None
    request_hash: str

    @property
    def slot(self) -> Slot:
        return self.id, self.repeat or 1


ENCODER = msgspec.json.Encoder()
DECODER = msgspec.json.Decoder(Row)


def read_rows(file: File) -> tuple[list[Row], bool]:
    """The rows that record wrote in the run that is there now, and whether it holds any others."""
    if not os.path.lexists(file.path):
        return [], False
    rows, foreign = [], False
    for _, _, block in line_blocks(file):
        for text in filter(bytes.strip, block.splitlines()):
            try:
                rows.append(DECODER.decode(text))
            except (msgspec.DecodeError, RecursionError):
                foreign = True
    return rows, foreign


def write_rows(file: File, rows: Iterable[Row], *, keep_copy: bool) -> str | None:
    """Replace the run. With `keep_copy`, save the old one beside it first, and return that name."""
    data = ENCODER.encode_lines(rows)
    path, ending = file.path.resolve(), None
    try:
        if keep_copy:
            old = path.read_bytes()
            ending = f".{hashlib.sha256(old).hexdigest()[:8]}.bak"
            write_atomically(file.path.with_name(file.path.name + ending), old, durable=True)
        write_atomically(
            path, gzip.compress(data, mtime=0) if file.compressed else data, durable=True
        )
    except OSError as error:
        problem = f"cannot be written: {error.strerror}. It is as it was, and the answers are kept."
        raise RunError(f"{problem} Mend that, then record again.", file.name) from None
    return ending and file.name + ending
