"""Finds a source's files and reads them in blocks of whole lines."""

import codecs
import glob
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from msgspec.structs import replace

from jev_calibration import limits
from jev_calibration.errors import RunError
from jev_calibration.paths import File, Folder

# Small enough that a block and the rows decoded from it stay in the processor's cache.
_BLOCK_BYTES = 512 * limits.KIB
_TEXT_BLOCK_BYTES = 128 * limits.KIB
_FIRST_BLOCK_BYTES = 32 * limits.KIB

LFS_POINTER = b"version https://git-lfs."
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def find_files(pattern: str, folder: Folder) -> list[File]:
    """The files that a path names: one file, a pattern's matches, or a folder of Parquet parts."""
    path = folder.path / pattern
    with reading(folder.name_of(path)):
        if path.is_file():
            matches = [pattern]
        elif path.is_dir():
            matches = _parts(pattern, folder)
        else:
            matches = glob.glob(pattern, root_dir=folder.path, recursive=True)
        files = [
            replace(folder.file(match), partitions=_partitions(match))
            for match in sorted(matches)
            if not (folder.path / match).is_dir()
        ]
    if not files:
        problem = (
            "no file matches, so there are 0 cases. Write it (for a run, see `jev-calibration "
            "record`, and for labels, `sample`), or correct the path"
        )
        raise RunError(f"{problem}, which starts at the contract's folder.", folder.name_of(path))
    return files


def _parts(name: str, folder: Folder) -> list[str]:
    path = folder.path / name
    if (path / "_delta_log").exists():
        problem = "is a Delta table, whose folder also keeps deleted rows. Export it as Parquet."
        raise RunError(problem, folder.name_of(path))
    found = map(Path, glob.glob("**/*.parquet", root_dir=path, recursive=True))
    # Spark keeps unfinished work under names that start with an underscore.
    parts = [
        part for part in found if not any(key[0] == "_" and "=" not in key for key in part.parts)
    ]
    if not parts:
        problem = "is a folder with no Parquet files. Name a file, or a pattern such as *.jsonl."
        raise RunError(problem, folder.name_of(path))
    return [str(name / part) for part in parts]


def _partitions(path: str) -> tuple[tuple[str, str], ...]:
    pairs = (name.partition("=") for name in Path(path).parent.parts)
    return tuple((unquote(key), unquote(value)) for key, equals, value in pairs if key and equals)


def check_fetched(file: File) -> None:
    with reading(file.name), file.path.open("rb") as stream:
        if stream.read(len(LFS_POINTER)) == LFS_POINTER:
            problem = "this is a Git LFS pointer, not the file. Fetch it with `git lfs pull`"
            raise RunError(f"{problem}, or check out with `lfs: true`.", file.name)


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
            check_expansion(file, total, raw.tell())
            yield block


def check_expansion(file: File, unpacked: int, packed: int) -> None:
    if unpacked > max(limits.GZIP_FREE_BYTES, limits.GZIP_EXPANSION * packed):
        problem = f"expands over {limits.GZIP_EXPANSION} times, the limit for a compressed file."
        raise RunError(f"{problem} If it is a real run, save it uncompressed.", file.name)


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
    """Blocks of JSON Lines, each with the number of its first line and its count of lines."""
    line = 1
    for block in byte_blocks(file):
        if line == 1:
            block = block.removeprefix(codecs.BOM_UTF8)
        ends = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        if len(block) - block.rfind(b"\n", 0, -1) > limits.ROW_BYTES:
            raise _row_too_long(file, line + ends - block.endswith(b"\n"))
        if not block.isascii() or b"\0" in block[:2]:
            decoded(block, file, line)
        yield line, ends + (not block.endswith(b"\n")), block
        line += ends


def text_blocks(file: File) -> Iterator[str]:
    """Blocks of whole lines of a table, in the encoding that it was saved in."""
    import chardet

    # The extra byte tells chardet that the text goes on.
    start = _start(file, limits.ENCODING_BYTES + 1)
    found = chardet.detect(start, max_bytes=limits.ENCODING_BYTES, include_encodings=_ENCODINGS)
    del start
    # A file that starts in ASCII may go on in UTF-8, which contains it.
    encoding = (found["encoding"] or "ascii").replace("ascii", "utf-8")
    line, unfinished = 1, ""
    try:
        for text in codecs.iterdecode(byte_blocks(file, _TEXT_BLOCK_BYTES), encoding):
            text = unfinished + text
            end = (text.rfind("\n") + 1) or (text.rfind("\r", 0, -1) + 1)
            block, unfinished = text[:end], text[end:]
            line += block.count("\n")
            if len(unfinished) > limits.ROW_BYTES:
                raise _row_too_long(file, line)
            yield block
    except UnicodeDecodeError as error:
        line += error.object[: error.start].count(b"\n")
        problem = f"this line is not {encoding} text. Save the file as UTF-8."
        raise RunError(problem, file.name, line) from None
    yield unfinished


def _start(file: File, size: int) -> bytes:
    with reading(file.name), (gzip.open if file.compressed else open)(file.path, "rb") as stream:
        return stream.read(size)


def _row_too_long(file: File, line: int) -> RunError:
    problem = f"this row is over {limits.ROW_BYTES // limits.MIB} MiB, the limit."
    return RunError(f"{problem} Write one case on each line.", file.name, line)


def decoded(data: bytes | bytearray, file: File, line: int = 1) -> str:
    """The text of JSON, which its standard requires to be UTF-8."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
    else:
        if "\0" not in text[:2]:
            return text
    raise RunError("this is not UTF-8 text. Save the file as UTF-8.", file.name, line)


def whole(file: File) -> bytearray:
    with reading(file.name):
        check_whole_size(file, file.path.stat().st_size)
    data = bytearray()
    for block in byte_blocks(file):
        data += block
        check_whole_size(file, len(data))
    return data


def check_whole_size(file: File, size: int) -> None:
    if size > limits.DOCUMENT_BYTES:
        problem = f"is over {limits.DOCUMENT_BYTES // limits.MIB:,} MiB, the limit for a file"
        raise RunError(f"{problem} that is read whole. Use JSON Lines, or shards.", file.name)
