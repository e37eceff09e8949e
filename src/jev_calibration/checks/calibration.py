"""The metrics that compare bins with their scores and with each other."""

from collections.abc import Sequence
from fractions import Fraction

from jev_calibration.checks.figures import score_range
from jev_calibration.checks.metric import Measurement
from jev_calibration.checks.offenders import Offenders
from jev_calibration.checks.sample import Sample
from jev_calibration.stats import gaps
from jev_calibration.stats.binning import Bin
from jev_calibration.text import counted


def ece(sample: Sample, limit: Fraction) -> Measurement:
    estimate = sample.ece
    return Measurement(
        estimate.value,
        estimate.bounds,
        "ECE is {}",
        lambda: _misfits(sample, sample.bins),
        sample.bins,
    )


def bin_gap(sample: Sample, limit: Fraction) -> Measurement:
    worst = gaps.worst(gaps.misses(sample.bins), limit)
    broken = [gap.bins[0] for gap in worst.counted if gap.value > limit]
    finding = unjudged = None
    if worst.counted:
        top = worst.counted[0].bins[0]
        side = "above" if top.gap > 0 else "below"
        finding = f"{_rate(sample)} is {{}} points {side} the mean score in bin {score_range(top)}"
    else:
        unjudged = f"no bin has {counted(sample.contract.bins.min_cases, 'case')} (`min_cases`)"
    value, bounds = worst.estimate.value, worst.estimate.bounds
    return Measurement(
        value, bounds, finding, lambda: _misfits(sample, broken), _rising(broken), unjudged=unjudged
    )


def ordering(sample: Sample, limit: Fraction) -> Measurement:
    worst = gaps.worst(gaps.falls(sample.bins, sample.tally.overlap(sample.tally.score)), limit)
    broken = [gap for gap in worst.counted if gap.value > limit]
    finding = f"{_rate(sample)} falls {{}} points at most from any bin to a higher one"
    if worst.estimate.value:
        lower, higher = map(score_range, worst.counted[0].bins)
        finding = f"{_rate(sample)} falls {{}} points from bin {lower} to bin {higher}"
    full, least = sum(not each.sparse for each in sample.bins), sample.contract.bins.min_cases
    higher_bins = _rising([gap.bins[1] for gap in broken])
    return Measurement(
        worst.estimate.value,
        worst.estimate.bounds,
        finding,
        lambda: sample.offenders(sample.within(higher_bins) & sample.wrong),
        _rising([each for gap in broken for each in gap.bins]),
        unjudged=(
            f"it takes two bins of {counted(least, 'case')} or more, and there "
            f"{'is 1' if full else 'are none'}"
        )
        if full < 2
        else None,
    )


def automation_gap(sample: Sample, limit: Fraction) -> Measurement:
    least = sample.contract.bins.min_cases
    cut = [side for each in sample.bins for side in gaps.automated_sides(each.cells, least)]
    regions = gaps.automated_sides(sample.tally, least)
    spans = {(each.low, each.high) for each in cut}
    wider = [region for region in regions if (region.low, region.high) not in spans]
    worst = gaps.worst([gaps.overconfidence(each) for each in (*cut, *wider)], limit)
    broken = [gap.bins[0] for gap in worst.counted if gap.value > limit]
    # A whole region names its cases only when none of its bins does.
    named = [
        each
        for each in broken
        if not any(
            other is not each and each.low <= other.low <= other.high <= each.high
            for other in broken
        )
    ]
    finding = "automated cases are overconfident by {} points"
    if worst.estimate.value:
        finding += f" at scores {score_range(worst.counted[0].bins[0])}"
    return Measurement(
        worst.estimate.value,
        worst.estimate.bounds,
        finding,
        lambda: sample.offenders(sample.within(named) & sample.automated & sample.wrong),
        _rising(broken),
        unjudged=too_few_automated(sample),
    )


def too_few_automated(sample: Sample) -> str | None:
    automated, least = int(sample.automated.sum()), sample.contract.bins.min_cases
    if automated >= least:
        return None
    return (
        f"{automated:,} of {counted(len(sample), 'valid case')} reach the automation region, and "
        f"it takes {least:,} (`min_cases`)"
    )


def _misfits(sample: Sample, bins: Sequence[Bin]) -> Offenders:
    """The cases that pull each bin away from its score, by the bin's share of ECE."""
    by_share = sorted(
        bins, key=lambda each: (abs(each.exact_gap) * each.count, each.low), reverse=True
    )
    return Offenders.chain(
        sample.offenders(sample.within([each]) & (sample.outcomes == (each.exact_gap > 0)))
        for each in by_share
        if each.exact_gap
    )


def _rising(bins: Sequence[Bin]) -> list[Bin]:
    distinct = {id(each): each for each in bins}
    return sorted(distinct.values(), key=lambda each: (each.high, -each.low))


def _rate(sample: Sample) -> str:
    return "the share of yes" if sample.contract.noul else "accuracy"
