"""A contract as a collector, and each of its checks as a test."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from jev_calibration.errors import CalibrationError
from jev_calibration.plugin.failure import CheckFailure
from jev_calibration.plugin.options import MARKER
from jev_calibration.plugin.presentation import failure_of
from jev_calibration.plugin.project import project_of
from jev_calibration.text import log_safe

if TYPE_CHECKING:
    from jev_calibration.checks.check import Check
    from jev_calibration.contract.model import Contract
    from jev_calibration.reports.model import Report
    from jev_calibration.result import Result


class ContractCollector(pytest.File):
    unjudged: "Report | None" = None
    line = 1

    def collect(self) -> Iterator["CheckItem"]:
        from jev_calibration.contract.load import name_in
        from jev_calibration.paths import Folder
        from jev_calibration.reports.build import unjudged_report
        from jev_calibration.reports.model import ContractEntry

        project = project_of(self.config)
        try:
            contract = project.contract(self.path)
        except CalibrationError as error:
            file = Folder(self.path.parent, self.config.rootpath).name_of(self.path)
            self.unjudged = unjudged_report(ContractEntry(file, name_in(self.path)), str(error))
            self.line = error.line or 1
            raise self.CollectError(log_safe(str(error))) from None
        for gate in project.gates(contract):
            yield CheckItem.from_parent(self, name=gate.name, contract=contract, line=gate.line)


class CheckItem(pytest.Item):
    result: "Result | None" = None
    failure: CheckFailure | None = None

    def __init__(self, *, contract: "Contract", line: int, **node: Any) -> None:
        super().__init__(**node)
        self.contract = contract
        self.line = line
        self.add_marker(getattr(pytest.mark, MARKER)(contract.name))
        self.extra_keyword_matches.add(contract.name)
        if self.config.pluginmanager.hasplugin("xdist"):
            self.add_marker(pytest.mark.xdist_group(contract.name))

    def runtest(self) -> None:
        try:
            self.result = result = project_of(self.config).result(self.contract)
        except CalibrationError as error:
            lines = [(log_safe(f"{self.name}: not judged: {error}"), "red")]
            self.failure = CheckFailure(lines, self.contract.file, self.line)
            raise self.failure from None
        check = result.checks[self.name]
        self._describe(check)
        if not check.passed:
            report = project_of(self.config).report(self.contract)
            self.failure = failure_of(self.config, result, report, check)
            raise self.failure

    def _describe(self, check: "Check") -> None:
        interval = check.interval and str(list(check.interval))
        keys = ("value", "limit", "interval", "evidence")
        properties = {key: getattr(check, key) for key in keys} | {"interval": interval}
        self.user_properties += [pair for pair in properties.items() if pair[1] is not None]

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CheckFailure):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, f"{self.contract.name}: {self.name}"


class NothingChecked(pytest.Item):
    """Stands in when selection leaves no check, so that the run has a failed test to show."""

    MESSAGE = (
        "The calibration gate was asked for, but every check was deselected or skipped, so "
        "nothing was checked."
    )

    def runtest(self) -> None:
        pytest.fail(
            f"{self.MESSAGE} Select at least one, or run without --jev-calibration.", pytrace=False
        )

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
