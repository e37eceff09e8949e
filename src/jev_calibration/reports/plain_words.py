"""What checks and figures mean, for a reader who has not met them before."""

from typing import Literal

from jev_calibration.reports.model import CheckEntry, Report

Certainty = Literal["certain", "may be noise", "not judged"]

MEANINGS = {
    "ece": "the mean gap between scores and outcomes; 0 is best",
    "brier": "the mean squared error of the scores; 0 is best",
    "brier_skill": "how far the scores beat the base rate; 0 is no better",
    "auroc": "how well scores sort the outcomes; 0.5 is chance, 1 is best",
    "coverage": "the share of cases that are automated",
    "automation_error": "the share of automated cases that are wrong",
    "recall": "the share of true yes cases that are caught",
    "accuracy": "the share of answers that are right",
}
JARGON = {"ece": "ECE", "brier": "Brier", "brier_skill": "Brier skill", "auroc": "AUROC"}
NOT_CALIBRATION = (
    "Drift compares the traffic with its reference. It is not a calibration check, and says "
    "nothing of whether answers are right"
)

_BROKEN = {
    "contract": "The run does not match its contract",
    "leakage": "Cases leak between splits",
    "reading": "The run is misread",
    "sampling": "The labels do not stand for the traffic",
    "cases": "There are too few cases",
    "excluded_rate": "Too many rows are left out",
    "failure_rate": "Too many calls failed",
    "ece": "Scores do not mean what they say",
    "bin_gap": "Some scores do not mean what they say",
    "ordering": "Higher scores do worse than lower ones",
    "automation_gap": "Automated answers are surer than they should be",
    "accuracy": "Too few answers are right",
    "recall": "Too few of a label's cases are caught",
    "miss_rate": "Too many of a label's cases are missed",
    "precision": "An answer is wrong too often",
    "distance": "Answers are too far from gold",
    "brier": "Scores are far from the outcomes",
    "brier_skill": "Scores add little to the base rate",
    "auroc": "Scores do not sort the outcomes",
    "coverage": "Too few cases are automated",
    "automation_error": "Too many automated cases are wrong",
    "cost": "Errors and reviews cost too much",
    "flip_rate": "Answers change when asked again",
    "latency": "Calls are too slow",
    "spend": "Calls cost too much",
    "drift": "The traffic changed",
}
_WORSENED = {
    "cases": "Cases of the baseline are gone",
    "failure_rate": "More calls fail than before",
    "accuracy": "Fewer answers are right than before",
    "overconfidence": "Scores claim more than before",
    "brier": "Scores fit the outcomes worse than before",
    "ece": "Scores are less calibrated than before",
    "automation_error": "Automation errs more than before",
    "coverage": "Fewer cases are automated than before",
    "latency": "Calls are slower than before",
    "spend": "Calls cost more than before",
}


def headline(check: CheckEntry) -> str:
    """What a failed check found, with no figure."""
    if check.value is None:
        return "It could not be judged"
    if check.kind == "regression":
        return _WORSENED.get(check.metric, "It is worse than before")
    if certainty(check) == "may be noise" and check.decide == "certified":
        return "The run cannot show that the limit holds"
    return _BROKEN.get(check.metric, "It is past its limit")


def certainty(check: CheckEntry) -> Certainty:
    """Of a failed check. One with no interval, such as a count, is as certain as its figure."""
    if check.value is None:
        return "not judged"
    return "certain" if check.evidence in (None, "breach") else "may be noise"


def by_certainty(report: Report) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {"certain": [], "may be noise": [], "not judged": []}
    for check in report.failed:
        names[certainty(check)].append(check.name)
    return {kind: own for kind, own in names.items() if own}


def term_of(check: CheckEntry) -> str:
    """A sentence on the check's figure, if its name does not explain it."""
    if check.metric == "drift":
        return f"{NOT_CALIBRATION}."
    return f"{JARGON[check.metric]} is {MEANINGS[check.metric]}." if check.metric in JARGON else ""


def glossary(report: Report) -> str:
    if report.metrics.get("ece") is None:
        return ""
    return (
        "ECE is the scores' mean gap from the outcomes, and Brier their squared error (0 is best). "
        "AUROC is how well they sort the outcomes (0.5 is chance, 1 is best)."
    )
