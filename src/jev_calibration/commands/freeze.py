"""`jev-calibration freeze`."""

from argparse import Namespace

from jev_calibration.commands.main import say
from jev_calibration.discovery import is_contract
from jev_calibration.errors import CalibrationError
from jev_calibration.evaluation import load_contract
from jev_calibration.freezing import freeze
from jev_calibration.lock import lock_file


def run(options: Namespace) -> int:
    for path in options.contract:
        if not is_contract(path.name):
            problem = "is no *.jev.yaml contract. `jev-calibration init` writes one for a run."
            raise CalibrationError(problem, str(path))
        contract = load_contract(path, strict=False)
        changes = freeze(contract)
        say(f"Wrote {lock_file(contract).name}. Commit it with the contract and the run.")
        say(*(f"  {change}" for change in changes))
    return 0
