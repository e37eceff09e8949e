"""Files and folders, with the names that messages and reports give them."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct


class File(Struct, frozen=True):
    path: Path
    name: str
    partitions: tuple[tuple[str, str], ...] = ()
    """The fields that folders like `split=dev` give to the rows of a Parquet file."""

    @property
    def compressed(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    @property
    def suffix(self) -> str:
        return (self.path.with_suffix("") if self.compressed else self.path).suffix.lower()

    def stamp(self) -> tuple[int, int, int] | None:
        """A value that changes when the file does. None if the file is gone."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Folder(Struct, frozen=True):
    """Where a contract's paths start, and how to name them without an absolute path."""

    path: Path
    root: Path
    prefix: str = ""

    def name_of(self, path: Path) -> str:
        # On Windows, a file on another drive has no relative path.
        with suppress(ValueError):
            path = Path(os.path.relpath(path, self.root))
        return self.prefix + path.as_posix()

    def file(self, path: str | Path) -> File:
        return File(self.path / path, self.name_of(self.path / path))
