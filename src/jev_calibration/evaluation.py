"""From a contract to its result."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jev_calibration.checks.comparison import Comparison, Earlier
from jev_calibration.checks.metric import Metric
from jev_calibration.checks.regression import judge_regression
from jev_calibration.checks.sample import Sample
from jev_calibration.checks.slices import judge_slice, split_by
from jev_calibration.checks.standing import contract_check, leakage_check
from jev_calibration.checks.table import metric_table
from jev_calibration.checks.verdict import Risk, judge_gates
from jev_calibration.contract.load import read_contract
from jev_calibration.contract.model import Contract, Folder
from jev_calibration.errors import CalibrationError
from jev_calibration.lock import lock_file, read_lock
from jev_calibration.result import Result
from jev_calibration.runs.population import read_run
from jev_calibration.runs.run import Run
from jev_calibration.runs.source import RowReader

if TYPE_CHECKING:
    from jev_calibration.git import Ref


def load_contract(
    path: str | os.PathLike[str],
    *,
    metrics: Iterable[Metric] = (),
    root: Path | None = None,
    strict: bool = True,
) -> Contract:
    """Read a contract. Messages name files from `root`, by default the current folder.

    Without `strict`, a gate that none of `metrics` provides is no error.
    """
    path = Path(os.path.normpath(Path(path).absolute()))
    return read_contract(
        path, Folder(path.parent, root or Path.cwd()), metric_table(metrics), strict=strict
    )


def evaluate(
    contract: Contract | str | os.PathLike[str],
    *,
    metrics: Iterable[Metric] = (),
    readers: Mapping[str, RowReader] | None = None,
    baseline: "str | Ref | None" = None,
) -> Result:
    """Judge a contract's run. `baseline` is a git ref, which replaces the contract's own baseline.

    Raises CalibrationError if the contract or the run cannot be read.
    """
    metrics = list(metrics)
    if not isinstance(contract, Contract):
        contract = load_contract(contract, metrics=metrics)
    if isinstance(baseline, str):
        from jev_calibration.git import Ref

        baseline = Ref(baseline, contract.folder.path)
    table = metric_table(metrics)
    run = read_run(contract, readers)
    earlier = (
        _at_ref(baseline, contract, table, readers)
        if baseline
        else _own_baseline(contract, readers)
    )
    return judge_run(contract, run, table, earlier)


def judge_run(
    contract: Contract, run: Run, table: Mapping[str, Metric], earlier: Earlier | None
) -> Result:
    sample = Sample(contract, run)
    gates = contract.named_gates(regression=earlier is not None)
    significant = sum(gate.decide == "significant" for gate in gates.values())
    checks = [
        contract_check(contract, run, earlier.lock if earlier else None),
        leakage_check(contract, run),
        *judge_gates(sample, contract.gates, table, significant),
    ]
    slices = {each.name: split_by(sample, each) for each in contract.slices}
    checks += [
        judge_slice(
            each.name_of(gate),
            gate,
            table[gate.metric],
            slices[each.name],
            Risk.of(gate, significant),
        )
        for each in contract.slices
        for gate in each.gates
    ]
    if earlier is None:
        return Result(sample, checks, table, slices)
    comparison = None
    if earlier.contract and earlier.run is not None:
        comparison = Comparison(sample, earlier.source, earlier.contract, earlier.run)
    checks += [
        judge_regression(name, gate, earlier, comparison, Risk.of(gate, significant))
        for name, gate in gates.items()
        if name.startswith("regression.")
    ]
    return Result(sample, checks, table, slices, earlier.source, comparison)


def _at_ref(
    ref: "Ref",
    contract: Contract,
    table: Mapping[str, Metric],
    readers: Mapping[str, RowReader] | None,
) -> Earlier:
    try:
        with ref.contract_before(contract, table) as old:
            if old is not None:
                run = _baseline_run(old, contract, readers)
                return Earlier(ref.name, old, run, read_lock(lock_file(old)))
    except CalibrationError as error:
        return Earlier(ref.name, error=str(error))
    if own := _own_baseline(contract, readers):
        return replace(own, source=f"{own.source} (the contract is new since {ref.name})")
    return Earlier(ref.name)


def _own_baseline(contract: Contract, readers: Mapping[str, RowReader] | None) -> Earlier | None:
    if (baseline := contract.baseline) is None:
        return None
    source = contract.folder.name_of(contract.folder.path / baseline.path)
    run = replace(contract.run, path=baseline.path)
    before = replace(contract, run=run, dataset_version=baseline.dataset_version)
    try:
        return Earlier(source, before, _baseline_run(before, contract, readers))
    except CalibrationError as error:
        return Earlier(source, error=str(error))


def _baseline_run(before: Contract, now: Contract, readers: Mapping[str, RowReader] | None) -> Run:
    question = before.question
    if question.type != now.question.type:
        raise CalibrationError(
            f"it is a {question.type} and this is a {now.question.type}. Give the contract a new "
            "name and file."
        )
    if question.type == "choice":
        # The baseline may have chosen among options that have since been removed.
        question = replace(question, criteria=None)
    automation = before.automation or now.automation
    return read_run(replace(before, question=question, automation=automation, slices=()), readers)
