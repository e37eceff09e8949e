"""A contract as a collector, and each of its checks as a test."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from jev_calibration.errors import CalibrationError
from jev_calibration.plugin.entry import MARKER, project_of
from jev_calibration.plugin.failure import Failure
from jev_calibration.text import inert

if TYPE_CHECKING:
    from jev_calibration import Check, Contract, Result
    from jev_calibration.result import Unjudged

_IDS_IN_JUNIT = 10_000


class ContractFile(pytest.File):
    unjudged: "Unjudged | None" = None
    line = 1

    def collect(self) -> Iterator["CheckItem"]:
        from jev_calibration.contract.load import name_in
        from jev_calibration.contract.model import Folder
        from jev_calibration.result import Unjudged

        try:
            contract = project_of(self.config).contract(self.path)
        except CalibrationError as error:
            file = Folder(self.path.parent, self.config.rootpath).name_of(self.path)
            self.unjudged = Unjudged(name_in(self.path), file, str(error))
            self.line = error.line or 1
            raise self.CollectError(inert(str(error))) from None
        compared = (
            contract.baseline is not None or self.config.option.jev_calibration_baseline is not None
        )
        lines = contract.check_lines(regression=compared)
        for name, line in lines.items():
            yield CheckItem.from_parent(self, name=name, contract=contract, line=line)


class _CheckFailed(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class CheckItem(pytest.Item):
    outcome: "Result | Unjudged | None" = None
    failure: Failure | None = None

    def __init__(self, *, contract: "Contract", line: int, **node: Any) -> None:
        super().__init__(**node)
        self.contract = contract
        self.line = line
        self.add_marker(getattr(pytest.mark, MARKER)(contract.name))
        self.extra_keyword_matches.add(contract.name)
        if self.config.pluginmanager.hasplugin("xdist"):
            self.add_marker(pytest.mark.xdist_group(contract.name))

    def runtest(self) -> None:
        from jev_calibration.result import Unjudged

        try:
            self.outcome = result = project_of(self.config).result(self.contract)
        except CalibrationError as error:
            self.outcome = Unjudged(
                self.contract.name, self.contract.file, str(error), self.contract
            )
            self.failure = Failure(
                [(inert(f"{self.name}: not judged: {error}"), "red")], self.contract.file, self.line
            )
            raise _CheckFailed(self.failure) from None
        check = result.checks[self.name]
        self._describe(check)
        if not check.passed:
            self.failure = self._failure(result, check)
            raise _CheckFailed(self.failure)

    def _describe(self, check: "Check") -> None:
        low, high = check.interval or (None, None)
        properties = {
            "value": check.value,
            "limit": check.limit,
            "interval": check.interval and f"[{low}, {high}]",
            "evidence": check.evidence,
        }
        self.user_properties += [each for each in properties.items() if each[1] is not None]

    def _failure(self, result: "Result", check: "Check") -> Failure:
        from jev_calibration.reports.terminal import failure_lines

        lines = failure_lines(result, check, self.config.get_verbosity(), terminal_width())
        # Sorting ids that nobody will read is wasted on a large run.
        ids = (
            check.offenders.ids(_IDS_IN_JUNIT)
            if getattr(self.config.option, "xmlpath", None)
            else []
        )
        more = f" (the first {len(ids):,})" if len(ids) < len(check.offenders) else ""
        appendix = inert(f"case ids{more}: {', '.join(ids)}") if ids else ""
        return Failure(lines, self.contract.file, check.line, appendix)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, _CheckFailed):
            return str(excinfo.value.failure)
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


def terminal_width() -> int:
    return max(shutil.get_terminal_size().columns, 60)
