"""Collects the checks, keeps them selected, and sends their results to the publisher."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from jev_calibration.discovery import identity, is_contract
from jev_calibration.errors import CalibrationError
from jev_calibration.plugin.items import CheckItem, ContractCollector, is_plain
from jev_calibration.plugin.ledger import PARCEL, Parcel
from jev_calibration.plugin.options import runs_tests
from jev_calibration.plugin.project import Project
from jev_calibration.plugin.publisher import Publisher
from jev_calibration.plugin.selection import gated_contracts, selected_checks
from jev_calibration.text import log_safe

if TYPE_CHECKING:
    from jev_calibration.reports.model import Report


class GatePlugin:
    """Registered only when the gate is asked for. It runs wherever tests are collected and run."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.config = project.config
        self._is_worker = hasattr(self.config, "workerinput")
        self._paths: dict[Path, Path] = {}
        self._collectors: dict[Path, list[ContractCollector]] = {}
        self._selecting = False
        self._reported: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        config, publisher = self.config, None
        if runs_tests(config.option) and not self._is_worker:
            publisher = Publisher(self.project)
            config.pluginmanager.register(publisher, "jev-calibration-publisher")
        try:
            self._paths = {identity(path): path for path in gated_contracts(self.project)}
            if publisher:
                publisher.start(list(self._paths.values()))
        except CalibrationError as error:
            if publisher:
                publisher.refuse(error)
            raise pytest.UsageError(log_safe(f"--jev-calibration: {error}")) from None
        # As arguments, contracts get the conftest files of their folders. Those that an argument
        # covers are left out: pytest 8 loses a folder's tests if a file in it is an argument too.
        given = [config.invocation_params.dir / name.partition("::")[0] for name in config.args]
        covered = [path.resolve() if path.is_dir() else identity(path) for path in given]
        config.args += [
            str(path)
            for real, path in self._paths.items()
            if is_plain(path) and not any(map(real.is_relative_to, covered))
        ]

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_xdist_make_scheduler(self, log: object) -> Generator[None, object, object]:
        from jev_calibration.plugin.scheduling import keeping_contracts_together

        return keeping_contracts_together((yield), self.config, log)

    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> ContractCollector | None:
        if not is_contract(file_path.name) or identity(file_path) not in self._paths:
            return None
        collector = ContractCollector.of(parent, file_path)
        self._collectors.setdefault(identity(file_path), []).append(collector)
        return collector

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
        """Other plugins may mark, order and drop what they like. Then the checks are put back."""
        checks = [check for real in self._paths for check in self._checks_of(real, session)]
        _replace_checks(items, checks)
        self._selecting = True
        try:
            yield
            selected = selected_checks(session, checks)
        finally:
            self._selecting = False
        _replace_checks(items, selected)
        kept = set(selected)
        if deselected := [check for check in checks if check not in kept]:
            self.config.hook.pytest_deselected(items=deselected)
        for check in deselected:
            self.project.deselected.setdefault(check.contract.file, []).append(check.name)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_deselected(self, items: Sequence[pytest.Item]) -> Generator[None, None, None]:
        """Keep a check that may yet be put back out of pytest's count of deselected tests."""
        if not (self._selecting and isinstance(items, list)):
            return (yield)
        given = items[:]
        _replace_checks(items, [])
        try:
            return (yield)
        finally:
            items[:] = given

    def _checks_of(self, real: Path, session: pytest.Session) -> list[CheckItem]:
        """--ignore, --lf, a conftest or a plugin may have kept pytest from collecting the file."""
        collectors = self._collectors.get(real) or [
            ContractCollector.of(session, self._paths[real])
        ]
        for collector in collectors:
            if collector.checks is not None:
                return collector.checks
        collector = collectors[0]
        try:
            checks = collector.collect()
        except collector.CollectError as error:
            report = pytest.CollectReport(collector.nodeid, "failed", str(error), [])
            self._attach_error(collector, report)
            self.config.hook.pytest_collectreport(report=report)
            return []
        for check in checks:
            check.ihook.pytest_itemcollected(item=check)
        return checks

    def _attach_error(self, collector: ContractCollector, report: pytest.CollectReport) -> None:
        if error := collector.error:
            from jev_calibration.contract.load import name_in
            from jev_calibration.reports.build import unjudged_report
            from jev_calibration.reports.model import ContractEntry

            entry = ContractEntry(self.project.file_of(collector.path), name_in(collector.path))
            parcel = self._parcel_of(unjudged_report(entry, str(error)), error)
            setattr(report, PARCEL, parcel)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """A contract's first check is a standing one, so it runs once whatever is selected."""
        try:
            return (yield)
        finally:
            if isinstance(item, CheckItem) and item.result and item.gate == item.contract.gates[0]:
                self.config.hook.pytest_jev_calibration_result(
                    config=self.config, result=item.result
                )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[Any]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """A check that a conftest skips is judged all the same, so that a skip hides nothing."""
        report = yield
        last = call.when == "call" or (call.when == "setup" and not report.passed)
        if not (isinstance(item, CheckItem) and last and runs_tests(self.config.option)):
            return report
        contract = item.contract
        parcel = Parcel(file=contract.file)
        if not self._reported:
            parcel["deselected"] = list(self.project.deselected)
        if contract.file not in self._reported:
            self._reported.add(contract.file)
            parcel |= self._parcel_of(self.project.report(contract), self.project.error(contract))
        parcel |= {"check": item.name, "ran": call.when == "call"}
        if item.failure:
            parcel["failure"] = item.failure.fields
        if report.skipped and isinstance(report.longrepr, tuple):
            # pytest would give the line of this package that asked for the skip.
            path, line, _ = item.reportinfo()
            report.longrepr = path, line + 1, report.longrepr[2]
        setattr(report, PARCEL, parcel)
        return report

    def _parcel_of(self, report: "Report", error: CalibrationError | None) -> Parcel:
        # xdist carries only plain data from a worker.
        sent = report.pack() if self._is_worker else report
        parcel = Parcel(file=report.contract.file, report=sent)
        if error and error.file:
            parcel["error_at"] = error.file, error.line or 1
        return parcel


def _replace_checks(items: list[pytest.Item], checks: Sequence[CheckItem]) -> None:
    """Put these in place of the checks among the items: where the first was, or else last."""
    places = (place for place, item in enumerate(items) if isinstance(item, CheckItem))
    first = next(places, len(items))
    items[first:] = [*checks, *(item for item in items[first:] if not isinstance(item, CheckItem))]
