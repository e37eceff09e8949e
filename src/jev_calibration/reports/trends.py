"""The geometry of a monitor's chart: its figure in each window of time."""

from collections.abc import Sequence
from itertools import groupby
from math import ceil, floor, isfinite, log10

from msgspec import Struct

from jev_calibration.errors import listing
from jev_calibration.figures import figure
from jev_calibration.reports import tabulation, wording
from jev_calibration.reports.budget import clipped
from jev_calibration.reports.diagrams import LEFT, RIGHT, WIDTH, Mark
from jev_calibration.reports.geometry import Axis, Box, Label, place, polyline, text_width
from jev_calibration.reports.model import CheckEntry, Report
from jev_calibration.text import counted, printable

_MOST_WINDOWS = 120
_TOP, _BOTTOM = 46, 226


class Trend(Struct, frozen=True, kw_only=True):
    y: Axis
    levels: Sequence[tuple[float, str]]
    marks: Sequence[Mark]
    limit: float
    began: float | None
    """Where the window starts in which the trouble began."""
    new_models: Sequence[float]
    labels: Sequence[tuple[str, Label]]

    curves: Sequence[str]
    """A window with no figure leaves a gap between two."""


def trend(report: Report, check: CheckEntry) -> Trend:
    values = tabulation.telling_windows(check, _MOST_WINDOWS)
    x, names = Axis(0, len(values), LEFT, RIGHT), [value.name for value in values]
    shown = [(at, own, own.value) for at, own in enumerate(values) if own.value is not None]
    limit = check.limit or 0.0
    y, levels = _scale([limit, *(height for _, _, height in shown)], check)
    marks = []
    for at, value, height in shown:
        low, high = value.interval or (height, height)
        title = f"{value.name}: {figure(height, check.unit)} in {counted(value.cases, 'case')}"
        marks.append(Mark(x(at + 0.5), y(height), y(high), y(low), False, not value.passed, title))
    missed = (at - before for before, (at, _, _) in enumerate(shown))
    stretches = groupby(zip(missed, marks, strict=True), key=lambda pair: pair[0])
    began = x(names.index(check.began)) if check.began in names else None
    arrivals = {
        x(names.index(window.name)): clipped(listing(window.new_models), 40)
        for window in report.timeline
        if window.new_models and window.name in names
    }
    rule, rows = wording.limit_text(check), (y(limit) - 9, y(limit) + 9)
    # The right margin is clear of marks, and has room for the figure alone.
    beside = Label(rule.split()[1], (RIGHT + WIDTH) / 2, y(limit))
    wanted = [("limit", [*_near(rule, LEFT + 3, *rows)[::2], *_near(rule, RIGHT, *rows), beside])]
    if began is not None:
        wanted.append(("limit", _near(f"began in {check.began}", began, _TOP - 9)))
    wanted += [("model", _near(name, at, _TOP - 24, _TOP - 38)) for at, name in arrivals.items()]
    for at in (0, len(names) - 1, len(names) // 2):
        wanted.append(("end", [Label(printable(names[at]), x(at + 0.5), _BOTTOM + 14)]))
    frame = Box(0, 0, WIDTH, _BOTTOM + 24)
    taken = [Box(mark.x - 3, mark.top, mark.x + 3, mark.bottom) for mark in marks]
    placed = ((kind, place(candidates, frame, taken)) for kind, candidates in wanted)
    return Trend(
        y=y,
        levels=levels,
        marks=marks,
        curves=[polyline((mark.x, mark.y) for _, mark in stretch) for _, stretch in stretches],
        limit=y(limit),
        began=began,
        new_models=list(arrivals),
        labels=[(kind, label) for kind, label in placed if label],
    )


def _scale(heights: Sequence[float], check: CheckEntry) -> tuple[Axis, list[tuple[float, str]]]:
    """Round steps that take in every figure and the limit. Intervals may run off the ends."""
    finite = list(filter(isfinite, heights))
    margin = max((max(finite) - min(finite)) * 0.2, 0.01)
    low, high = min(finite) - margin, max(finite) + margin
    low = low if min(finite) < 0 else 0 if check.bound == "max" else max(low, 0)
    high = min(high, 1) if check.unit == "percent" else high
    power = 10 ** floor(log10((high - low) / 5))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 5 >= high - low)
    steps = range(floor(low / step), ceil(high / step) + 1)
    axis = Axis(steps[0] * step, steps[-1] * step, _BOTTOM, _TOP)
    scale, suffix = {"percent": (100, "%"), "points": (100, " pt")}.get(check.unit, (1, ""))
    return axis, [(axis(at * step), f"{at * step * scale:g}{suffix}") for at in steps]


def _near(text: str, x: float, *rows: float) -> list[Label]:
    """To the right of a place if there is room, and otherwise to its left."""
    reach = text_width(text) / 2 + 3
    return [Label(text, x + side * reach, y) for y in rows for side in (1, -1)]
