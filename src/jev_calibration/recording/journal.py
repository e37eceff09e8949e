"""Keeps answers beside the run as they arrive, and keeps a second recorder out."""

import io
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from jev_calibration.errors import RunError
from jev_calibration.recording.rows import DECODER, ENCODER, Row
from jev_calibration.runs.files import File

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
        self.rows: list[Row] = []
        for line in written.split(b"\n"):
            # A kill may tear a line. Its case is asked again.
            with suppress(ValueError, RecursionError, msgspec.DecodeError):
                self.rows.append(DECODER.decode(line))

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
    """The journal is hidden, so no glob takes it for a run. It is removed if it ends up empty."""
    target = run.path.resolve()
    path = target.with_name(f".{target.name}.journal")
    name = Path(run.name).with_name(path.name).as_posix()
    with _writing(name):
        path.parent.mkdir(parents=True, exist_ok=True)
        stream = io.FileIO(
            os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666), "r+"
        )
    with stream:
        with _writing(name):
            if not _claim(stream, path):
                raise RunError("another record is writing this run. Wait for it to end.", run.name)
        journal = Journal(stream, name)
        try:
            yield journal
        finally:
            with suppress(OSError):
                if journal.rows:
                    os.fsync(stream.fileno())
                else:
                    _remove(stream, path)


if sys.platform == "win32":
    import msvcrt

    def _claim(stream: io.FileIO, path: Path) -> bool:
        try:
            msvcrt.locking(stream.fileno(), msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def _remove(stream: io.FileIO, path: Path) -> None:
        stream.close()
        path.unlink()

else:
    import fcntl

    def _claim(stream: io.FileIO, path: Path) -> bool:
        """The system drops this lock with its process, so a kill leaves none behind."""
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last recorder may have removed the file since it was opened here.
            return os.path.samestat(os.fstat(stream.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            return False

    def _remove(stream: io.FileIO, path: Path) -> None:
        path.unlink()


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"cannot be written: {error.strerror}. The run is as it was, and the answers"
        raise RunError(f"{problem} so far are kept. Mend that, then record again.", name) from None
