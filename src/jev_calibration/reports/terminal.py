"""Failures and summaries as lines for a terminal."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from jev_calibration.errors import listing
from jev_calibration.reports import plain_words, tabulation, wording
from jev_calibration.reports.budget import clipped
from jev_calibration.reports.model import CASES_SHOWN, CheckEntry, ListedCase, Report, States
from jev_calibration.reports.tabulation import Table
from jev_calibration.text import counted, log_safe, printable, wrapped

__all__ = ["CASES_SHOWN", "Line", "failure_lines", "summary_lines", "table_lines"]

Line = tuple[str, str]
"""Text, and the name of its markup in pytest: red, green, yellow, bold or none."""

_BLANK = ("", "")
_VALUES_SHOWN = 12
_LONGEST_CELL = 200
_LONGEST_STATE = 300
_WIDEST_COLUMN = 44
_MARKUP = {"FAIL": "red", "alarm": "red", "known": "yellow", "skip": "yellow"}
_DIFF_MARKUP = {"-": "red", "+": "green"}
_WARNINGS = ("loosened", "gold changed", "accepted", "skipped")


def failure_lines(
    report: Report, check: CheckEntry, verbosity: int = 0, width: int = 80
) -> list[Line]:
    """A check that comes with no cases in full leaves them to the summary, to be listed once."""
    # The first line is left whole, since pytest and CI tools quote it as the message.
    lines = [(log_safe(f"{check.name}: {check.message}."), "red")]
    notes = [plain_words.term_of(check), wording.noise_note(report, check)] * (verbosity >= 0)
    notes.append(wording.lost_coverage_note(check))
    if check.to_open and not check.cases:
        notes.append(f"It names {counted(check.to_open, 'case')}: see the summary.")
    lines += _wrapped(" ".join(filter(None, notes)), width)
    if verbosity >= 0 and report.diagnosis.causes and check.name == report.failed[0].name:
        cause = report.diagnosis.causes[0]
        lines += _wrapped(f"Likeliest cause: {cause.finding}", width, markup="bold")
    if check.details:
        lines += [_BLANK, *_diff(check.details)]
    if verbosity >= 0:
        lines += _values(check, None if verbosity > 0 else _VALUES_SHOWN)
        lines += table_lines(tabulation.bins_table(report, check.bins))[1:]
    return lines + _own_cases(check, width)


def _values(check: CheckEntry, most: int | None) -> list[Line]:
    if check.kind == "monitor":
        shown, noun = tabulation.telling_windows(check, most), "other window"
    else:
        shown, noun = sorted(check.values, key=lambda value: value.passed)[:most], "more value"
    lines = table_lines(tabulation.values_table(check, shown))
    if rest := len(check.values) - len(shown):
        lines.append((f"  ... and {counted(rest, noun)}: add -v", ""))
    return lines


def _own_cases(check: CheckEntry, width: int) -> list[Line]:
    if not (check.cases and check.to_open):
        return []
    lines = [_BLANK, (f"{counted(check.case_count, 'case')} to open:", "bold")]
    lines += _cases(tabulation.cases_table(check.cases), [], width)
    if rest := check.case_count - len(check.cases):
        lines.append((f"  ... and {counted(rest, 'more case')}", ""))
    return lines


def summary_lines(report: Report, verbosity: int = 0, width: int = 80) -> list[Line]:
    """The first line is the contract's verdict. A failure's cause is last, where pytest ends."""
    name, failed = report.contract.name, [check.name for check in report.failed]
    if report.error is not None:
        lines = _wrapped(report.error, width, "  ")
        return [(log_safe(f"{name}: FAILED, not judged"), "red"), *lines]
    verdict = wording.verdict(report)
    verdict = f"FAILED, {verdict}: {listing(failed)}" if failed else verdict
    lines = _wrapped(f"{name}: {verdict}", width, "", "  ", "red" if failed else "green")
    named = [listed for listed in report.listing.cases if listed.named_by]
    shown = named if verbosity > 0 else named[:CASES_SHOWN]
    changes = _changes(report, None if verbosity > 0 else 5, shown)
    if verbosity < 0:
        notes = wording.premises(report) | wording.caveats(report)
        notes |= {key: note for key, note in changes.items() if key in _WARNINGS}
        if report.regression_unchecked or report.pinned:
            notes |= wording.baseline_notes(report)
        lines += _facts(notes, width)
    else:
        lines += _findings(report, changes, verbosity, width)
    if failed:
        lines += _listing(report, shown, verbosity, width) + _diagnosis(report, width)
    return [*lines, _BLANK] if failed or verbosity >= 0 else lines


def _findings(report: Report, changes: Mapping[str, str], verbosity: int, width: int) -> list[Line]:
    figures = {"figures": wording.figures_text(report), "meaning": plain_words.glossary(report)}
    lines = _facts(wording.what_was_measured(report) | figures, width)
    whole = report.passed or verbosity > 0
    held = [] if whole else [check for check in report.checks if wording.status(check) == "pass"]
    tabled = [check for check in report.checks if whole or wording.status(check) != "pass"]
    lines += table_lines(tabulation.checks_table(tabled))
    if whole or not any(check.bins == report.bins for check in report.failed):
        lines += table_lines(tabulation.bins_table(report, report.bins))
    notes = {"passed": ", ".join(check.name for check in held)} | wording.caveats(report)
    notes |= {check.name: wording.small_values_note(check) for check in report.checks}
    notes |= wording.diagnosis_notes(report) | wording.baseline_notes(report) | dict(changes)
    if facts := _facts(notes, width):
        lines += [_BLANK, *facts]
    return lines + (_everything_else(report, width) if verbosity > 0 else [])


def _changes(report: Report, most: int | None, listed: Sequence[ListedCase]) -> dict[str, str]:
    notes = {}
    for change in wording.changed_cases(report, most, {entry.case.id for entry in listed}):
        ids = ", ".join([*change.first_ids, *["..."] * (change.count > len(change.first_ids))])
        notes[change.title] = f"{change.count:,}" + f": {ids}" * bool(change.first_ids)
    loosened = report.baseline.loosened if report.baseline else ()
    shown = loosened[: most and _VALUES_SHOWN]
    rest = f"; and {len(loosened) - len(shown):,} more: add -v" * (len(shown) < len(loosened))
    return notes | {"loosened": "; ".join(shown) + rest}


def _listing(report: Report, shown: Sequence[ListedCase], verbosity: int, width: int) -> list[Line]:
    if not shown:
        return []
    states, total = report.states or States(), report.listing.named
    lines = [_BLANK, (f"  {counted(total, 'case')} to open:", "bold")]
    for cases in tabulation.by_columns(shown):
        texts = [states.by_id.get(listed.case.id, "") for listed in cases]
        texts = texts if verbosity > 0 else [clipped(text, _LONGEST_STATE) for text in texts]
        lines += _cases(tabulation.listed_table(cases), texts, width)
    if total > len(shown):
        how = "add -v, or run" if verbosity <= 0 else "run"
        rest = f"... and {counted(total - len(shown), 'more case')}: {how} `jev-calibration cases`"
        lines += _wrapped(rest, width, "  ")
    return lines + _wrapped(states.lack, width, "  ", markup="yellow")


def _diagnosis(report: Report, width: int) -> list[Line]:
    headlines = dict.fromkeys(map(plain_words.headline, report.failed))
    lines = [_BLANK, *_fact("what failed", f"{'. '.join(list(headlines)[:3])}.", width, "red")]
    for kind, names in plain_words.by_certainty(report).items():
        lines += _fact(kind, listing(names, 10), width)
    for place, cause in enumerate(report.diagnosis.causes):
        lines += _fact("also" if place else "likely cause", cause.finding, width, "bold")
        lines += _fact("try next", cause.remedy, width)
        if cause.command:
            # Left whole, so that it can be copied.
            lines.append((log_safe(f"{'':15}{cause.command}"), "bold"))
    return lines


def _everything_else(report: Report, width: int) -> list[Line]:
    sliced = (check for check in report.checks if check.values)
    tables = {check.name: tabulation.values_table(check, check.values) for check in sliced}
    if bins := tabulation.narrower_bins(report):
        tables["answers eligible for automation"] = tabulation.bins_table(report, bins)
    if report.diagnosis.thresholds:
        tables["at other thresholds"] = tabulation.cutoffs_table(report)
    lines = [_BLANK]
    for check in report.checks:
        lines += _wrapped(
            f"{check.name}: {check.message}. {wording.noise_note(report, check)}",
            width,
            "  ",
            "    ",
        )
    for title, table in tables.items():
        lines += [_BLANK, (log_safe(f"  {title}"), "bold"), *table_lines(table)[1:]]
    return lines


def _diff(lines: Sequence[str]) -> list[Line]:
    return [(log_safe(f"  {line}"), _DIFF_MARKUP.get(line[:1], "")) for line in lines]


def _wrapped(
    text: str, width: int, indent: str = "", hanging: str | None = None, markup: str = ""
) -> list[Line]:
    return [(line, markup) for line in wrapped(text, width, indent, hanging)]


def _fact(name: str, fact: str, width: int, markup: str = "") -> list[Line]:
    return _wrapped(fact, width, f"  {name:<12} ", " " * 15, markup)


def _facts(facts: Mapping[str, str], width: int) -> list[Line]:
    return [
        line
        for name, fact in facts.items()
        for line in _fact(name, fact, width, "yellow" if name in _WARNINGS else "")
    ]


def _cases(table: Table, states: Sequence[str], width: int) -> list[Line]:
    """A case's answers and its state are too long for a column, so they go under its row."""
    below = {"state": states}
    if "answers" in table.header:
        below, table = {"answers": table.column("answers")} | below, table.without("answers")
    lines = _placed(table.filled(), width)
    head, rows = lines[: -len(table.rows)], lines[-len(table.rows) :]
    for place, row in enumerate(rows):
        head.append(row)
        for name, texts in below.items():
            head += _wrapped(texts[place] if texts else "", width, f"    {name}: ", "      ")
    return head


def _placed(table: Table, width: int) -> list[Line]:
    """Where full places would not fit, name the one file once and give each case its line."""
    lines = table_lines(table)[1:]
    files = {place.rpartition(":")[0] for place in table.column("where")}
    if len(files) > 1 or all(_width(text) <= width for text, _ in lines):
        return lines
    column = list(table.header).index("where")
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
    markups = ["bold", *("" if table.header[0] else _MARKUP.get(row[0], "") for row in rows[1:])]
    return [_BLANK, *zip(texts, markups, strict=True)]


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
