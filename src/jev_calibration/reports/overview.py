"""All the contracts of one pytest run, and the one verdict on them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jev_calibration.errors import listing
from jev_calibration.text import counted

if TYPE_CHECKING:
    from jev_calibration.reports.model import CheckEntry, Report

FEW_CONTRACTS = 3
"""Up to this many are each shown in full, even if they pass."""
MARK = "<!-- jev-calibration overview -->"
"""Tells an overview from a file of the user's, and its pull-request comment from others."""
REMOVED = "Removed or moved since the baseline"
NOT_CHECKED = "Not checked, since every check was deselected or not run"


class Overview:
    def __init__(
        self,
        reports: "Sequence[Report]",
        unchecked: Sequence[str] = (),
        removed: Sequence[str] = (),
        problems: Sequence[str] = (),
    ) -> None:
        """`problems` fail the gate though they are no contract's failure."""
        self.reports = sorted(reports, key=_urgency)
        self.failed = [report for report in self.reports if not report.passed]
        self.unchecked = unchecked
        self.removed = removed
        self.problems = problems
        self.passed = not (self.failed or problems)
        self.is_long = len(reports) + len(unchecked) > FEW_CONTRACTS

    @property
    def verdict(self) -> str:
        total = len(self.reports) + len(self.unchecked)
        partly = sum(report.passed and bool(report.deselected) for report in self.reports)
        others = {"only partly checked": partly, "not checked": len(self.unchecked)}
        rest = "".join(f", {count:,} {fate}" for fate, count in others.items() if count)
        if self.failed:
            return f"FAILED, {len(self.failed):,} of {counted(total, 'contract')} failed{rest}"
        if self.problems:
            return "FAILED, the gate could not finish"
        if whole := len(self.reports) - partly:
            return f"{counted(whole, 'contract')} passed{rest}"
        return f"no selected check failed{rest}"

    @property
    def warnings(self) -> dict[str, list[tuple[str, str]]]:
        """What a pass does not show. Under each title, a contract and a sentence on it."""
        from jev_calibration.reports.view import LOOSENED, RELABELLED
        from jev_calibration.reports.wording import premises

        warnings = {
            REMOVED: [(file, "") for file in self.removed],
            LOOSENED: [
                (report.contract.name, change)
                for report in self.reports
                for change in loosened(report)
            ],
            RELABELLED: [
                (report.contract.name, counted(count, "case"))
                for report in self.reports
                if (count := _relabelled(report))
            ],
            "The baseline came from another model": [
                (report.contract.name, models)
                for report in self.reports
                if report.error is None and (models := premises(report).get("model"))
            ],
            "Accepted failures": [
                (report.contract.name, finding(check))
                for report in self.reports
                for check in report.checks
                if check.accepted
            ],
            "Deselected checks": [
                (report.contract.name, listing(report.deselected, 8))
                for report in self.reports
                if report.deselected
            ],
            NOT_CHECKED: [(file, "") for file in self.unchecked],
        }
        return {title: entries for title, entries in warnings.items() if entries}


def loosened(report: "Report") -> Sequence[str]:
    return report.baseline.loosened if report.baseline else ()


def _relabelled(report: "Report") -> int:
    return report.baseline.counts.get("gold_changed", 0) if report.baseline else 0


def finding(check: "CheckEntry") -> str:
    return f"`{check.name}`: {check.message}"


def failures(report: "Report") -> list[str]:
    return list(map(finding, report.failed)) if report.error is None else [report.error]


def _urgency(report: "Report") -> tuple[bool, bool, str]:
    excused = any(check.accepted or check.skipped for check in report.checks)
    weakened = excused or loosened(report) or _relabelled(report)
    return report.passed, not weakened, report.contract.file
