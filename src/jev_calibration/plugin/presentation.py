"""Builds reports and failures with as much detail as this pytest run will show."""

import shutil
from typing import TYPE_CHECKING

import pytest

from jev_calibration.plugin.failure import CheckFailure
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
    return build_report(result, None if files or config.get_verbosity() > 0 else 5)


def failure_of(
    config: pytest.Config, result: "Result", report: "Report", check: "Check"
) -> CheckFailure:
    from jev_calibration.reports.build import check_entry
    from jev_calibration.reports.terminal import CASES_SHOWN, failure_lines

    verbosity, contract = config.get_verbosity(), result.contract
    # Sorting ids that nobody will read is wasted on a large run.
    wanted = _IDS_IN_JUNIT if getattr(config.option, "xmlpath", None) else 0
    entry = check_entry(contract, check, wanted, None if verbosity > 0 else CASES_SHOWN)
    lines, ids = failure_lines(report, entry, verbosity, terminal_width()), entry.case_ids
    more = f" (the first {len(ids):,})" if len(ids) < entry.case_count else ""
    appendix = log_safe(f"case ids{more}: {', '.join(ids)}") if ids else ""
    return CheckFailure(lines, check.file or contract.file, check.line, appendix)


def terminal_width() -> int:
    return max(shutil.get_terminal_size().columns, 60)
