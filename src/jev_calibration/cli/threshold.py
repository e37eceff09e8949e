"""`jev-calibration threshold`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from msgspec.structs import replace

from jev_calibration.api import load_contract
from jev_calibration.arrays import HALF, ONE
from jev_calibration.checks.judgement import Judgement
from jev_calibration.cli.console import say
from jev_calibration.contract.gates import INTEGRITY_CHECKS
from jev_calibration.contract.model import Contract
from jev_calibration.errors import CalibrationError, quoted
from jev_calibration.figures import figure, limit_figure
from jev_calibration.history.drift import find_drift
from jev_calibration.loading import load_run
from jev_calibration.metrics.registry import registry
from jev_calibration.metrics.sample import Sample
from jev_calibration.runs.joining import split_key
from jev_calibration.stats.bounds import ALPHA
from jev_calibration.stats.tally import Tally
from jev_calibration.stats.threshold import fewest_cases, lowest_threshold
from jev_calibration.text import counted


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("contract", metavar="CONTRACT", type=Path)
    parser.add_argument(
        "--max-error", type=_rate, default=0.05, metavar="RATE", help="default: 0.05"
    )
    parser.add_argument("--split", default="dev", help="any split but the gated one (default: dev)")


def run(options: Namespace) -> int:
    if not 1e-9 <= options.max_error < 1:
        raise CalibrationError("--max-error must be above 0 and below 1. Write 5% as 0.05.")
    sample = _tuning_sample(load_contract(options.contract, strict=False), options.split)
    regions = _regions(sample.contract, sample.where(sample.run.eligible).tally)
    alpha, limit = ALPHA / len(regions), limit_figure(options.max_error, "percent")
    say(
        f"{counted(len(sample), 'valid case')} in split {options.split}; error of at most {limit}, "
        "with 95% confidence."
    )
    certified = False
    for key, cells in regions.items():
        found = lowest_threshold(cells, options.max_error, alpha)
        if found is None:
            least = fewest_cases(options.max_error, alpha)
            say(
                f"No {key} can be certified here. Even with no errors it takes {least:,} cases "
                "or more."
            )
            continue
        certified = True
        score = (
            min(ONE - found.confidence, HALF - ONE // 1000) if key == "no_at" else found.confidence
        )
        say(
            f"{key}: {score / ONE:g}",
            f"  coverage {figure(found.automated / len(sample), 'percent')} ({found.automated:,} "
            f"of {len(sample):,} cases)",
            f"  error {figure(found.wrong / found.automated, 'percent')} ({found.wrong:,} wrong), "
            f"at most {figure(found.error_bound, 'percent', options.max_error)}",
        )
    return 0 if certified else 1


def _rate(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _tuning_sample(contract: Contract, split: str) -> Sample:
    why = (
        "A threshold chosen on the gated cases would flatter the gate. Give other rows "
        f"`split: dev`, and the gated ones `split: {contract.split}`."
    )
    if split_key(split) == split_key(contract.split):
        raise CalibrationError(f"{quoted(split)} is the gated split. {why}")
    contract = replace(contract, split=split, slices=())
    run = load_run(contract)
    if run.split is None:
        raise CalibrationError(f"the run has no splits, so all of it is gated. {why}")
    sample, wanted = Sample(contract, run), (*INTEGRITY_CHECKS, "excluded_rate")
    gates = [gate for gate in contract.gates if gate.name in wanted]
    for check in Judgement(sample, gates, registry(), find_drift(contract, run)).checks:
        if not check.passed:
            raise CalibrationError(
                f"the {check.name} check fails on split {split}: {check.message}."
            )
    return sample


def _regions(contract: Contract, eligible: Tally) -> dict[str, Tally]:
    """The cases that each of the contract's thresholds could automate."""
    if contract.outcome.kind != "yes":
        return {"threshold": eligible}
    sides = {"yes_at": eligible[eligible.asserted], "no_at": eligible[~eligible.asserted]}
    used = [key for key in sides if getattr(contract.automation, key, None) is not None]
    return {key: sides[key] for key in used or sides}
