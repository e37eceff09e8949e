"""Lets a known failure through, while it gets no worse and until its date."""

from collections.abc import Callable
from datetime import date

from msgspec.structs import replace

from jev_calibration.checks.check import Check
from jev_calibration.checks.verdict import beyond
from jev_calibration.contract.model import Gate
from jev_calibration.figures import limit_figure


def with_acceptance(judge: Callable[[Gate], Check], gate: Gate, today: date) -> Check:
    """What could not be judged is never accepted."""
    accept, check = gate.accept, judge(gate)
    failing = [value.value for value in check.values if not value.passed and gate.slice] or [
        check.value
    ]
    if accept is None or check.passed or None in failing:
        return check
    ceiling, shown = replace(gate, limit=accept.up_to), limit_figure(accept.up_to, check.unit)
    if today > accept.until:
        return replace(check, message=f"{check.message}. It was accepted only until {accept.until}")
    if any(value is not None and beyond(value, ceiling) for value in failing):
        return replace(check, message=f"{check.message}. It was accepted only as far as {shown}")
    # A monitor's figure stops at its first alarm, and the log may have got worse since.
    if gate.kind == "monitor" and not (later := judge(ceiling)).passed:
        message = f"it was accepted only as far as {shown}, and {later.message}"
        return replace(later, limit=check.limit, message=message)
    message = (
        f"{check.message}. It is accepted as far as {shown} until {accept.until}: "
        f"{accept.why.strip().removesuffix('.')}"
    )
    return replace(check, passed=True, accepted=accept, message=message)
