"""A gate that fails when Jev's scores stop meaning what they say.

pytest imports this package on every run, so its names load on first use. PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jev_calibration.api import evaluate as evaluate
    from jev_calibration.api import load_contract as load_contract
    from jev_calibration.checks.check import Check as Check
    from jev_calibration.contract.model import Contract as Contract
    from jev_calibration.errors import CalibrationError as CalibrationError
    from jev_calibration.metrics.metric import Measurement as Measurement
    from jev_calibration.metrics.metric import Metric as Metric
    from jev_calibration.metrics.sample import Sample as Sample
    from jev_calibration.result import Result as Result
    from jev_calibration.runs.run import Case as Case
    from jev_calibration.runs.run import Run as Run
    from jev_calibration.sdk import sdk_response as sdk_response
    from jev_calibration.stats.binning import Bin as Bin

_EXPORTS = {
    "api": ("evaluate", "load_contract"),
    "checks.check": ("Check",),
    "contract.model": ("Contract",),
    "errors": ("CalibrationError",),
    "metrics.metric": ("Measurement", "Metric"),
    "metrics.sample": ("Sample",),
    "result": ("Result",),
    "runs.run": ("Case", "Run"),
    "sdk": ("sdk_response",),
    "stats.binning": ("Bin",),
}

if not TYPE_CHECKING:
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
