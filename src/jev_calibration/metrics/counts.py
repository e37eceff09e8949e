"""The metrics that count which rows are valid cases."""

from fractions import Fraction
from math import inf

from jev_calibration.arrays import Flags
from jev_calibration.metrics.metric import SHARE, Measurement, Metric
from jev_calibration.metrics.offenders import Offenders
from jev_calibration.metrics.sample import Sample
from jev_calibration.runs.run import Kind, Population
from jev_calibration.text import counted


def cases(sample: Sample, limit: Fraction) -> Measurement:
    valid, excluded = len(sample), sample.population.exclusions
    finding = f"{{}} of {counted(len(sample.rows), 'row')} are valid cases"
    finding += f" ({excluded})" if excluded else ""
    return Measurement(valid, lambda *_: (valid, valid), finding)


def excluded_rate(sample: Sample, limit: Fraction) -> Measurement:
    return _share_of_rows(sample, sample.kind != Kind.valid.value, "are excluded")


def failure_rate(sample: Sample, limit: Fraction) -> Measurement:
    return _share_of_rows(sample, sample.unanswered, "failed or are invalid")


def _share_of_rows(sample: Sample, event: Flags, verb: str) -> Measurement:
    rows, events = len(sample.rows), int(event.sum())
    if not rows:
        return Measurement(None, cases=0, unjudged="the run has 0 rows")
    kinds = Population.of(sample.kind[event]).exclusions
    tally = sample.count(sample.rows, event)
    share = tally.share(tally.outcome)
    finding = f"{{}} of the rows {verb} ({events:,} of {rows:,}{': ' if kinds else ''}{kinds})"
    offenders = Offenders.of(sample.run, sample.rows[event])
    return Measurement(share.value, share.bounds, finding, lambda: offenders, cases=rows)


METRICS = (
    Metric("cases", cases, "count", True, bound="min", span=(1, inf), standing=30),
    Metric("excluded_rate", excluded_rate, "percent", True, span=SHARE, standing=0.05),
    Metric("failure_rate", failure_rate, "percent", True, span=SHARE),
)
