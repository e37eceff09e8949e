"""A contract as a collector, and each of its checks as a test."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from jev_calibration.errors import CalibrationError
from jev_calibration.plugin.failure import CheckFailure
from jev_calibration.plugin.options import MARKER
from jev_calibration.plugin.presentation import failure_of
from jev_calibration.plugin.project import project_of
from jev_calibration.text import log_safe, printable

if TYPE_CHECKING:
    from jev_calibration.checks.check import Check
    from jev_calibration.contract.model import Contract, Gate
    from jev_calibration.result import Result


class ContractCollector(pytest.File):
    checks: "list[CheckItem] | None" = None
    """Every check, whatever selection does to them later. None until it has been collected."""
    error: CalibrationError | None = None

    @classmethod
    def of(cls, parent: pytest.Collector, path: Path) -> "ContractCollector":
        if is_plain(path):
            return cls.from_parent(parent, path=path)
        name = printable(project_of(parent.config).file_of(path)).replace("::", ":\\:")
        return cls.from_parent(parent, path=path, name=log_safe(name), nodeid=log_safe(name))

    def collect(self) -> "list[CheckItem]":
        project = project_of(self.config)
        self.checks = []
        try:
            contract = project.contract(self.path)
        except CalibrationError as error:
            self.error = error
            raise self.CollectError(log_safe(str(error))) from None
        self.checks = [
            CheckItem.from_parent(self, name=gate.name, contract=contract, gate=gate)
            for gate in project.gates(contract)
        ]
        # A copy, since --lf filters the list that it is given.
        return list(self.checks)


def is_plain(path: Path) -> bool:
    """Whether pytest can print this path as it is, and tell it from a node id."""
    return log_safe(str(path)) == str(path) and "::" not in str(path)


class CheckItem(pytest.Item):
    result: "Result | None" = None
    failure: CheckFailure | None = None

    def __init__(self, *, contract: "Contract", gate: "Gate", **node: Any) -> None:
        super().__init__(**node)
        self.contract = contract
        self.gate = gate
        self.add_marker(getattr(pytest.mark, MARKER)(contract.name))
        self.extra_keyword_matches.add(contract.name)
        if self.config.pluginmanager.hasplugin("xdist"):
            self.add_marker(pytest.mark.xdist_group(contract.name))

    def runtest(self) -> None:
        project = project_of(self.config)
        try:
            self.result = result = project.result(self.contract)
        except CalibrationError as error:
            lines = [(log_safe(f"{self.name}: not judged: {error}"), "red")]
            self.failure = CheckFailure(lines, self.gate.file or self.contract.file, self.gate.line)
            raise self.failure from None
        check = result.checks[self.name]
        self._describe(check)
        if not check.passed:
            self.failure = failure_of(self.config, result, project.report(self.contract), check)
            raise self.failure
        if check.skipped:
            pytest.skip(log_safe(check.message))
        if check.accepted:
            # With --runxfail, pytest.xfail() would return, and the check would seem to hold.
            raise pytest.xfail.Exception(log_safe(check.message), pytrace=False)

    def _describe(self, check: "Check") -> None:
        interval = check.interval and str(list(check.interval))
        keys = ("value", "limit", "interval", "evidence")
        properties = {key: getattr(check, key) for key in keys} | {"interval": interval}
        self.user_properties += [pair for pair in properties.items() if pair[1] is not None]

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CheckFailure | pytest.xfail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[str, int, str]:
        inherited = self.gate.file not in (None, self.contract.file)
        line = 0 if inherited else self.gate.line - 1
        return log_safe(str(self.path)), line, f"{self.contract.name}: {self.name}"
