"""What the command line asks of the gate. Every pytest run imports this."""

import pytest

from jev_calibration.discovery import is_contract

MARKER = "jev_calibration"


def named_contracts(config: pytest.Config) -> list[str]:
    """The contracts on the command line. Those that come from `testpaths` select nothing."""
    arguments = getattr(config.option, "file_or_dir", None) or ()
    return [path for argument in arguments if is_contract(path := argument.partition("::")[0])]
