"""Builds reports and failures with as much detail as this pytest run will show."""

import shutil
from typing import TYPE_CHECKING

import pytest

from jev_calibration.plugin.failure import CheckFailure
from jev_calibration.plugin.hookspecs import added_readers
from jev_calibration.reports.github import step_summary
from jev_calibration.text import log_safe

if TYPE_CHECKING:
    from jev_calibration.checks.check import Check
    from jev_calibration.reports.model import Report
    from jev_calibration.result import Result

_IDS_IN_JUNIT = 10_000


def report_of(config: pytest.Config, result: "Result") -> "Report":
    """In full only if files or a verbose terminal will show it."""
    from jev_calibration.reports.build import build_report

    files = config.option.jev_calibration_report is not None or step_summary()
    report = build_report(result, None if files or config.get_verbosity() > 0 else 5)
    if config.option.jev_calibration_show_state and report.listing.cases:
        from jev_calibration.reports.states import with_states

        return with_states(report, result.contract, added_readers(config))
    return report


def failure_of(
    config: pytest.Config, result: "Result", report: "Report", check: "Check"
) -> CheckFailure:
    """The terminal lists a contract's cases once, in its summary. JUnit has each check's own."""
    from msgspec.structs import replace

    from jev_calibration.reports.build import check_entry
    from jev_calibration.reports.terminal import CASES_SHOWN, failure_lines

    verbosity, contract, width = config.get_verbosity(), result.contract, terminal_width()
    # Sorting ids that nobody will read is wasted on a large run.
    wanted = _IDS_IN_JUNIT if getattr(config.option, "xmlpath", None) else 0
    entry = check_entry(contract, check, wanted, CASES_SHOWN)
    whole = [text for text, _ in failure_lines(report, entry, verbosity, width)]
    if ids := entry.case_ids:
        more = f" (the first {len(ids):,})" if len(ids) < entry.case_count else ""
        whole += ["", log_safe(f"case ids{more}: {', '.join(ids)}")]
    lines = failure_lines(report, replace(entry, cases=()), verbosity, width)
    return CheckFailure(lines, check.file or contract.file, check.line, "\n".join(whole))


def terminal_width() -> int:
    return max(shutil.get_terminal_size().columns, 60)
