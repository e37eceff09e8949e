"""The table of metrics that gates can name."""

from collections.abc import Iterable
from math import inf

from jev_calibration.checks import calibration, rates
from jev_calibration.checks.metric import Metric
from jev_calibration.errors import CalibrationError, quoted

_SHARE = (0.0, 1.0)

BUILT_IN = (
    Metric("cases", rates.cases, "min", (1, inf), "count", counts_excluded=True),
    Metric("excluded_rate", rates.excluded_rate, "max", _SHARE, "percent", counts_excluded=True),
    Metric("ece", calibration.ece, "max", _SHARE),
    Metric("ordering", calibration.ordering, "max", _SHARE, "points"),
    Metric("automation_gap", calibration.automation_gap, "max", _SHARE, "points", "automation"),
    Metric("bin_gap", calibration.bin_gap, "max", _SHARE, "points"),
    Metric("accuracy", rates.accuracy, "min", _SHARE, "percent"),
    Metric("auroc", rates.auroc, "min", _SHARE),
    Metric("brier", rates.brier, "max", _SHARE),
    Metric("brier_skill", rates.brier_skill, "min", (-inf, 1)),
    Metric("coverage", rates.coverage, "min", _SHARE, "percent", "automation"),
    Metric("automation_error", rates.automation_error, "max", _SHARE, "percent", "automation"),
    Metric("cost", rates.cost, "max", (0, inf), "number", "cost"),
    Metric("failure_rate", rates.failure_rate, "max", _SHARE, "percent", counts_excluded=True),
)


def metric_table(extra: Iterable[Metric] = ()) -> dict[str, Metric]:
    table = {metric.name: metric for metric in BUILT_IN}
    for metric in extra:
        if metric.name in (*table, "contract", "leakage") or not metric.name.isidentifier():
            problem = f"the metric {quoted(metric.name)} needs a name of its own"
            raise CalibrationError(f"{problem}, made of letters, digits and _.")
        table[metric.name] = metric
    return table
