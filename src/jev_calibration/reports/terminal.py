"""Failures and summaries as lines for a terminal."""

import unicodedata
from collections.abc import Iterable, Mapping

from jev_calibration.errors import listing
from jev_calibration.reports import wording
from jev_calibration.reports.model import CheckEntry, Report
from jev_calibration.reports.wording import Table
from jev_calibration.text import counted, log_safe, printable, wrapped

Line = tuple[str, str]
"""Text, and the name of its markup in pytest: red, green, yellow, bold or none."""

CASES_SHOWN = 20
_LONGEST_CELL = 200
_WIDEST_COLUMN = 44
_MARKUP = {"FAIL": "red", "-": "red", "+": "green"}


def failure_lines(
    report: Report, check: CheckEntry, verbosity: int = 0, width: int = 80
) -> list[Line]:
    # The first line is left whole, since pytest and CI tools quote it as the message.
    lines = [(log_safe(f"{check.name}: {check.message}."), "red")]
    if verbosity >= 0:
        lines += _wrapped(wording.noise_note(report, check), width)
    if check.details:
        diff = [(log_safe(f"  {line}"), _MARKUP.get(line[:1], "")) for line in check.details]
        lines += [("", ""), *diff]
    most = None if verbosity > 0 else CASES_SHOWN
    if check.values and verbosity >= 0:
        failing_first = sorted(check.values, key=lambda value: value.passed)
        lines += table_lines(wording.values_table(check, failing_first[:most]))
        lines += _rest(len(check.values), most, "value")
    if check.bins and verbosity >= 0:
        lines += table_lines(wording.bins_table(report, check.bins))
    if check.case_count:
        lines += [("", ""), (f"{counted(check.case_count, 'case')} to open:", "bold")]
        lines += _cases(wording.cases_table(check.cases[:most]), width)
        lines += _rest(check.case_count, most, "case")
    return lines


def summary_lines(report: Report, verbosity: int = 0, width: int = 80) -> list[Line]:
    """The first line is the contract's verdict."""
    name, failed = report.contract.name, [check.name for check in report.failed]
    if report.error is not None:
        lines = _wrapped(report.error, width, "  ")
        return [(log_safe(f"{name}: FAILED, not judged"), "red"), *lines]
    verdict = wording.verdict(report)
    verdict = f"FAILED, {verdict}: {listing(failed)}" if failed else verdict
    lines = _wrapped(f"{name}: {verdict}", width, "", "  ", "red" if failed else "green")
    baseline = wording.baseline_notes(report, 5 if verbosity <= 0 else 10**9)
    if verbosity < 0:
        brief = {key: baseline[key] for key in ("gold changed", "loosened") if key in baseline}
        return lines + _facts(
            brief | ({} if report.baseline and report.baseline.paired else baseline), width
        )
    lines += _facts(
        wording.what_was_measured(report) | {"figures": wording.figures_text(report)}, width
    )
    lines += table_lines(wording.checks_table(report.checks))
    lines += table_lines(wording.bins_table(report, report.bins))
    notes = {check.name: wording.small_values_note(check) for check in report.checks}
    if facts := _facts(notes | wording.diagnosis_notes(report) | baseline, width):
        lines += [("", ""), *facts]
    if verbosity > 0:
        lines += _everything_else(report, width)
    return [*lines, ("", "")]


def _everything_else(report: Report, width: int) -> list[Line]:
    sliced = (check for check in report.checks if check.values)
    tables = {check.name: wording.values_table(check, check.values) for check in sliced}
    if bins := wording.narrower_bins(report):
        tables["answers eligible for automation"] = wording.bins_table(report, bins)
    tables["at other thresholds"] = wording.cutoffs_table(report)
    lines: list[Line] = [("", "")]
    for check in report.checks:
        lines += _wrapped(
            f"{check.name}: {check.message}. {wording.noise_note(report, check)}",
            width,
            "  ",
            "    ",
        )
    for title, table in tables.items():
        lines += [("", ""), (f"  {title}", "bold"), *table_lines(table)[1:]]
    return lines


def _rest(total: int, most: int | None, noun: str) -> list[Line]:
    if most is None or total <= most:
        return []
    more = counted(total - most, f"more {noun}")
    return [(f"  ... and {more}: add -v, or --jev-calibration-report=DIR for JSON", "")]


def _wrapped(
    text: str, width: int, indent: str = "", hanging: str | None = None, markup: str = ""
) -> list[Line]:
    return [(line, markup) for line in wrapped(text, width, indent, hanging)]


def _facts(facts: Mapping[str, str], width: int) -> list[Line]:
    lines = []
    for name, fact in facts.items():
        markup = "yellow" if name == "loosened" else ""
        lines += _wrapped(fact, width, f"  {name:<12} ", " " * 15, markup)
    return lines


def _cases(table: Table, width: int) -> list[Line]:
    """Where full places would not fit, name the one file once and give each case its line."""
    lines = table_lines(table)[1:]
    column = list(table.header).index("where")
    files = {row[column].rpartition(":")[0] for row in table.rows}
    if len(files) > 1 or all(_width(text) <= width for text, _ in lines):
        return lines
    header = ["line" if name == "where" else name for name in table.header]
    rows = [
        [*row[:column], row[column].rpartition(":")[2], *row[column + 1 :]] for row in table.rows
    ]
    return [
        (log_safe(f"  in {files.pop()}"), ""),
        *table_lines(Table(header, rows, table.align))[1:],
    ]


def table_lines(table: Table) -> list[Line]:
    """A blank line, then the table. Ids and labels are never cut short to fit."""
    if not table.rows:
        return []
    rows = [
        [printable(cell[:_LONGEST_CELL]) for cell in row] for row in (table.header, *table.rows)
    ]
    widths = [min(max(map(_width, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    texts = [log_safe("  " + "  ".join(_padded(row, widths, table.align)).rstrip()) for row in rows]
    markups = ["bold", *(_MARKUP.get(row[0], "") for row in rows[1:])]
    return [("", ""), *zip(texts, markups, strict=True)]


def _padded(row: list[str], widths: list[int], align: str) -> Iterable[str]:
    for cell, width, side in zip(row, widths, align, strict=True):
        padding = " " * (width - _width(cell))
        yield cell + padding if side == "<" else padding + cell


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char)
        for char in text
    )
