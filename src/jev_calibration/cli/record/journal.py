"""Keeps answers beside the run as they arrive, and keeps a second recorder out."""

import io
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import gettempdir

import msgspec

from jev_calibration.cli.record.rows import DECODER, ENCODER, Row
from jev_calibration.errors import RunError, needing_extra
from jev_calibration.paths import File

_SECONDS_BETWEEN_SYNCS = 1.0


class Journal:
    """Rows, one on each line, followed by blank lines that hold room for the next ones."""

    def __init__(self, stream: io.FileIO, name: str) -> None:
        self._stream = stream
        self._name = name
        self._synced = time.monotonic()
        with _writing(name):
            data = stream.readall()
        written = data.rstrip(b"\n")
        self._size = len(data)
        self._end = len(written)
        self.rows = _whole_rows(written)

    def reserve(self, room: int) -> None:
        """Take room before a call, so that a full disk is met before it is paid for."""
        if (lacking := self._end + room - self._size) > 0:
            self._write(self._size, b"\n" * lacking)

    def add(self, rows: Sequence[Row]) -> None:
        self.rows += rows
        self._end = self._write(self._end, b"".join(b"\n" + ENCODER.encode(row) for row in rows))
        if time.monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
            with _writing(self._name):
                os.fsync(self._stream.fileno())
            self._synced = time.monotonic()

    def clear(self) -> None:
        """For when the run holds every answer."""
        self.rows = []

    def _write(self, start: int, data: bytes) -> int:
        end = start + len(data)
        with _writing(self._name):
            self._stream.seek(start)
            while data:
                data = data[self._stream.write(data) :]
        self._size = max(self._size, end)
        return end


@contextmanager
def open_journal(run: File) -> Iterator[Journal]:
    """The journal is removed if it ends up empty."""
    with needing_extra("record", "recording"):
        from filelock import FileLock, Timeout
    path = _path_beside(run)
    name = Path(run.name).with_name(path.name).as_posix()
    with ExitStack() as held:
        with _writing(name):
            path.parent.mkdir(parents=True, exist_ok=True)
            # The system drops this lock with its process, so a kill leaves none held.
            mutex = Path(gettempdir(), f"jev-{sha256(bytes(path)).hexdigest()[:32]}.lock")
            try:
                held.enter_context(FileLock(mutex, blocking=False))
            except Timeout:
                problem = "another record is writing this run. Wait for it to end."
                raise RunError(problem, run.name) from None
            path.touch()
            stream = held.enter_context(io.FileIO(path, "r+"))
        journal = Journal(stream, name)
        try:
            yield journal
        finally:
            with suppress(OSError):
                os.fsync(stream.fileno())
                stream.close()
                if not journal.rows:
                    path.unlink()


def peek_at_journal(run: File) -> list[Row]:
    """Its rows, without making it or keeping a recorder out."""
    try:
        return _whole_rows(_path_beside(run).read_bytes().rstrip(b"\n"))
    except OSError:
        return []


def _path_beside(run: File) -> Path:
    """The journal is hidden, so that no glob takes it for a run."""
    target = run.path.resolve()
    return target.with_name(f".{target.name}.journal")


def _whole_rows(data: bytes) -> list[Row]:
    rows = []
    for line in data.split(b"\n"):
        # A kill may tear a line. Its case is asked again.
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            rows.append(DECODER.decode(line))
    return rows


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"cannot be written: {error.strerror}. The run is as it was, and the answers"
        raise RunError(f"{problem} so far are kept. Mend that, then record again.", name) from None
