"""The metrics that need no bins."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np
from msgspec.structs import asdict

from jev_calibration.arrays import Flags, Ints
from jev_calibration.checks.calibration import too_few_automated
from jev_calibration.checks.metric import Measurement
from jev_calibration.checks.offenders import Offenders
from jev_calibration.checks.sample import Sample
from jev_calibration.runs.run import Kind, Population
from jev_calibration.stats import scoring
from jev_calibration.stats.bounds import MARGIN, Estimate
from jev_calibration.stats.tally import Tally
from jev_calibration.text import counted


def accuracy(sample: Sample, limit: Fraction) -> Measurement:
    right = ~sample.tally.wrong
    finding = f"accuracy is {{}} ({sample.tally.total(right):,} of {len(sample):,} right)"
    return _blaming_wrong(sample, sample.tally.share(right), finding)


def brier(sample: Sample, limit: Fraction) -> Measurement:
    return _blaming_wrong(sample, scoring.brier(sample.tally), "the Brier score is {}")


def brier_skill(sample: Sample, limit: Fraction) -> Measurement:
    return _contrast(sample, scoring.brier_skill, "Brier skill against the base rate is {}")


def auroc(sample: Sample, limit: Fraction) -> Measurement:
    return _contrast(sample, scoring.auroc, "AUROC is {}")


def coverage(sample: Sample, limit: Fraction) -> Measurement:
    tally = sample.tally
    share = tally.share(tally.automated)
    finding = f"coverage is {{}} ({tally.total(tally.automated):,} of {len(sample):,} automated)"
    return Measurement(share.value, share.bounds, finding, _automated_wrong(sample))


def automation_error(sample: Sample, limit: Fraction) -> Measurement:
    region, unjudged = sample.tally[sample.tally.automated], too_few_automated(sample)
    if not region.cases:
        return Measurement(None, unjudged=unjudged)
    share = region.share(region.wrong)
    finding = (
        f"{{}} of automated cases are wrong ({region.total(region.wrong):,} of {region.cases:,})"
    )
    return Measurement(
        share.value, share.bounds, finding, _automated_wrong(sample), unjudged=unjudged
    )


def cost(sample: Sample, limit: Fraction) -> Measurement:
    automation, run = sample.contract.automation, sample.run
    assert automation
    assert automation.cost
    error, review = automation.cost.error, automation.cost.review
    rows = sample.rows[(sample.kind == Kind.valid.value) | _unanswered(sample)]
    tally = _tally_of(sample, rows, run.wrong[rows])
    mistakes, reviews = tally.total(tally.automated & tally.outcome), tally.total(~tally.automated)
    each = np.where(tally.automated, tally.outcome * error, review)
    return Measurement(
        (mistakes * Fraction(repr(error)) + reviews * Fraction(repr(review))) / len(rows),
        lambda alpha, growth: tally.mean(each, 0, max(error, review)).bounds(
            alpha * MARGIN, growth
        ),
        f"the cost is {{}} a case ({counted(mistakes, 'automated error')} and "
        f"{counted(reviews, 'review')} in {len(rows):,})",
        _automated_wrong(sample),
        cases=len(rows),
        unjudged=too_few_automated(sample),
    )


def cases(sample: Sample, limit: Fraction) -> Measurement:
    valid, excluded = len(sample), exclusions(sample.population)
    finding = f"{{}} of {counted(len(sample.rows), 'row')} are valid cases"
    return Measurement(
        valid, lambda *_: (valid, valid), finding + (f" ({excluded})" if excluded else "")
    )


def excluded_rate(sample: Sample, limit: Fraction) -> Measurement:
    return _share_of_rows(sample, sample.kind != Kind.valid.value, "are excluded")


def failure_rate(sample: Sample, limit: Fraction) -> Measurement:
    return _share_of_rows(sample, _unanswered(sample), "failed or are invalid")


def exclusions(population: Population) -> str:
    counts = asdict(population)
    return ", ".join(
        f"{counts[kind.name]:,} {kind.name}" for kind in Kind if kind and counts[kind.name]
    )


def _unanswered(sample: Sample) -> Flags:
    return np.isin(sample.kind, (Kind.failed, Kind.invalid))


def _share_of_rows(sample: Sample, event: Flags, verb: str) -> Measurement:
    rows, events = len(sample.rows), int(event.sum())
    if not rows:
        return Measurement(None, cases=0, unjudged="the run has 0 rows")
    kinds = exclusions(Population.of(sample.kind[event]))
    tally = _tally_of(sample, sample.rows, event)
    return Measurement(
        Fraction(events, rows),
        tally.rate(tally.outcome).bounds,
        f"{{}} of the rows {verb} ({events:,} of {rows:,}{': ' if kinds else ''}{kinds})",
        lambda: Offenders.of(sample.run, sample.rows[event]),
        cases=rows,
    )


def _tally_of(sample: Sample, rows: Ints, event: Flags) -> Tally:
    """Count rows that need not have a score."""
    run = sample.run
    group = None if run.group is None else run.group[rows]
    return Tally.of(np.zeros(len(rows), np.int8), event, run.automated[rows], group)


def _contrast(sample: Sample, statistic: Callable[[Tally], Estimate], finding: str) -> Measurement:
    if sample.outcomes.all() or not sample.outcomes.any():
        kinds = "yes and no cases" if sample.contract.noul else "right and wrong answers"
        return Measurement(None, unjudged=f"it takes both {kinds}")
    return _blaming_wrong(sample, statistic(sample.tally), finding)


def _blaming_wrong(sample: Sample, estimate: Estimate, finding: str) -> Measurement:
    return Measurement(
        estimate.value, estimate.bounds, finding, lambda: sample.offenders(sample.wrong)
    )


def _automated_wrong(sample: Sample) -> Callable[[], Offenders]:
    return lambda: sample.offenders(sample.automated & sample.wrong)
