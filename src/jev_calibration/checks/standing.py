"""The standing checks that measure nothing: that the run is what it is taken for."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.checks.check import Check
from jev_calibration.contract.model import Gate
from jev_calibration.metrics.offenders import Offenders
from jev_calibration.metrics.sample import Sample
from jev_calibration.text import counted


class Drift(Struct, frozen=True):
    """How the run and the lock differ from the contract."""

    problems: Sequence[str] = ()
    remedy: str | None = None
    diff: Sequence[str] = ()
    sound: str = "no row names another version or model"
    """What was found to hold, if there are no problems."""


def integrity_check(gate: Gate, sample: Sample, drift: Drift) -> Check:
    provenance = sample.run.provenance
    if gate.metric == "leakage":
        leaks = len(provenance.leaks)
        message = "no id or group is in two splits"
        if leaks:
            message = (
                f"an id or group is in two splits for {counted(leaks, 'case')}; keep each in one"
            )
        return Check.of(
            gate, not leaks, message, value=leaks, offenders=Offenders(listed=provenance.leaks)
        )
    if gate.metric == "reading":
        return _listing(gate, provenance.misreadings, "the run reads as a model's record")
    if gate.metric == "sampling":
        sound = (
            "the labels fit how they were picked"
            if sample.contract.sampling
            else "labels are not uneven across scores"
        )
        return _listing(
            gate,
            provenance.sampling_faults,
            sound if sample.contract.needs_labels else "no gate needs labels",
        )
    gate = gate.at(sample.contract.document.child("question")) if drift.diff else gate
    check = replace(_listing(gate, drift.problems, drift.sound), details=drift.diff)
    return (
        replace(check, message=f"{check.message}. {drift.remedy}")
        if drift.problems and drift.remedy
        else check
    )


def _listing(gate: Gate, problems: Sequence[str], sound: str) -> Check:
    return Check.of(gate, not problems, "; ".join(problems[:20]) or sound, value=len(problems))
