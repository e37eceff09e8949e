"""The geometry of the diagrams. The templates draw it."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from jev_calibration.figures import figure, score_range
from jev_calibration.reports import wording
from jev_calibration.reports.geometry import Axis, Box, Label, along, place, polyline, text_width
from jev_calibration.reports.model import BinEntry, Report
from jev_calibration.text import counted

WIDTH = 460
LEFT, RIGHT = 54, 416
_LABEL_ROW = 2
"""Above the plot, where no mark can be."""
_ERROR_CEILINGS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1.0)


class Mark(Struct, frozen=True):
    """A bin's point, on the line of its interval."""

    x: float
    y: float
    top: float
    bottom: float
    sparse: bool
    breach: bool
    title: str


class Plot(Struct, frozen=True):
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    regions: Sequence[tuple[float, float]]
    """The left edge and width of each automation region."""

    @property
    def curve(self) -> str:
        return polyline((mark.x, mark.y) for mark in self.marks if not mark.sparse)


class Histogram(Struct, frozen=True):
    kind: str
    y: Axis
    path: str
    """Of all the bars."""


class Reliability(Struct, frozen=True, kw_only=True):
    plot: Plot
    counts: Sequence[Label]
    baseline: Plot | None
    histograms: Sequence[Histogram]
    """Of the cases and of the wrong answers. Each has its own scale, since errors are few."""
    legend: Sequence[tuple[str, str]]
    """The kind of each mark that is drawn, and its meaning."""
    score_title: str
    rate_title: str
    description: str


class Tradeoff(Struct, frozen=True):
    """Error against coverage."""

    x: Axis
    y: Axis
    points: Sequence[tuple[float, float, str]]
    chosen: tuple[float, float] | None
    """Where the contract's automation stands."""
    limit: float | None
    labels: Sequence[tuple[str, Label]]

    @property
    def curve(self) -> str:
        return polyline((x, y) for x, y, _ in self.points)


def reliability(report: Report) -> Reliability:
    bins = report.bins
    before = report.baseline.bins if report.baseline else []
    low = 0.0 if report.outcome == "yes" else _lowest([*bins, *before])
    x, y = Axis(low, 1, LEFT, RIGHT), Axis(low, 1, 346, 16)
    plot = _plot(report, bins, x, y)
    limited = any(check.name in ("bin_gap", "ece") for check in report.checks)
    legend = (
        ("bin", "bin, interval, cases", True),
        ("sparse", "sparse bin", any(mark.sparse for mark in plot.marks)),
        (
            "breach",
            "gap past the limit" if limited else "gap beyond noise",
            any(mark.breach for mark in plot.marks),
        ),
        ("diagonal", "perfect calibration", True),
        ("region", "automated scores", plot.regions),
        ("baseline", "baseline", before),
    )
    return Reliability(
        plot=plot,
        counts=_counts(bins, plot),
        baseline=_plot(report, before, x, y) if before else None,
        histograms=_histograms(report.diagnosis.histogram, x),
        legend=[(kind, meaning) for kind, meaning, drawn in legend if drawn],
        score_title=wording.score_name(report),
        rate_title="share of yes" if report.outcome == "yes" else "share right",
        description=f"{counted(report.population.valid, 'case')} in {counted(len(bins), 'bin')}. "
        + wording.figures_text(report),
    )


def thumbnail(report: Report, bins: Sequence[BinEntry]) -> Plot:
    """Always from 0 to 1, so that the values of a slice can be compared at a glance."""
    return _plot(report, bins, Axis(0, 1, 16, 152), Axis(0, 1, 132, 8))


def _lowest(bins: Sequence[BinEntry]) -> float:
    """Jev's scores often bunch near 1, so the axes start as high as hides nothing."""
    least = min((min(bin.low, bin.interval[0]) for bin in bins), default=0.0)
    return next(low for low in (0.9, 0.75, 0.5, 0.25, 0.0) if low <= least)


def _plot(report: Report, bins: Sequence[BinEntry], x: Axis, y: Axis) -> Plot:
    marks = []
    for bin in bins:
        low, high = bin.interval
        title = f"{score_range(bin)}: {bin.hits:,} of {bin.count:,} ({figure(bin.observed)})"
        breach = bin.evidence == "breach"
        marks.append(
            Mark(x(bin.mean_score), y(bin.observed), y(high), y(low), bin.sparse, breach, title)
        )
    spans = report.region.spans if report.region else ()
    regions = [(x(low) - 1, round(x(high) - x(low) + 2, 1)) for low, high in spans]
    return Plot(x, y, marks, regions)


