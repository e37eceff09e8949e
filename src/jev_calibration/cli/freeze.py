"""`jev-calibration freeze`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from jev_calibration.api import load_contract
from jev_calibration.cli.console import say
from jev_calibration.discovery import is_contract
from jev_calibration.errors import CalibrationError
from jev_calibration.history.freezing import freeze


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("contract", metavar="CONTRACT", type=Path, nargs="+")


def run(options: Namespace) -> int:
    for path in options.contract:
        if not is_contract(path.name):
            problem = "is no *.jev.yaml contract. `jev-calibration init` writes one for a run."
            raise CalibrationError(problem, str(path))
        contract = load_contract(path, strict=False)
        changes = freeze(contract)
        say(f"Wrote {contract.lock.name}. Commit it with the contract and the run.")
        say(*(f"  {change}" for change in changes))
    return 0
