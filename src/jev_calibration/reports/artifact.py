"""The JSON artifact, which holds everything."""

from typing import Any

import msgspec

from jev_calibration.checks.check import Check, SliceValue
from jev_calibration.checks.comparison import Comparison
from jev_calibration.contract.model import Contract
from jev_calibration.result import Result, Unjudged
from jev_calibration.runs.run import Population
from jev_calibration.stats.binning import Bin

FORMAT = 1


def render_json(result: Result | Unjudged) -> bytes:
    return msgspec.json.format(msgspec.json.encode(artifact(result)), indent=1) + b"\n"


def artifact(result: Result | Unjudged) -> dict[str, Any]:
    if isinstance(result, Unjudged):
        return _unjudged(result)
    contract, diagnosis = result.contract, result.diagnosis
    return {
        "format": FORMAT,
        "passed": result.passed,
        "contract": _contract(contract.name, contract.file, contract),
        "signal": contract.signal,
        "models": result.models,
        "split": result.run.split,
        "binning": msgspec.to_builtins(contract.bins) | {"count": result.bin_count},
        "automation": msgspec.to_builtins(contract.automation),
        "population": msgspec.to_builtins(result.population),
        "left_out_by_where": result.run.dropped,
        "metrics": result.metrics,
        "intervals": result.intervals,
        "bins": [_bin(result, each) for each in result.bins],
        "checks": [_check(result, check) for check in result.checks],
        "top_bin_errors": result.top_bin_errors,
        "bottom_bin_successes": result.bottom_bin_successes,
        "diagnosis": {
            "confusions": msgspec.to_builtins(diagnosis.confusions),
            "other_signal": msgspec.to_builtins(diagnosis.other_signal),
            "eligible_bins": [_bin(result, each) for each in diagnosis.eligible_bins],
            "thresholds": msgspec.to_builtins(diagnosis.cutoffs),
            "labelled": msgspec.to_builtins(diagnosis.labelled),
        },
        "slices": {
            name: {
                value: [_bin(result, each) for each in sample.bins]
                for value, sample in values.items()
            }
            for name, values in result.slices.items()
        },
        "baseline": result.baseline
        and {"source": result.baseline} | _comparison(result, result.comparison),
    }


def _unjudged(result: Unjudged) -> dict[str, Any]:
    contract = result.contract
    names = (
        contract.check_lines(regression=contract.baseline is not None) if contract else ["contract"]
    )
    blank: dict[str, Any] = {
        "passed": False,
        "value": None,
        "limit": None,
        "interval": None,
        "evidence": None,
        "case_ids": [],
    }
    return {
        "format": FORMAT,
        "passed": False,
        "contract": _contract(result.name, result.file, contract),
        "error": result.error,
        "signal": contract and contract.signal,
        "models": [],
        "population": msgspec.to_builtins(Population()),
        "metrics": dict.fromkeys(("ece", "ece_noise_floor", "accuracy", "brier", "auroc")),
        "bins": [],
        "checks": [
            {"name": name, "message": f"not judged: {result.error}", **blank} for name in names
        ],
        "top_bin_errors": [],
        "bottom_bin_successes": [],
    }


def _contract(name: str, file: str, contract: Contract | None) -> dict[str, Any]:
    keys = ("version", "dataset_version", "state_version", "model", "provider")
    question = contract and contract.question.type
    return {"file": file, "name": name, "type": question} | {
        key: getattr(contract, key, None) for key in keys
    }


def _bin(result: Result, each: Bin) -> dict[str, Any]:
    keys = ("low", "high", "count", "hits", "mean_score", "observed", "gap", "sparse", "interval")
    return {key: getattr(each, key) for key in keys} | {"evidence": result.bin_evidence(each)}


def _check(result: Result, check: Check) -> dict[str, Any]:
    keys = (
        "name",
        "passed",
        "value",
        "limit",
        "bound",
        "decide",
        "interval",
        "evidence",
        "cases_needed",
        "message",
        "line",
    )
    entry = {key: getattr(check, key) for key in keys}
    if check.before is not None:
        entry |= {"before": check.before, "after": check.after}
    if check.details:
        entry["details"] = check.details
    if check.values:
        entry["values"] = [_value(each) for each in check.values]
    if not check.passed:
        entry["bins"] = [_bin(result, each) for each in check.bins]
    return entry | {"case_ids": check.case_ids}


def _value(value: SliceValue) -> dict[str, Any]:
    keys = ("name", "cases", "passed", "too_small", "value", "interval", "evidence")
    return {key: getattr(value, key) for key in keys} | {"case_ids": value.offenders.ids()}


def _comparison(result: Result, comparison: Comparison | None) -> dict[str, Any]:
    if comparison is None:
        return {"new": result.checks["regression.cases"].passed}
    return {
        "new": False,
        "paired": len(comparison),
        "bins": [_bin(result, each) for each in comparison.baseline_bins],
        "broken": comparison.broken.ids(),
        "fixed": comparison.fixed.ids(),
        "gold_changed": comparison.relabelled.ids(),
        "gone": comparison.gone.ids(),
        "loosened": comparison.loosened,
    }