def _counts(bins: Sequence[BinEntry], plot: Plot) -> list[Label]:
    """Where bins crowd, the larger ones get their label first."""
    frame = Box(plot.x.start + 1, _LABEL_ROW - 6, WIDTH, plot.y.start)
    taken = [Box(mark.x - 3, mark.top - 2, mark.x + 3, mark.bottom + 2) for mark in plot.marks]
    taken += [Box.around(mark.x, mark.y, 5) for mark in plot.marks]
    labels = []
    for bin, mark in sorted(zip(bins, plot.marks, strict=True), key=lambda pair: -pair[0].count):
        text = f"{bin.count:,}"
        x = min(mark.x, WIDTH - text_width(text) / 2 - 1)
        below, above = max(mark.bottom, mark.y + 3) + 10, min(mark.top, mark.y - 3) - 10
        candidates = [Label(text, x, y) for y in (below, above, below + 13)]
        if bin is bins[-1]:
            # Nothing is to the right of the last bin, so there its count is no neighbour's.
            candidates.insert(0, Label(text, mark.x + text_width(text) / 2 + 8, mark.y))
        candidates += [*_beside(text, mark.x, mark.y), Label(text, x, _LABEL_ROW)]
        labels.append(place(candidates, frame, taken))
    return [label for label in labels if label]


def _beside(text: str, x: float, y: float) -> Iterator[Label]:
    reach = text_width(text) / 2 + 8
    for across, down in ((-1, -12), (1, 12), (1, -12), (-1, 12), (-1, 0), (1, 0), (0, -18)):
        yield Label(text, x + across * reach, y + down)


def _histograms(hundredths: Sequence[tuple[int, int]], x: Axis) -> list[Histogram]:
    # Scores are mostly whole hundredths, so bars are too, or they would look like a comb.
    first = round(x.low * 100)
    step = 2 if first == 0 else 1
    bars = (100 - first) // step
    index = np.clip((np.arange(len(hundredths)) - first) // step, 0, bars - 1)
    cases, wrong = (np.bincount(index, weights, bars) for weights in zip(*hundredths, strict=True))
    width = x.length / bars

    def histogram(kind: str, counts: Sequence[float], foot: int) -> Histogram:
        y = Axis(0, max(int(max(counts)), 1), foot, foot - 44)
        path = "".join(
            f"M{x.start + bar * width + 0.5:.1f},{foot}"
            f"V{min(y(count), foot - 2):g}h{width - 1:.1f}V{foot}z"
            for bar, count in enumerate(counts)
            if count
        )
        return Histogram(kind, y, path)

    return [histogram("cases", cases.tolist(), 406), histogram("wrong", wrong.tolist(), 462)]


def tradeoff(report: Report) -> Tradeoff | None:
    # The error of a handful of cases swings widely, and would flatten the rest of the curve.
    least = report.binning.min_cases
    cutoffs = [cutoff for cutoff in report.diagnosis.thresholds if cutoff.automated >= least]
    if not cutoffs:
        return None
    coverage, error = (report.metrics.get(name) for name in ("coverage", "automation_error"))
    check = next((check for check in report.checks if check.name == "automation_error"), None)
    limit = check.limit if check else None
    highest = max(error or 0, limit or 0, *(1 - cutoff.accuracy for cutoff in cutoffs))
    ceiling = next((top for top in _ERROR_CEILINGS if top >= highest * 1.1), 1.0)
    x, y = Axis(0, 1, LEFT, RIGHT), Axis(0, ceiling, 346, 16)
    titles = (
        f"from {cutoff.threshold:.2f} up: {cutoff.wrong:,} wrong of {cutoff.automated:,}"
        for cutoff in cutoffs
    )
    points = [(x(cutoff.coverage), y(1 - cutoff.accuracy), next(titles)) for cutoff in cutoffs]
    frame, taken = Box(x.start, 0, WIDTH, y.start), list(along(point[:2] for point in points))
    wanted, chosen = [], None
    if coverage is not None and error is not None:
        chosen, threshold = (x(coverage), y(error)), report.region and report.region.threshold
        text = "this contract" if threshold is None else f"threshold {threshold:g}"
        overhead = Label(text, min(max(chosen[0], x.start + 60), x.end - 45), y.end - 8)
        wanted.append(("chosen", [*_beside(text, *chosen), overhead]))
    if check and limit is not None:
        wanted.append(("limit", list(_beside(wording.limit_text(check), x.start, y(limit)))))
    for end in sorted({0, len(cutoffs) - 1}):
        if points[end][:2] != chosen:
            text = f"{cutoffs[end].threshold:.2f}"
            wanted.append(("end", list(_beside(text, *points[end][:2]))))
    placed = [(kind, place(candidates, frame, taken)) for kind, candidates in wanted]
    labels = [(kind, label) for kind, label in placed if label]
    return Tradeoff(x, y, points, chosen, None if limit is None else y(limit), labels)
