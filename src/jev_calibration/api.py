"""From a contract to its result."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from jev_calibration.contract.load import read_contract
from jev_calibration.contract.model import Contract
from jev_calibration.history.baseline import baseline_at, own_baseline
from jev_calibration.history.drift import find_drift
from jev_calibration.loading import Readers, open_sources
from jev_calibration.metrics.metric import Metric
from jev_calibration.metrics.registry import registry
from jev_calibration.metrics.sample import Sample
from jev_calibration.paths import Folder
from jev_calibration.result import Result
from jev_calibration.runs.population import read_run

if TYPE_CHECKING:
    from jev_calibration.history.git import Ref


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
    folder = Folder(path.parent, root or Path.cwd())
    return read_contract(path, folder, registry(metrics), strict=strict)


def evaluate(
    contract: Contract | str | os.PathLike[str],
    *,
    metrics: Iterable[Metric] = (),
    readers: Readers = None,
    baseline: "str | Ref | None" = None,
) -> Result:
    """Judge a contract's run. `baseline` is a git ref, which replaces the contract's own baseline.

    Raises CalibrationError if the contract or the run cannot be read.
    """
    known = registry(metrics := list(metrics))
    if not isinstance(contract, Contract):
        contract = load_contract(contract, metrics=metrics)
    if isinstance(baseline, str):
        from jev_calibration.history.git import Ref

        baseline = Ref(baseline, contract.folder.path)
    sources = open_sources(contract, readers)
    run = read_run(contract, sources)
    earlier, lock = (
        baseline_at(baseline, contract, known, readers)
        if baseline
        else (own_baseline(contract, readers), None)
    )
    gates, drift = contract.gates_in_force(ref=bool(baseline)), find_drift(contract, run, lock)
    result = Result(Sample(contract, run), gates, known, drift, earlier)
    result.sources = sources
    return result
