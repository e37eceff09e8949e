"""The rows of a run that `record` writes, and reads back to pay for no answer twice."""

import gzip
import os
from collections.abc import Iterable
from typing import Any

import msgspec

from jev_calibration.atomic import write_atomically
from jev_calibration.errors import RunError
from jev_calibration.runs.files import File, line_blocks


class Row(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A case in the native shape. A row of the journal has nothing from the dataset but its id."""

    id: str
    split: Any = None
    group: Any = None
    time: Any = None
    expected: Any = None
    model: str | None = None
    contract_version: str | None = None
    dataset_version: str | None = None
    actual: dict[str, Any] | None
    error: str | None = None
    meta: Any = None
    request_hash: str


ENCODER = msgspec.json.Encoder()
DECODER = msgspec.json.Decoder(Row)


def read_rows(file: File) -> list[Row]:
    """The run that is there now. Any other file is refused, since it would be overwritten."""
    if not os.path.lexists(file.path):
        return []
    rows = []
    for first, _, block in line_blocks(file):
        for line, text in enumerate(block.splitlines(), first):
            try:
                if text.strip():
                    rows.append(DECODER.decode(text))
            except (msgspec.DecodeError, RecursionError):
                raise RunError(
                    "this row is not as record writes it, so recording would destroy it. Move the "
                    "file away (it can serve as `baseline`), or give `run` another path.",
                    file.name,
                    line,
                ) from None
    return rows


def write_rows(file: File, rows: Iterable[Row]) -> None:
    data = ENCODER.encode_lines(rows)
    path = file.path.resolve()
    try:
        write_atomically(
            path, gzip.compress(data, mtime=0) if file.compressed else data, durable=True
        )
    except OSError as error:
        problem = f"cannot be written: {error.strerror}. It is as it was, and the answers are kept."
        raise RunError(f"{problem} Mend that, then record again.", file.name) from None
