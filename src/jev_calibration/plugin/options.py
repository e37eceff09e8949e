"""What the command line asks of the gate. Every pytest run imports this."""

import os
from argparse import Namespace
from pathlib import Path

import pytest

from jev_calibration.discovery import is_contract

MARKER = "jev_calibration"

_LISTINGS = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
_ENQUIRIES = ("help", "version", "markers", "cacheshow")


def asks_for_gate(config: pytest.Config) -> bool:
    option = config.option
    return (
        option.jev_calibration
        or option.jev_calibration_report is not None
        or option.jev_calibration_baseline is not None
        or any(is_contract(argument.partition("::")[0]) for argument in option.file_or_dir or ())
    )


def named_paths(config: pytest.Config) -> list[tuple[Path, str]]:
    """Each path on the command line, with what follows its `::`. `testpaths` names nothing."""
    parts = (argument.partition("::") for argument in config.option.file_or_dir or ())
    start = config.invocation_params.dir
    return [(Path(os.path.normpath(start / path)), test) for path, _, test in parts]


def runs_tests(option: Namespace) -> bool:
    return not any(getattr(option, name, False) for name in (*_LISTINGS, *_ENQUIRIES))


def report_folder(config: pytest.Config, option: Namespace) -> Path | None:
    folder: str | None = getattr(option, "jev_calibration_report", None)
    if folder is None or not runs_tests(option):
        return None
    return config.invocation_params.dir / folder
