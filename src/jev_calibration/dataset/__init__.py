"""A contract's dataset: its cases, and the state that each one sends. This needs no SDK."""

from jev_calibration.dataset.cases import DatasetCase, read_cases
from jev_calibration.dataset.lookup import states_of

__all__ = ["DatasetCase", "read_cases", "states_of"]
