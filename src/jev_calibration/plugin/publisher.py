"""Prints the summary and writes the reports. Under xdist only the controller has one."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from jev_calibration.errors import CalibrationError, listing
from jev_calibration.plugin.failure import CheckFailure
from jev_calibration.plugin.items import NothingChecked
from jev_calibration.plugin.presentation import terminal_width
from jev_calibration.plugin.project import Project
from jev_calibration.reports import github
from jev_calibration.reports.folder import ReportFolder
from jev_calibration.reports.markdown_text import code
from jev_calibration.text import wrapped

if TYPE_CHECKING:
    from jev_calibration.reports.model import Report

PAYLOAD = "jev_calibration_parcel"

_REMOVED = "Removed or moved since the baseline"


class Publisher:
    def __init__(self, project: Project, paths: Sequence[Path]) -> None:
        self.project = project
        self.config = config = project.config
        self._files = [Path(os.path.relpath(path, config.rootpath)).as_posix() for path in paths]
        self._listing = any(
            getattr(config.option, name, False)
            for name in ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test")
        )
        folder = config.option.jev_calibration_report
        self._folder = (
            None
            if folder is None or self._listing
            else ReportFolder(config.invocation_params.dir / folder)
        )
        self._reports: dict[str, Report] = {}
        self._ran: dict[str, set[str]] = defaultdict(set)
        self._annotations: list[str] = []
        self._problems: list[str] = []
        self._removed: list[str] = []

    def start(self) -> None:
        if self._listing:
            return
        if self._folder:
            # First, so that no crash can leave a green report behind.
            self._folder.clear(self._files.__contains__)
        if not self._files:
            self._clear_orphans()
        if ref := self.project.ref:
            self._removed = ref.removed_contracts()
            for path in self._removed:
                self._annotate(str(ref.top / path), 1, f"{_REMOVED}: {path}", "warning")
            if self._removed:
                self._clear_orphans()

    def _clear_orphans(self) -> None:
        """A contract that is missing or unreadable may be one that had another file before."""
        if self._folder:
            self._folder.clear(lambda file: not (self.config.rootpath / file).exists())

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if payload := vars(report).pop(PAYLOAD, None):
            self._clear_orphans()
            self._annotate(
                self._receive(payload["report"]).contract.file,
                payload["line"],
                str(report.longrepr),
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (payload := vars(report).pop(PAYLOAD, None)):
            return
        self._ran[payload["file"]].add(payload["check"])
        if "report" in payload:
            self._receive(payload["report"])
        if payload["failure"] and report.failed:
            failure = CheckFailure(*payload["failure"])
            report.longrepr = failure  # type: ignore[assignment]
            self._annotate(*failure.reprcrash)

    def _annotate(self, file: str, line: int, message: str, level: str = "error") -> None:
        if github.is_running():
            self._annotations.append(
                github.annotation(self.config.rootpath / file, line, message, level)
            )

    def _receive(self, sent: "Report | bytes") -> "Report":
        from jev_calibration.reports.model import Report

        report = Report.unpack(sent) if isinstance(sent, bytes) else sent
        contract = report.contract
        if contract.file in self._reports or self._listing:
            return report
        # A contract refused for a repeated name owns that name's reports, since they must be red.
        taken = any(
            r.contract.name == contract.name and not r.passed for r in self._reports.values()
        )
        self._reports[contract.file] = report
        if report.baseline and report.baseline.loosened:
            self._annotate(contract.file, 1, "; ".join(report.baseline.loosened), "warning")
        if self._folder and not taken:
            try:
                self._folder.write(report)
            except CalibrationError as error:
                self._problems.append(str(error))
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._listing:
            return
        try:
            if github.step_summary():
                from jev_calibration.reports.markdown import render_markdown

                reports = sorted(self._reports.values(), key=lambda r: (r.passed, r.contract.file))
                removed = [f"> [!WARNING]\n> {_REMOVED}: {code(path)}" for path in self._removed]
                github.add_to_step_summary([*removed, *map(render_markdown, reports)])
        except CalibrationError as error:
            self._problems.append(str(error))
        if session.exitstatus == pytest.ExitCode.OK:
            if not self._ran:
                self._problems.append(NothingChecked.MESSAGE)
            if self._problems:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        if self._listing or exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        terminalreporter.write_sep("=", "jev calibration")
        for text, markup in self._summary():
            terminalreporter.write_line(text, **({markup: True} if markup else {}))
        for annotation in self._annotations:
            terminalreporter.write_line(annotation)

    def _summary(self) -> Iterator[Sequence[str]]:
        from jev_calibration.reports.terminal import summary_lines

        for file, report in sorted(self._reports.items()):
            verdict, *rest = summary_lines(report, self.config.get_verbosity(), terminal_width())
            checks = [] if report.error else [check.name for check in report.checks]
            if missed := [name for name in checks if name not in self._ran[file]]:
                count = f"{len(missed)} of {len(checks)} checks were deselected or not run"
                name = report.contract.name
                yield from _note(f"{name}: only partly checked. {count}: {listing(missed, 8)}")
            if not (missed and report.passed):
                yield verdict
            yield from rest
        if unchecked := [file for file in self._files if file not in self._reports]:
            yield from _note(
                f"Not checked, since every check was deselected or not run: {listing(unchecked)}"
            )
        if self._removed:
            yield from _note(f"{_REMOVED}: {listing(self._removed)}")
        if self._folder and self._reports:
            yield from _note(f"Reports are in {self.config.option.jev_calibration_report}", "")
        for problem in dict.fromkeys(self._problems):
            yield from _note(problem, "red")


def _note(text: str, markup: str = "yellow") -> list[tuple[str, str]]:
    return [(line, markup) for line in wrapped(text, terminal_width(), "", "  ")]
