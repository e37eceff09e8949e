"""A project's contracts and results, each computed once for all checks and tests."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pytest

from jev_calibration.discovery import find_contracts, identity
from jev_calibration.errors import CalibrationError, ContractError, listing, quoted, suggestion
from jev_calibration.plugin.presentation import report_of
from jev_calibration.text import log_safe

if TYPE_CHECKING:
    from jev_calibration.contract.model import Contract, Gate
    from jev_calibration.history.git import Ref
    from jev_calibration.metrics.metric import Metric
    from jev_calibration.reports.model import Report
    from jev_calibration.result import Result

_Value = TypeVar("_Value")
_PROJECT: "pytest.StashKey[Project]" = pytest.StashKey()


class Project:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._contracts: dict[Path, Contract | CalibrationError] = {}
        self._results: dict[Path, Result | CalibrationError] = {}
        self._reports: dict[Path, Report] = {}
        self._named: dict[str, Path] = {}

    @property
    def places(self) -> list[Path]:
        return self.config.getini("jev_calibration_paths") or [self.config.rootpath]

    @cached_property
    def paths(self) -> list[Path]:
        skipped = self.config.getini("norecursedirs")
        found = {place: list(find_contracts(place, skipped)) for place in self.places}
        if len(found) > 1 and (empty := [place for place, paths in found.items() if not paths]):
            raise pytest.UsageError(
                f"jev_calibration_paths names {empty[0]}, which has no contract."
            )
        return list({identity(path): path for paths in found.values() for path in paths}.values())

    @cached_property
    def ref(self) -> "Ref | None":
        if (name := self.config.option.jev_calibration_baseline) is None:
            return None
        from jev_calibration.history.git import Ref

        return Ref(name, self.config.rootpath)

    @cached_property
    def _metrics(self) -> list["Metric"]:
        added = self.config.hook.pytest_jev_calibration_metrics(config=self.config)
        return [metric for metrics in added for metric in metrics]

    def contract(self, path: Path) -> "Contract":
        return _once(self._contracts, identity(path), lambda: self._load(path))

    def _load(self, path: Path) -> "Contract":
        from jev_calibration.api import load_contract

        contract = load_contract(path, metrics=self._metrics, root=self.config.rootpath)
        # Reports are named after contracts, and some file systems ignore case.
        first = self._named.setdefault(contract.name.casefold(), contract.path)
        if first != contract.path:
            taken = f"the name {quoted(contract.name)} is taken by {contract.folder.name_of(first)}"
            raise contract.error(f"{taken}. Give each contract its own.", "name")
        return contract

    def result(self, contract: "Contract") -> "Result":
        from jev_calibration.api import evaluate

        def judge() -> "Result":
            added = self.config.hook.pytest_jev_calibration_readers(config=self.config)
            readers = {suffix.lower(): reader for hook in added for suffix, reader in hook.items()}
            return evaluate(contract, metrics=self._metrics, readers=readers, baseline=self.ref)

        return _once(self._results, contract.path, judge)

    def gates(self, contract: "Contract") -> list["Gate"]:
        return contract.gates_in_force(ref=self.config.option.jev_calibration_baseline is not None)

    def report(self, contract: "Contract") -> "Report":
        from jev_calibration.reports.build import unjudged_report

        if contract.path not in self._reports:
            try:
                report = report_of(self.config, self.result(contract))
            except CalibrationError as error:
                report = unjudged_report(contract, str(error), self.gates(contract))
            self._reports[contract.path] = report
        return self._reports[contract.path]

    @cached_property
    def _paths_by_name(self) -> dict[str, list[Path]]:
        from jev_calibration.contract.load import name_in

        paths: dict[str, list[Path]] = {}
        for path in self.paths:
            paths.setdefault(name_in(path), []).append(path)
        return paths

    def names(self) -> list[str]:
        return sorted(self._paths_by_name)

    def named(self, name: object) -> "Contract":
        """The contract of this name. With no name, the project's only one."""
        names = self.names()
        if not names:
            raise ContractError(self.nothing_found())
        if name is None and len(names) > 1:
            raise ContractError(
                f'Mark the test @pytest.mark.jev_calibration("NAME") with one of: {listing(names)}.'
            )
        if name is not None and name not in names:
            raise ContractError(
                f"no contract is named {quoted(name)}. {suggestion(str(name), names)}"
            )
        contracts = [self.contract(path) for path in self._paths_by_name[str(name or names[0])]]
        return contracts[0]

    def nothing_found(self) -> str:
        return (
            f"no contract (*.jev.yaml) was found in {listing(self.places)}. `jev-calibration init "
            "RUN` writes one."
        )

    @contextmanager
    def failing(self) -> Iterator[None]:
        """Turn bad input into a test's failure, with no traceback."""
        try:
            yield
        except CalibrationError as error:
            raise pytest.fail.Exception(log_safe(str(error)), pytrace=False) from None


def project_of(config: pytest.Config) -> Project:
    if _PROJECT not in config.stash:
        config.stash[_PROJECT] = Project(config)
    return config.stash[_PROJECT]


def _once(
    known: dict[Path, _Value | CalibrationError], path: Path, compute: Callable[[], _Value]
) -> _Value:
    if path not in known:
        try:
            known[path] = compute()
        except CalibrationError as error:
            known[path] = error
    if isinstance(value := known[path], CalibrationError):
        raise value.with_traceback(None)
    return value
