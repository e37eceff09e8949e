"""The metrics, from which gates, regression checks, the schema and reports take their lists."""

from collections.abc import Iterable

from jev_calibration.contract.gates import INTEGRITY_CHECKS
from jev_calibration.errors import CalibrationError, quoted
from jev_calibration.metrics import calibration, counts, operations, rates, scoring
from jev_calibration.metrics.metric import Metric

BUILT_IN = (
    *counts.METRICS,
    *calibration.METRICS,
    *rates.METRICS,
    *scoring.METRICS,
    *rates.REGION_METRICS,
    *operations.METRICS,
)


def registry(extra: Iterable[Metric] = ()) -> dict[str, Metric]:
    metrics = {metric.name: metric for metric in BUILT_IN}
    for metric in extra:
        if metric.name in (*metrics, *INTEGRITY_CHECKS) or not metric.name.isidentifier():
            problem = f"the metric {quoted(metric.name)} needs a name of its own"
            raise CalibrationError(f"{problem}, made of letters, digits and _.")
        metrics[metric.name] = metric
    return metrics
