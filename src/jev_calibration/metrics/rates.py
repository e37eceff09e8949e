"""The metrics that need no bins."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from math import inf

import numpy as np

from jev_calibration.arrays import ONE
from jev_calibration.metrics.calibration import too_few_automated
from jev_calibration.metrics.metric import SHARE, Measurement, Metric
from jev_calibration.metrics.offenders import Offenders
from jev_calibration.metrics.sample import Sample
from jev_calibration.runs.run import Kind
from jev_calibration.stats import paired, scoring
from jev_calibration.stats.bounds import MARGIN, Estimate
from jev_calibration.stats.tally import Tally
from jev_calibration.text import counted


def accuracy(sample: Sample, limit: Fraction) -> Measurement:
    right = ~sample.tally.wrong
    finding = f"accuracy is {{}} ({sample.tally.cases_with(right):,} of {len(sample):,} right)"
    return _blaming_wrong(sample, sample.tally.share(right), finding)


def overconfidence(sample: Sample, limit: Fraction) -> Measurement:
    tally = sample.tally
    return Measurement(max(tally.average(tally.confidence - ~tally.wrong * ONE) / ONE, Fraction(0)))


def brier(sample: Sample, limit: Fraction) -> Measurement:
    return _blaming_wrong(sample, scoring.brier(sample.tally), "the Brier score is {}")


def brier_skill(sample: Sample, limit: Fraction) -> Measurement:
    return _contrast(sample, scoring.brier_skill, "Brier skill against the base rate is {}")


def auroc(sample: Sample, limit: Fraction) -> Measurement:
    return _contrast(sample, scoring.auroc, "AUROC is {}")


def coverage(sample: Sample, limit: Fraction) -> Measurement:
    tally = sample.tally
    share = tally.share(tally.automated)
    finding = (
        f"coverage is {{}} ({tally.cases_with(tally.automated):,} of {len(sample):,} automated)"
    )
    return Measurement(share.value, share.bounds, finding, _automated_wrong(sample))


def automation_error(sample: Sample, limit: Fraction) -> Measurement:
    region, unjudged = sample.tally[sample.tally.automated], too_few_automated(sample)
    if not region.cases:
        return Measurement(None, unjudged=unjudged)
    share = region.share(region.wrong)
    wrong = region.cases_with(region.wrong)
    finding = f"{{}} of automated cases are wrong ({wrong:,} of {region.cases:,})"
    return Measurement(
        share.value, share.bounds, finding, _automated_wrong(sample), unjudged=unjudged
    )


def cost(sample: Sample, limit: Fraction) -> Measurement:
    automation = sample.contract.automation
    assert automation
    assert automation.cost
    error, review = automation.cost.error, automation.cost.review
    rows = sample.rows[(sample.kind == Kind.valid.value) | sample.unanswered]
    tally = sample.count(rows, sample.run.wrong[rows])
    mistake, reviewed = tally.automated & tally.outcome, ~tally.automated
    costs = np.where(tally.automated, tally.outcome * error, review)
    return Measurement(
        tally.average(mistake) * Fraction(repr(error))
        + tally.average(reviewed) * Fraction(repr(review)),
        lambda risk, growth: tally.mean(costs, 0, max(error, review)).bounds(risk * MARGIN, growth),
        f"the cost is {{}} a case ({counted(tally.cases_with(mistake), 'automated error')} and "
        f"{counted(tally.cases_with(reviewed), 'review')} in {len(rows):,})",
        _automated_wrong(sample),
        cases=len(rows),
        unjudged=too_few_automated(sample),
    )


def _contrast(sample: Sample, statistic: Callable[[Tally], Estimate], finding: str) -> Measurement:
    if sample.outcomes.all() or not sample.outcomes.any():
        return Measurement(None, unjudged=f"it takes both {sample.contract.outcome.wording.both}")
    return _blaming_wrong(sample, statistic(sample.tally), finding)


def _blaming_wrong(sample: Sample, estimate: Estimate, finding: str) -> Measurement:
    return Measurement(
        estimate.value, estimate.bounds, finding, lambda: sample.offenders(sample.wrong)
    )


def _automated_wrong(sample: Sample) -> Callable[[], Offenders]:
    return lambda: sample.offenders(sample.automated & sample.wrong)


_rate = partial(Metric, unit="percent", span=SHARE, compared="by default")
_automated = partial(_rate, needs="automation")

METRICS = (
    _rate("accuracy", accuracy, bound="min", title="accuracy", change=paired.accuracy_change),
    _rate("overconfidence", overconfidence, gated=False, change=paired.overconfidence_change),
    _rate("brier", brier, unit="number", title="Brier", change=paired.brier_change),
    Metric("brier_skill", brier_skill, bound="min", span=(-inf, 1), title="Brier skill"),
    Metric("auroc", auroc, bound="min", span=SHARE, title="AUROC"),
    _automated(
        "coverage",
        coverage,
        bound="min",
        title="coverage",
        change=paired.coverage_change,
        compared="if listed",
    ),
    _automated(
        "automation_error",
        automation_error,
        title="automation error",
        change=paired.automation_error_change,
    ),
    Metric("cost", cost, span=(0, inf), needs="cost"),
)
