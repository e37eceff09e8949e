"""`jev-calibration compare`."""

from jev_calibration.cli.compare.command import add_arguments, run

__all__ = ["add_arguments", "run"]
