"""Collects the checks, and makes sure that asking for the gate never checks nothing."""

import os
from collections.abc import Generator
from pathlib import Path

import pytest

from jev_calibration.discovery import identity, is_contract
from jev_calibration.errors import CalibrationError
from jev_calibration.plugin.entry import named_contracts
from jev_calibration.plugin.items import CheckItem, ContractFile, NothingChecked
from jev_calibration.plugin.project import Project
from jev_calibration.plugin.publisher import PARCEL, Publisher, parcel_of
from jev_calibration.text import inert


class Gate:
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
        paths = [Path(os.path.normpath(start / each)) for each in named_contracts(config)]
        if not paths:
            paths = self.project.paths
            # pytest 8 loses a folder's tests if a file in it is an argument too.
            folders = [(start / each).resolve() for each in config.args if "::" not in each]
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
            raise pytest.UsageError(inert(f"--jev-calibration: {error}")) from None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> ContractFile | None:
        if is_contract(file_path.name) and identity(file_path) in self._paths:
            self._collected.add(identity(file_path))
            return ContractFile.from_parent(parent, path=file_path)
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, ContractFile):
            self._attach_error(collector, report)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        # --ignore or a conftest can hide a contract that is in a folder among the arguments.
        for real, path in self._paths.items():
            if real not in self._collected:
                items += session.genitems(ContractFile.from_parent(session, path=path))
        # pytest 8 collects a named contract twice if its folder is named too.
        items[:] = {
            (identity(item.path), item.name) if isinstance(item, CheckItem) else id(item): item
            for item in items
        }.values()
        yield
        if self._only_last_failed and not any(isinstance(item, CheckItem) for item in items):
            # No check failed last time. Running them all again is kinder than failing for it.
            for path in self._paths.values():
                items += self._collect_despite_lf(ContractFile.from_parent(session, path=path))
        for item in items:
            if isinstance(item, CheckItem):
                self._leads.setdefault(item.path, item)
        if not self._leads and not session.testsfailed:
            items.append(
                NothingChecked.from_parent(
                    session, name="jev-calibration", nodeid="jev-calibration"
                )
            )

    def _collect_despite_lf(self, file: ContractFile) -> list[CheckItem]:
        """pytest's own collection would skip the file again, so its error is reported by hand."""
        try:
            return list(file.collect())
        except file.CollectError as error:
            report = pytest.CollectReport(file.nodeid, "failed", str(error), [])
            self._attach_error(file, report)
            self.config.hook.pytest_collectreport(report=report)
            return []

    def _attach_error(self, file: ContractFile, report: pytest.CollectReport) -> None:
        if file.unjudged:
            contract = parcel_of(file.unjudged, self.config)
            setattr(report, PARCEL, {"contract": contract, "line": file.line})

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
            if isinstance(item, CheckItem) and self._leads.get(item.path) is item:
                from jev_calibration.result import Result

                if isinstance(item.outcome, Result):
                    self.config.hook.pytest_jev_calibration_result(
                        config=self.config, result=item.outcome
                    )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Results ride on test reports, which carry them from xdist's workers to the publisher."""
        report = yield
        if isinstance(item, CheckItem) and report.when == "call" and item.outcome:
            parcel: dict[str, object] = {
                "file": item.contract.file,
                "check": item.name,
                "failure": item.failure and item.failure.fields,
            }
            if item.path not in self._reported:
                self._reported.add(item.path)
                parcel["contract"] = parcel_of(item.outcome, self.config)
            setattr(report, PARCEL, parcel)
        return report
