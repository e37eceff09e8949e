"""Prints the summary and writes the reports. Under xdist only the controller has one."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from jev_calibration.errors import CalibrationError, listing
from jev_calibration.plugin.failure import Failure
from jev_calibration.plugin.items import NothingChecked, terminal_width
from jev_calibration.plugin.project import Project
from jev_calibration.reports import github
from jev_calibration.reports.folder import ReportFolder
from jev_calibration.reports.markdown_text import code
from jev_calibration.text import wrapped

if TYPE_CHECKING:
    from jev_calibration.result import Result, Unjudged

PARCEL = "jev_calibration_parcel"

_DEPARTED = "Removed or moved since the baseline"


def parcel_of(result: "Result | Unjudged", config: pytest.Config) -> dict[str, Any]:
    """All that the publisher needs of a result, as plain data."""
    from jev_calibration.reports.terminal import summary_lines
    from jev_calibration.result import Unjudged

    renderings = {}
    if config.option.jev_calibration_report is not None:
        from jev_calibration.reports.artifact import render_json
        from jev_calibration.reports.html import render_html

        renderings = {"json": render_json(result).decode(), "html": render_html(result)}
    if renderings or github.step_summary():
        from jev_calibration.reports.markdown import render_markdown

        renderings["md"] = render_markdown(result)
    about = result if isinstance(result, Unjudged) else result.contract
    return {
        "name": about.name,
        "file": about.file,
        "passed": not isinstance(result, Unjudged) and result.passed,
        "checks": [] if isinstance(result, Unjudged) else [check.name for check in result.checks],
        "loosened": []
        if isinstance(result, Unjudged) or result.comparison is None
        else result.comparison.loosened,
        "summary": [
            list(line) for line in summary_lines(result, config.get_verbosity(), terminal_width())
        ],
        "renderings": renderings,
    }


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
        self._contracts: dict[str, dict[str, Any]] = {}
        self._ran: dict[str, set[str]] = defaultdict(set)
        self._annotations: list[str] = []
        self._problems: list[str] = []
        self._departed: list[str] = []

    def start(self) -> None:
        if self._listing:
            return
        if self._folder:
            # First, so that no crash can leave a green report behind.
            self._folder.clear(self._files.__contains__)
        if not self._files:
            self._clear_orphans()
        if ref := self.project.ref:
            self._departed = ref.departed()
            for path in self._departed:
                self._annotate(str(ref.top / path), 1, f"{_DEPARTED}: {path}", "warning")
            if self._departed:
                self._clear_orphans()

    def _clear_orphans(self) -> None:
        """A contract that is missing or unreadable may be one that had another file before."""
        if self._folder:
            self._folder.clear(lambda file: not (self.config.rootpath / file).exists())

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if parcel := vars(report).pop(PARCEL, None):
            self._clear_orphans()
            self._receive(parcel["contract"])
            self._annotate(parcel["contract"]["file"], parcel["line"], str(report.longrepr))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (parcel := vars(report).pop(PARCEL, None)):
            return
        self._ran[parcel["file"]].add(parcel["check"])
        if "contract" in parcel:
            self._receive(parcel["contract"])
        if parcel["failure"] and report.failed:
            failure = Failure(*parcel["failure"])
            report.longrepr = failure  # type: ignore[assignment]
            self._annotate(*failure.reprcrash)

    def _annotate(self, file: str, line: int, message: str, level: str = "error") -> None:
        if github.is_running():
            self._annotations.append(
                github.annotation(self.config.rootpath / file, line, message, level)
            )

    def _receive(self, contract: dict[str, Any]) -> None:
        if contract["file"] in self._contracts or self._listing:
            return
        # A contract refused for a repeated name owns that name's reports, since they must be red.
        taken = any(
            each["name"] == contract["name"] and not each["passed"]
            for each in self._contracts.values()
        )
        renderings = contract.pop("renderings")
        self._contracts[contract["file"]] = contract | {"markdown": renderings.get("md")}
        if contract["loosened"]:
            self._annotate(contract["file"], 1, "; ".join(contract["loosened"]), "warning")
        if self._folder and not taken:
            try:
                self._folder.write(contract["name"], renderings)
            except CalibrationError as error:
                self._problems.append(str(error))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._listing:
            return
        pages = sorted(self._contracts.values(), key=lambda each: (each["passed"], each["file"]))
        departed = [f"> [!WARNING]\n> {_DEPARTED}: {code(path)}" for path in self._departed]
        try:
            github.add_to_step_summary(
                departed + [each["markdown"] for each in pages if each["markdown"]]
            )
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
        for file, contract in sorted(self._contracts.items()):
            verdict, *rest = contract["summary"]
            checks = contract["checks"]
            if missed := [name for name in checks if name not in self._ran[file]]:
                count = f"{len(missed)} of {len(checks)} checks were deselected or not run"
                yield from _note(
                    f"{contract['name']}: only partly checked. {count}: {listing(missed, 8)}"
                )
            if not (missed and contract["passed"]):
                yield verdict
            yield from rest
        if unchecked := [file for file in self._files if file not in self._contracts]:
            yield from _note(
                f"Not checked, since every check was deselected or not run: {listing(unchecked)}"
            )
        if self._departed:
            yield from _note(f"{_DEPARTED}: {listing(self._departed)}")
        if self._folder and self._contracts:
            yield from _note(f"Reports are in {self.config.option.jev_calibration_report}", "")
        for problem in dict.fromkeys(self._problems):
            yield from _note(problem, "red")


def _note(text: str, markup: str = "yellow") -> list[tuple[str, str]]:
    return [(line, markup) for line in wrapped(text, terminal_width(), "", "  ")]
