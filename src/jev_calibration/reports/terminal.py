"""Failures and summaries as lines for a terminal."""

import unicodedata
from collections.abc import Iterable, Mapping

from jev_calibration.checks.check import Check
from jev_calibration.errors import listing
from jev_calibration.reports import wording
from jev_calibration.reports.wording import Table
from jev_calibration.result import Result, Unjudged
from jev_calibration.text import counted, inert, printable, wrapped

Line = tuple[str, str]
"""Text, and the name of its markup in pytest: red, green, yellow, bold or none."""

_CASES_SHOWN = 20
_LONGEST_CELL = 200
_WIDEST_COLUMN = 44
_MARKUP = {"FAIL": "red", "-": "red", "+": "green"}


def failure_lines(result: Result, check: Check, verbosity: int = 0, width: int = 80) -> list[Line]:
    # The first line is left whole, since pytest and CI tools quote it as the message.
    lines = [(inert(f"{check.name}: {check.message}."), "red")]
    if verbosity >= 0:
        lines += _wrapped(wording.noise_note(result, check), width)
    if check.details:
        lines += [
            ("", ""),
            *((inert(f"  {line}"), _MARKUP.get(line[:1], "")) for line in check.details),
        ]
    most = None if verbosity > 0 else _CASES_SHOWN
    if check.values and verbosity >= 0:
        failing_first = sorted(check.values, key=lambda each: each.passed)
        lines += _table(wording.values_table(check, failing_first[:most]))
        lines += _rest(len(check.values), most, "value")
    if check.bins and verbosity >= 0:
        lines += _table(wording.bins_table(result, check.bins))
    if check.offenders:
        lines += [("", ""), (f"{counted(len(check.offenders), 'case')} to open:", "bold")]
        lines += _cases(wording.cases_table(check.offenders.cases(most)), width)
        lines += _rest(len(check.offenders), most, "case")
    return lines


def failure_text(result: Result, check: Check) -> str:
    return "\n".join(text for text, _ in failure_lines(result, check))


def summary_lines(result: Result | Unjudged, verbosity: int = 0, width: int = 80) -> list[Line]:
    """The first line is the contract's verdict."""
    if isinstance(result, Unjudged):
        return [
            (inert(f"{result.name}: FAILED, not judged"), "red"),
            *_wrapped(result.error, width, "  "),
        ]
    name, failed = result.contract.name, [check.name for check in result.checks if not check.passed]
    verdict = (
        f"FAILED, {wording.verdict(result)}: {listing(failed)}"
        if failed
        else wording.verdict(result)
    )
    lines = _wrapped(f"{name}: {verdict}", width, "", "  ", "red" if failed else "green")
    baseline = wording.baseline_notes(result, 5 if verbosity <= 0 else 10**9)
    if verbosity < 0:
        brief = {key: baseline[key] for key in ("gold changed", "loosened") if key in baseline}
        return lines + _facts(brief | ({} if result.comparison else baseline), width)
    lines += _facts(
        wording.what_was_measured(result) | {"figures": wording.figures_text(result)}, width
    )
    lines += _table(wording.checks_table(result.checks))
    lines += _table(wording.bins_table(result, result.bins))
    notes = {check.name: wording.small_values_note(check) for check in result.checks}
    if facts := _facts(notes | wording.diagnosis_notes(result) | baseline, width):
        lines += [("", ""), *facts]
    if verbosity > 0:
        lines += _everything_else(result, width)
    return [*lines, ("", "")]


def _everything_else(result: Result, width: int) -> list[Line]:
    tables = {
        check.name: wording.values_table(check, check.values)
        for check in result.checks
        if check.values
    }
    if result.diagnosis.eligible is not result.sample:
        tables["answers eligible for automation"] = wording.bins_table(
            result, result.diagnosis.eligible_bins
        )
    tables["at other thresholds"] = wording.cutoffs_table(result)
    lines: list[Line] = [("", "")]
    for check in result.checks:
        lines += _wrapped(
            f"{check.name}: {check.message}. {wording.noise_note(result, check)}",
            width,
            "  ",
            "    ",
        )
    for title, table in tables.items():
        lines += [("", ""), (f"  {title}", "bold"), *_table(table)[1:]]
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
    return [
        line
        for name, fact in facts.items()
        for line in _wrapped(
            fact, width, f"  {name:<12} ", " " * 15, "yellow" if name == "loosened" else ""
        )
    ]


def _cases(table: Table, width: int) -> list[Line]:
    """Where full places would not fit, name the one file once and give each case its line."""
    lines = _table(table)[1:]
    column = list(table.header).index("where")
    files = {row[column].rpartition(":")[0] for row in table.rows}
    if len(files) > 1 or all(_width(text) <= width for text, _ in lines):
        return lines
    header = ["line" if name == "where" else name for name in table.header]
    rows = [
        [*row[:column], row[column].rpartition(":")[2], *row[column + 1 :]] for row in table.rows
    ]
    return [(inert(f"  in {files.pop()}"), ""), *_table(Table(header, rows, table.align))[1:]]


def _table(table: Table) -> list[Line]:
    """A blank line, then the table. Ids and labels are never cut short to fit."""
    if not table.rows:
        return []
    rows = [
        [printable(cell[:_LONGEST_CELL]) for cell in row] for row in (table.header, *table.rows)
    ]
    widths = [min(max(map(_width, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    lines = [
        (
            inert("  " + "  ".join(_padded(row, widths, table.align)).rstrip()),
            _MARKUP.get(row[0], ""),
        )
        for row in rows
    ]
    return [("", ""), (lines[0][0], "bold"), *lines[1:]]


def _padded(row: list[str], widths: list[int], align: str) -> Iterable[str]:
    for cell, width, side in zip(row, widths, align, strict=True):
        padding = " " * (width - _width(cell))
        yield cell + padding if side == "<" else padding + cell


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(each) in "WF" else not unicodedata.combining(each)
        for each in text
    )
