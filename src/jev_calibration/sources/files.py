"""Finds a source's files and reads them in blocks of whole lines."""

import codecs
import glob
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader

import numpy as np

from jev_calibration import limits
from jev_calibration.errors import RunError
from jev_calibration.paths import File, Folder

# Small enough that a block and the rows decoded from it stay in the processor's cache.
_BLOCK_BYTES = 512 * limits.KIB
_FIRST_BLOCK_BYTES = 32 * limits.KIB


def find_files(pattern: str, folder: Folder) -> list[File]:
    path = folder.path / pattern
    with reading(folder.name_of(path)):
        matches = (
            [pattern]
            if path.is_file()
            else glob.glob(pattern, root_dir=folder.path, recursive=True)
        )
        files = [file for file in map(folder.file, sorted(matches)) if not file.path.is_dir()]
    if not files:
        problem = (
            "no file matches, so there are 0 cases. Write it (for a run, see `jev-calibration "
            "record`), or correct the path"
        )
        raise RunError(f"{problem}, which starts at the contract's folder.", folder.name_of(path))
    return files


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise RunError("this is not a whole gzip file. Compress it again.", name) from None
    except OSError as error:
        raise RunError(f"cannot be read: {error.strerror or error}.", name) from None


def byte_blocks(file: File, size: int = _BLOCK_BYTES) -> Iterator[bytes]:
    """Blocks that end at a line end, unless a line is over the limit for a row."""
    with reading(file.name), file.path.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if file.compressed else raw
        total = 0
        # Once glibc has freed a buffer this large it keeps smaller ones for reuse. Otherwise it
        # hands every block's pages back to the system, and a tenth of the time goes to page faults.
        bytes(4 * size)
        while block := _next_block(stream, size if total else _FIRST_BLOCK_BYTES):
            total += len(block)
            if total > max(limits.GZIP_FREE_BYTES, limits.GZIP_EXPANSION * raw.tell()):
                problem = f"expands over {limits.GZIP_EXPANSION} times, the limit for gzip."
                raise RunError(f"{problem} If it is a real run, unpack it.", file.name)
            yield block


def _next_block(stream: BufferedReader | gzip.GzipFile, size: int) -> bytes:
    if isinstance(stream, gzip.GzipFile):
        return stream.read(size) + stream.readline(limits.ROW_BYTES + 1)
    # Looking ahead for the line's end saves copying every block to append it.
    start = stream.tell()
    stream.seek(start + size)
    size += len(stream.readline(limits.ROW_BYTES + 1))
    stream.seek(start)
    return stream.read(size)


def line_blocks(file: File) -> Iterator[tuple[int, int, bytes]]:
    """Blocks of UTF-8 lines, each with the number of its first line and its count of lines."""
    line = 1
    for block in byte_blocks(file):
        if line == 1:
            block = block.removeprefix(codecs.BOM_UTF8)
        ends = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        if len(block) - block.rfind(b"\n", 0, -1) > limits.ROW_BYTES:
            problem = f"this row is over {limits.ROW_BYTES // limits.MIB} MiB, the limit."
            last = line + ends - block.endswith(b"\n")
            raise RunError(f"{problem} Write one case on each line.", file.name, last)
        if not block.isascii() or b"\0" in block[:2]:
            decoded(block, file, line)
        yield line, ends + (not block.endswith(b"\n")), block
        line += ends


def decoded(data: bytes | bytearray, file: File, line: int = 1) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
    else:
        if "\0" not in text[:2]:
            return text
    raise RunError("this is not UTF-8 text. Save the file as UTF-8.", file.name, line)


def whole(file: File) -> bytearray:
    data = bytearray()
    for block in byte_blocks(file):
        data += block
        if len(data) > limits.DOCUMENT_BYTES:
            problem = f"is over {limits.DOCUMENT_BYTES // limits.MIB:,} MiB, the limit for a file"
            raise RunError(f"{problem} that is read whole. Use JSON Lines, or shards.", file.name)
    return data
