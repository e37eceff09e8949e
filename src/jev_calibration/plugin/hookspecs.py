"""Hooks for conftest files and other plugins."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from jev_calibration.metrics.metric import Metric
    from jev_calibration.result import Result
    from jev_calibration.sources.source import RowReader


@pytest.hookspec
def pytest_jev_calibration_readers(config: pytest.Config) -> Mapping[str, RowReader] | None:
    """Add formats: for each file ending, a function from a path to its rows."""


@pytest.hookspec
def pytest_jev_calibration_metrics(config: pytest.Config) -> Iterable[Metric] | None:
    """Add metrics, which contracts can then name as gates."""


@pytest.hookspec
def pytest_jev_calibration_result(config: pytest.Config, result: Result) -> None:
    """Receive each gated contract's result, once. Under xdist this is called on a worker."""


def added_readers(config: pytest.Config) -> dict[str, RowReader]:
    added = config.hook.pytest_jev_calibration_readers(config=config)
    return {suffix.lower(): reader for hook in added for suffix, reader in hook.items()}
