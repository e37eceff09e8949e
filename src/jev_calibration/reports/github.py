"""GitHub Actions: annotations and the step summary."""

import os
from collections.abc import Sequence
from pathlib import Path

from jev_calibration.errors import CalibrationError
from jev_calibration.text import counted, log_safe

# GitHub drops a step's whole summary if it is over 1 MiB.
_SUMMARY_BYTES = 1_000_000


def is_running() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def step_summary() -> Path | None:
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    return Path(path) if path else None


def annotation(contract: Path, line: int, message: str, level: str = "error") -> str:
    """A workflow command that marks a line of the contract."""
    file = Path(os.path.relpath(contract, os.environ.get("GITHUB_WORKSPACE") or ".")).as_posix()
    place = _escaped(file).replace(":", "%3A").replace(",", "%2C")
    return f"::{level} file={place},line={line},title=Jev calibration::{_escaped(message)}"


def _escaped(text: str) -> str:
    return log_safe(text).replace("%", "%25")


def add_to_step_summary(pages: Sequence[str]) -> None:
    """Append as many of the pages as fit, in order."""
    path = step_summary()
    if path is None or not pages:
        return
    try:
        with path.open("ab") as stream:
            for place, page in enumerate(pages):
                data = f"\n{page}\n".encode(errors="backslashreplace")
                if stream.tell() + len(data) > _SUMMARY_BYTES:
                    left = counted(len(pages) - place, "more contract")
                    stream.write(f"\n{left} did not fit in this summary.\n".encode())
                    break
                stream.write(data)
    except OSError as error:
        raise CalibrationError(f"cannot write the step summary: {error.strerror}.") from None
