"""Opens a contract for a command, which has none of the gates that pytest's plugins add."""

import sys
from pathlib import Path

from msgspec.structs import replace

from jev_calibration.api import load_contract
from jev_calibration.contract.gates import INTEGRITY_CHECKS
from jev_calibration.contract.model import Contract
from jev_calibration.errors import listing
from jev_calibration.metrics.registry import registry
from jev_calibration.text import log_safe


def with_built_in_gates(path: Path) -> Contract:
    contract, known = load_contract(path, strict=False), {*registry(), *INTEGRITY_CHECKS}
    if others := [gate.name for gate in contract.gates if gate.metric not in known]:
        print(log_safe(f"Left out, as not built in: {listing(others)}."), file=sys.stderr)
    return replace(contract, gates=tuple(gate for gate in contract.gates if gate.metric in known))
