"""The folder that reports are written to."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from jev_calibration.atomic import write_atomically
from jev_calibration.errors import CalibrationError

if TYPE_CHECKING:
    from jev_calibration.reports.model import Report

_SUFFIXES = ("html", "md", "json")
_OPENING = re.compile(rb'\{\s*"format": \d+,\s*"passed": \w+,\s*"contract": \{\s*"file": (".*"),\n')


class ReportFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def clear(self, stale: Callable[[str], bool]) -> None:
        """Remove the earlier reports of the contracts whose files are `stale`."""
        with self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
            for report in sorted(self.path.glob("*.json")):
                if (file := _contract_of(report)) and stale(file):
                    for suffix in _SUFFIXES:
                        report.with_suffix(f".{suffix}").unlink(missing_ok=True)

    def write(self, report: "Report") -> None:
        from jev_calibration.reports.html import render_html
        from jev_calibration.reports.markdown import render_markdown

        pages = {"md": render_markdown(report), "html": render_html(report)}
        with self._writing():
            write_atomically(self.path / f"{report.contract.name}.json", report.encode())
            for suffix, page in pages.items():
                data = page.encode(errors="backslashreplace")
                write_atomically(self.path / f"{report.contract.name}.{suffix}", data)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CalibrationError(
                f"cannot write reports here ({error.strerror}). Name a folder that can be written.",
                str(self.path),
            ) from None


def _contract_of(report: Path) -> str | None:
    if not report.is_file():
        return None
    with report.open("rb") as stream:
        opening = _OPENING.match(stream.read(4096))
    return str(json.loads(opening[1])) if opening else None
