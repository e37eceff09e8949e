"""The checks that the run is the one that the contract describes, and is held out."""

from collections.abc import Sequence

from msgspec import Struct

from jev_calibration.checks.check import Check
from jev_calibration.contract.model import Contract, Gate
from jev_calibration.metrics.offenders import Offenders
from jev_calibration.runs.run import Run
from jev_calibration.text import counted


class Drift(Struct, frozen=True):
    """How the run and the lock differ from the contract."""

    problems: Sequence[str] = ()
    remedy: str | None = None
    diff: Sequence[str] = ()
    locked: bool = False


def leakage_check(gate: Gate, run: Run) -> Check:
    leaks = len(run.leaks)
    message = "no id or group is in two splits"
    if leaks:
        message = f"an id or group is in two splits for {counted(leaks, 'case')}; keep each in one"
    return Check.of(gate, not leaks, message, value=leaks, offenders=Offenders(listed=run.leaks))


def contract_check(gate: Gate, contract: Contract, drift: Drift) -> Check:
    message = "no row names another version or model"
    if problems := drift.problems:
        message = "; ".join(problems[:20]) + (f". {drift.remedy}" if drift.remedy else "")
    elif drift.locked:
        message = "the run matches the contract and its lock"
    line = contract.document.line_of("question") if drift.diff else gate.line
    return Check.of(gate, not problems, message, value=len(problems), line=line, details=drift.diff)
