"""The summary of all contracts, as lines for a terminal."""

from collections.abc import Callable, Sequence

from jev_calibration.errors import listing
from jev_calibration.reports.model import Report
from jev_calibration.reports.overview import NOT_CHECKED, REMOVED, Overview
from jev_calibration.reports.terminal import Line, summary_lines
from jev_calibration.text import log_safe, wrapped

_UNWRAPPED = 10**9


def overview_lines(
    overview: Overview, not_run: Callable[[Report], Sequence[str]], verbosity: int, width: int
) -> list[Line]:
    """The most urgent come last, which is where a terminal leaves its reader."""

    def note(text: str, markup: str = "yellow") -> list[Line]:
        return [(line, markup) for line in wrapped(text, width, "", "  ")]

    brief = overview.is_long and verbosity <= 0
    lines: list[Line] = []
    for report in sorted(overview.reports, key=lambda report: (not report.passed, _file(report))):
        missed = () if report.error else not_run(report)
        partly = _partly_checked(report, missed) if missed else ""
        if report.passed and brief:
            lines.append(_one_line(report, partly))
            continue
        summary = summary_lines(report, -1 if brief else verbosity, width)
        if partly:
            lines += note(partly)
        lines += summary[1:] if partly and report.passed else summary
    for title, files in ((NOT_CHECKED, overview.unchecked), (REMOVED, overview.removed)):
        if files:
            lines += note(f"{title}: {listing(files)}")
    for problem in overview.problems:
        lines += note(problem, "red")
    if overview.is_long or overview.problems:
        verdict = f"Jev calibration: {overview.verdict}." + " Add -v to see each in full." * brief
        lines += note(verdict, "green" if overview.passed else "red")
    return lines


def _file(report: Report) -> str:
    return report.contract.file


def _partly_checked(report: Report, missed: Sequence[str]) -> str:
    count = f"{len(missed)} of {len(report.checks)} checks were deselected or not run"
    return f"{report.contract.name}: only partly checked. {count}: {listing(missed, 8)}"


def _one_line(report: Report, partly: str) -> Line:
    """It is never wrapped or cut, so that nothing that weakens the pass is lost."""
    verdict, *caveats = (text for text, _ in summary_lines(report, -1, _UNWRAPPED))
    parts = [partly or verdict, *(" ".join(text.split()) for text in caveats if text)]
    return log_safe(" | ".join(parts)), "yellow" if caveats or partly else "green"
