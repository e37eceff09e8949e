"""The example project does what its README says."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "example_project"


def test_its_contracts_hold(example):
    result = example.runpytest("--jev-calibration")
    assert result.ret == pytest.ExitCode.OK
    assert result.stdout.str().count("checks passed") == 3


def test_the_candidate_is_caught(example):
    result = example.runpytest("--jev-calibration", "candidate/support-intent.jev.yaml")
    result.assert_outcomes(failed=7, passed=9)
    result.stdout.fnmatch_lines(["*confusions*billing → returns*"])


def test_a_reworded_question_is_stale(example):
    questions = example.path / "support_router/questions.py"
    questions.write_text(questions.read_text().replace("Which team", "Which desk"))
    result = example.runpytest("--jev-calibration", "calibration/support-intent.jev.yaml")
    assert result.parseoutcomes()["failed"] == 1
    result.stdout.fnmatch_lines(
        ["contract: the question changed*jev-calibration record*", "*+*Which desk*"]
    )


def test_its_runs_are_those_that_the_script_writes(example):
    runs = sorted(path.relative_to(EXAMPLE) for path in EXAMPLE.rglob("*.jsonl"))
    for run in runs:
        (example.path / run).unlink()
    subprocess.run([sys.executable, "scripts/simulate.py"], check=True)
    assert len(runs) == 6
    for run in runs:
        assert (example.path / run).read_text("utf-8") == (EXAMPLE / run).read_text("utf-8")
