"""Builders for runs and contracts."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats

from jev_calibration import CalibrationError, evaluate
from jev_calibration.metrics.registry import registry
from jev_calibration.stats.tally import Design, Tally

TEN_BINS = {"method": "equal_width", "count": 10}
CHOICE = {"type": "choice", "criteria": ["a", "b"]}
ANSWER = {"type": "choice", "choice": "a", "confidence": 0.8, "probabilities": {"a": 0.9, "b": 0.1}}
INTENT = {"type": "choice", "name": "intent"}


def choice(score, right=True, **more):
    """A row whose answer is `a`."""
    answer = {"type": "choice", "choice": "a", "confidence": score}
    return {"expected": "a" if right else "b", "actual": answer, **more}


def picked(probabilities, gold, **more):
    """A row whose answer is the likeliest option, with TypeSafe's confidence."""
    answer, even = max(probabilities, key=probabilities.get), 1 / len(probabilities)
    confidence = round((probabilities[answer] - even) / (1 - even), 6)
    actual = {"type": "choice", "choice": answer, "confidence": confidence}
    return {"expected": gold, "actual": actual | {"probabilities": probabilities}, **more}


def rated(probabilities, gold, **more):
    """A Score's row, from the probability of each level."""
    mean = round(sum(level * share for level, share in enumerate(probabilities)), 6)
    shares = {str(level): share for level, share in enumerate(probabilities)}
    actual = {"type": "score", "score": mean, "confidence": 0.5, "probabilities": shares}
    return {"expected": gold, "actual": actual, **more}


def noul(score, yes, **more):
    return {"expected": yes, "actual": {"type": "noul", "noul": score}, **more}


def failed(**more):
    return {"expected": "a", "actual": None, "error": "timeout", **more}


def block(score, cases, right, **more):
    """`cases` rows at one score, of which the first `right` are right."""
    return [choice(score, place < right, **more) for place in range(cases)]


def answered(score, cases, right):
    """Gold is always `a`, so that only the answers differ between runs."""
    return [
        {"expected": "a", "actual": {"choice": "ab"[place >= right], "confidence": score}}
        for place in range(cases)
    ]


def noul_block(score, cases, yes, **more):
    return [noul(score, place < yes, **more) for place in range(cases)]


def marks(text):
    """`0.9+` is a right answer at 0.9, and `0.9-` a wrong one."""
    return [choice(float(mark[:-1]), mark[-1] == "+") for mark in text.split()]


def calibrated():
    """120 cases in four bins, with an ECE of 0.015."""
    return block(0.54, 30, 16) + block(0.69, 30, 21) + block(0.82, 30, 25) + block(0.93, 30, 27)


def inverted():
    """120 cases whose accuracy falls as the score rises."""
    return block(0.59, 30, 22) + block(0.73, 30, 21) + block(0.84, 30, 20) + block(0.95, 30, 19)


def numbered(rows):
    return [{"id": f"c{place:03}", **row} for place, row in enumerate(rows)]


def write_rows(path, rows):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_contract(folder, rows=None, stem="demo", **keys):
    """Write `<stem>.jev.yaml`, and `<stem>.jsonl` if there are rows. None leaves a key out."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if rows is not None:
        write_rows(folder / f"{stem}.jsonl", numbered(rows))
    defaults = {
        "name": stem,
        "version": 1,
        "question": {"type": "choice"},
        "run": f"{stem}.jsonl",
        "bins": TEN_BINS,
        "gates": {"ece": {"max": 0.05}},
    }
    contract = {key: value for key, value in (defaults | keys).items() if value is not None}
    path = folder / f"{stem}.jev.yaml"
    path.write_text(yaml.safe_dump(contract, sort_keys=False), encoding="utf-8")
    return path


def judge(rows, **keys):
    """Evaluate rows under a contract written to the current folder."""
    return evaluate(write_contract(".", rows, **keys))


def check(name, rows, limit, **keys):
    return judge(rows, gates={name: {registry()[name].bound: limit}}, **keys).checks[name]


def ids(*spans):
    return [f"c{place:03}" for span in spans for place in range(*span)]


def exact(hits, cases, alpha):
    """SciPy's Clopper-Pearson bounds."""
    return stats.binomtest(hits, cases).proportion_ci(1 - 2 * alpha)


def compare(before, after, **keys):
    write_rows("before.jsonl", numbered(before))
    return judge(after, **{"baseline": "before.jsonl"} | keys)


def tally_of(score, outcome, group=None, weight=None, yes_or_no=False):
    score = (np.array(score) * 1e9).round().astype(int)
    asserted = score >= 5e8 if yes_or_no else True
    return Tally.of(score, np.array(outcome), False, Design.of(group, weight), asserted)


def spread(blocks):
    """The scores and outcomes of blocks of a score, its cases and its hits."""
    score, cases, _ = zip(*blocks, strict=True)
    outcome = np.concatenate([np.arange(size) < hits for _, size, hits in blocks])
    return np.repeat(score, cases), outcome


def summary(result):
    return [(case.id, case.kind, case.score, case.wrong) for case in result.run]


def refusal(rows=None, **keys):
    with pytest.raises(CalibrationError) as caught:
        judge(rows, **keys)
    return str(caught.value)


def failing(result):
    return [check.name for check in result.checks if not check.passed]


def kinds(result):
    return [case.kind for case in result.run]


def git(*arguments):
    identity = [
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    return subprocess.run(
        ["git", *identity, *arguments], check=True, capture_output=True, text=True
    ).stdout


def commit():
    git("init", "-q", "-b", "main")
    git("add", "-A")
    git("commit", "-qm", "A change")
