"""A gate that fails when Jev's scores stop meaning what they say.

pytest imports this package on every run, so its names load on first use. PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jev_calibration.checks.check import Check
    from jev_calibration.checks.metric import Measurement, Metric
    from jev_calibration.checks.sample import Sample
    from jev_calibration.contract.model import Contract
    from jev_calibration.errors import CalibrationError
    from jev_calibration.evaluation import evaluate, load_contract
    from jev_calibration.result import Result
    from jev_calibration.runs.run import Case, Run
    from jev_calibration.stats.binning import Bin

__all__ = [
    "Bin",
    "CalibrationError",
    "Case",
    "Check",
    "Contract",
    "Measurement",
    "Metric",
    "Result",
    "Run",
    "Sample",
    "evaluate",
    "load_contract",
]

_MODULES = {
    "Bin": "stats.binning",
    "CalibrationError": "errors",
    "Case": "runs.run",
    "Check": "checks.check",
    "Contract": "contract.model",
    "Measurement": "checks.metric",
    "Metric": "checks.metric",
    "Result": "result",
    "Run": "runs.run",
    "Sample": "checks.sample",
    "evaluate": "evaluation",
    "load_contract": "evaluation",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
