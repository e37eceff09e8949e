"""JSON Lines: one row on each line."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from jev_calibration.errors import RunError
from jev_calibration.paths import File
from jev_calibration.sources.batch import Batch, Keys, parse_json
from jev_calibration.sources.files import byte_blocks, line_blocks
from jev_calibration.sources.typed_json import TypedDecoder

TOO_DEEP = "this row is nested too deeply to read. Flatten it."

_NOT_JSON = {"//": "a comment", "#": "a comment", "```": "a Markdown fence", "'": "a single quote"}
_TRAILING_COMMA = re.compile(r",\s*(?:[\]}]|$)")


def read_json_lines(file: File, wanted: Sequence[Keys]) -> Iterator[Batch]:
    decoder = TypedDecoder(wanted)
    for first, count, block in line_blocks(file):
        if block.isspace():
            continue
        structs = decoder.decode_lines(block)
        if structs is not None and len(structs) == count:
            yield decoder.fast(structs, np.arange(first, first + count))
            continue
        texts = {line: text for line, text in enumerate(block.splitlines(), first) if text.strip()}
        lines = np.fromiter(texts, np.int64, len(texts))
        if structs is not None and len(structs) == len(texts):
            yield decoder.fast(structs, lines)
        else:
            yield decoder.slow([_row(text, file, line) for line, text in texts.items()], lines)


def holds_json_lines(file: File) -> bool:
    """Whether the first line is a whole object, and another object starts the next."""
    opening = b"".join(islice(byte_blocks(file), 2)).removeprefix(codecs.BOM_UTF8)
    first, _, rest = opening.lstrip().partition(b"\n")
    try:
        return rest.lstrip().startswith(b"{") and isinstance(parse_json(first), dict)
    except (ValueError, RecursionError):
        return False


def json_fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos], error.doc[error.pos : error.pos + 80]
    if _TRAILING_COMMA.match(before.rstrip()[-1:] + after) or _TRAILING_COMMA.match(after):
        return f"a trailing comma, near column {error.colno}"
    cause = next((name for start, name in _NOT_JSON.items() if after.startswith(start)), error.msg)
    return f"{cause}, column {error.colno}"


def _row(text: bytes, file: File, line: int) -> dict[str, Any]:
    remedy = "Each line must be one whole JSON object"
    try:
        row = parse_json(text)
    except RecursionError:
        raise RunError(TOO_DEEP, file.name, line) from None
    except json.JSONDecodeError as error:
        cause = json_fault(error)
        problem = f"this line is not valid JSON ({cause}). {remedy}: mend it, or record it again."
        if text.strip() in (b"[", b"{"):
            problem = f"{remedy}. If this is one JSON document, name the file .json."
        raise RunError(problem, file.name, line) from None
    if not isinstance(row, dict):
        raise RunError(f"{remedy}. If this is one JSON list, name the file .json.", file.name, line)
    return row
