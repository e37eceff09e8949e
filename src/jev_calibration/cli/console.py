"""What commands print."""

from jev_calibration.text import log_safe


def say(*lines: str) -> None:
    for line in lines:
        print(log_safe(line))
