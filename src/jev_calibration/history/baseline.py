"""Reads the runs that a contract's run is compared with."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jev_calibration.contract.gates import Rule
from jev_calibration.contract.model import Contract
from jev_calibration.contract.scalars import Signal
from jev_calibration.errors import CalibrationError, RunError
from jev_calibration.history.changes import loosened
from jev_calibration.history.lock import Lock, read_lock
from jev_calibration.loading import Readers, load
from jev_calibration.metrics.comparison import BaselineRun

if TYPE_CHECKING:
    from jev_calibration.history.git import Ref


def baseline_at(
    ref: "Ref",
    contract: Contract,
    rules: Mapping[str, Rule],
    readers: Readers,
    signal: Signal | None,
) -> tuple[BaselineRun, Lock | None]:
    """The run at a git ref, and its lock. `signal` is the one that today's run is judged on."""
    try:
        with ExitStack() as copies:
            before = copies.enter_context(ref.contract_before(contract, rules))
            lock = read_lock(before.lock) if before else None
            changes = loosened(before, contract) if before else []
            if uses := contract.decision and contract.decision.uses:
                earlier = {
                    name: copies.enter_context(ref.contract_before(used, rules))
                    for name, used in uses.items()
                }
                before = _under_todays_rule(contract, earlier, before)
            if before is None:
                return BaselineRun(ref.name), None
            return replace(
                read_baseline(ref.name, before, contract, readers, signal), loosened=changes
            ), lock
    except CalibrationError as error:
        return BaselineRun(ref.name, error=str(error)), None


def own_baseline(contract: Contract, readers: Readers, signal: Signal | None) -> BaselineRun | None:
    """The run that the contract names as its `baseline`."""
    uses = contract.decision.uses if contract.decision else {}
    before = _with_own_baseline(contract)
    if uses:
        before = _under_todays_rule(
            contract, {name: _with_own_baseline(used) for name, used in uses.items()}, None
        )
    if before is None:
        return None
    named = [owner for owner in uses.values() or [contract] if owner.baseline]
    source = ", ".join(
        owner.folder.file(owner.baseline.path).name for owner in named if owner.baseline
    )
    try:
        return read_baseline(source, before, contract, readers, signal)
    except CalibrationError as error:
        return BaselineRun(source, error=str(error))


def read_baseline(
    source: str, before: Contract, now: Contract, readers: Readers, signal: Signal | None
) -> BaselineRun:
    """Read the run of `before` so that it can be set beside that of `now`."""
    comparable = _comparable(before, now)
    try:
        run = load(comparable, readers, prefer=signal).run
    except RunError:
        if comparable.question.type != "choice" or comparable.question.criteria is None:
            raise
        # The baseline's gold may have options that have since been removed.
        unlisted = replace(comparable, question=replace(comparable.question, criteria=None))
        run = load(unlisted, readers, prefer=signal).run
    return BaselineRun(source, comparable, run)


def _comparable(before: Contract, now: Contract) -> Contract:
    """A baseline keeps its own mapping and region. What is measured on it is as it is today."""
    if (before.question.type, before.question.acts) != (now.question.type, now.question.acts):
        was, kind = (
            "decision" if contract.decision else contract.question.type
            for contract in (before, now)
        )
        raise CalibrationError(
            f"it is a {was} and this is a {kind}. Give the contract a new name and file."
        )
    own_region = before.outcome.kind == now.outcome.kind and before.automation
    return replace(
        before,
        outcome=now.outcome,
        signal=now.signal,
        automation=before.automation if own_region else now.automation,
        gates=tuple(
            gate
            for gate in now.gates
            if gate.kind == "regression" and not gate.options.get("label")
        ),
        slices=(),
        monitor=None,
        needs_labels=False,
    )


def _with_own_baseline(contract: Contract) -> Contract | None:
    if (baseline := contract.baseline) is None:
        return None
    run = replace(contract.run, path=baseline.path)
    return replace(contract, run=run, dataset_version=baseline.dataset_version)


def _under_todays_rule(
    contract: Contract, earlier: Mapping[str, Contract | None], before: Contract | None
) -> Contract | None:
    """The decision on its questions' earlier runs. A question with none keeps today's."""
    assert contract.decision
    if not any(earlier.values()):
        return None
    uses = {
        name: replace(earlier[name] or used, needs_labels=False)
        for name, used in contract.decision.uses.items()
    }
    versions = [owner.dataset_version for owner in (before, *earlier.values()) if owner]
    return replace(
        contract,
        path=before.path if before else contract.path,
        decision=replace(contract.decision, uses=uses),
        dataset_version=next(filter(None, versions), None),
    )
