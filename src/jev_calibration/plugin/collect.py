"""Collects the checks, and makes sure that asking for the gate never checks nothing."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from jev_calibration.discovery import identity, is_contract
from jev_calibration.errors import CalibrationError
from jev_calibration.plugin.items import CheckItem, ContractCollector, NothingChecked
from jev_calibration.plugin.options import named_contracts
from jev_calibration.plugin.project import Project
from jev_calibration.plugin.publisher import PAYLOAD, Publisher
from jev_calibration.text import log_safe

if TYPE_CHECKING:
    from jev_calibration.reports.model import Report


class GatePlugin:
    """Registered only when the gate is asked for. It runs wherever tests are collected and run."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.config = project.config
        self._paths: dict[Path, Path] = {}
        self._collected: set[Path] = set()
        self._leads: dict[Path, CheckItem] = {}
        self._reported: set[Path] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        config = self.config
        start = config.invocation_params.dir
        paths = [Path(os.path.normpath(start / argument)) for argument in named_contracts(config)]
        if not paths:
            paths = self.project.paths
            # pytest 8 loses a folder's tests if a file in it is an argument too.
            folders = [
                (start / argument).resolve() for argument in config.args if "::" not in argument
            ]
            config.args += [
                str(path) for path in paths if not any(map(identity(path).is_relative_to, folders))
            ]
        self._paths = {identity(path): path for path in paths}
        if hasattr(config, "workerinput"):
            return
        publisher = Publisher(self.project, paths)
        config.pluginmanager.register(publisher, "jev-calibration-publisher")
        try:
            publisher.start()
            if not paths:
                raise CalibrationError(self.project.nothing_found())
        except CalibrationError as error:
            raise pytest.UsageError(log_safe(f"--jev-calibration: {error}")) from None

    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> ContractCollector | None:
        if is_contract(file_path.name) and identity(file_path) in self._paths:
            self._collected.add(identity(file_path))
            return ContractCollector.from_parent(parent, path=file_path)
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, ContractCollector):
            self._attach_error(collector, report)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        # --ignore or a conftest can hide a contract that is in a folder among the arguments.
        for real, path in self._paths.items():
            if real not in self._collected:
                items += session.genitems(ContractCollector.from_parent(session, path=path))
        # pytest 8 collects a named contract twice if its folder is named too.
        items[:] = {
            (identity(item.path), item.name) if isinstance(item, CheckItem) else id(item): item
            for item in items
        }.values()
        yield
        if self._only_last_failed and not any(isinstance(item, CheckItem) for item in items):
            # No check failed last time. Running them all again is kinder than failing for it.
            for path in self._paths.values():
                items += self._collect_despite_lf(ContractCollector.from_parent(session, path=path))
        for item in items:
            if isinstance(item, CheckItem):
                self._leads.setdefault(item.path, item)
        if not self._leads and not session.testsfailed:
            items.append(
                NothingChecked.from_parent(
                    session, name="jev-calibration", nodeid="jev-calibration"
                )
            )

    def _collect_despite_lf(self, file: ContractCollector) -> list[CheckItem]:
        """pytest's own collection would skip the file again, so its error is reported by hand."""
        try:
            return list(file.collect())
        except file.CollectError as error:
            report = pytest.CollectReport(file.nodeid, "failed", str(error), [])
            self._attach_error(file, report)
            self.config.hook.pytest_collectreport(report=report)
            return []

    def _attach_error(self, file: ContractCollector, report: pytest.CollectReport) -> None:
        if file.unjudged:
            setattr(report, PAYLOAD, {"report": self._portable(file.unjudged), "line": file.line})

    def _portable(self, report: "Report") -> "Report | bytes":
        """xdist carries only plain data from a worker."""
        return report.pack() if hasattr(self.config, "workerinput") else report

    @property
    def _only_last_failed(self) -> bool:
        option = self.config.option
        return getattr(option, "lf", False) and not (
            option.keyword or option.markexpr or option.deselect
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            if isinstance(item, CheckItem) and self._leads.get(item.path) is item and item.result:
                self.config.hook.pytest_jev_calibration_result(
                    config=self.config, result=item.result
                )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Results ride on test reports, which carry them from xdist's workers to the publisher."""
        report = yield
        if isinstance(item, CheckItem) and report.when == "call" and (item.result or item.failure):
            payload: dict[str, object] = {
                "file": item.contract.file,
                "check": item.name,
                "failure": item.failure and item.failure.fields,
            }
            if item.path not in self._reported:
                self._reported.add(item.path)
                payload["report"] = self._portable(self.project.report(item.contract))
            setattr(report, PAYLOAD, payload)
        return report
