"""A git ref as the baseline."""

from pathlib import Path

import pytest
from history_support import freeze, regressions
from report_support import json_of
from support import answered, commit, git, numbered, write_contract, write_rows

from jev_calibration import CalibrationError, evaluate

pytestmark = pytest.mark.usefixtures("folder")

AUTOMATION = {"threshold": 0.85}


def test_a_ref_is_read_with_its_own_contract_and_leaves_the_work_tree_alone():
    rows = numbered(answered(0.9, 200, 180))
    write_rows("runs/old/a.jsonl", rows[:50])
    write_rows("runs/old/b.jsonl", rows[50:])
    slices = {"by": {"field": "answer", "gates": {"accuracy": {"min": 0.1}}}}
    gates = {
        "ece": {"max": 0.05},
        "accuracy": {"min": 0.8, "decide": "certified"},
        "brier": {"max": 0.3},
    }
    write_contract(
        "gates [1]", run="../runs/**/*.jsonl", gates=gates, slices=slices, automation=AUTOMATION
    )
    commit()
    git("rm", "-qr", "runs")
    gates = {
        "ece": {"max": 0.2},
        "accuracy": {"min": 0.7},
        "brier": {"max": 0.2},
        "excluded_rate": {"max": 0.5},
    }
    contract = write_contract(
        "gates [1]",
        answered(0.9, 200, 160),
        gates=gates,
        automation={"threshold": 0.5},
        regression={"accuracy": 0.01},
    )
    status = git("status", "--porcelain")
    result = evaluate(contract, baseline="main")
    assert git("status", "--porcelain") == status
    assert regressions(result) == ["regression.accuracy"]
    assert result.baseline.loosened == [
        "excluded_rate was loosened from max 0.05 to 0.5",
        "ece was loosened from max 0.05 to 0.2",
        "accuracy was loosened from min 0.8 to 0.7",
        "accuracy was loosened from `certified` to `measured`",
        "accuracy[by] was removed (its min was 0.1)",
        "regression.accuracy was loosened from max 0 to 0.01",
        "regression.overconfidence was removed (its max was 0)",
        "regression.brier was removed (its max was 0)",
        "regression.automation_error was removed (its max was 0)",
        "regression.failure_rate was removed (its max was 0)",
        "run.path changed from ../runs/**/*.jsonl to demo.jsonl",
        "automation.threshold changed from 0.85 to 0.5",
    ]


def test_the_refs_code_is_not_run():
    Path("trap.py").write_text("raise SystemExit('this ran')")
    write_contract(".", answered(0.9, 100, 90), question={"import": "trap:QUESTION"})
    commit()
    assert evaluate(write_contract("."), baseline="main").passed


def test_a_new_contract_is_new_and_a_moved_one_is_not():
    write_contract("old", answered(0.9, 100, 90))
    commit()
    new = evaluate(write_contract(".", answered(0.9, 100, 90), stem="fresh"), baseline="main")
    assert new.passed
    assert json_of(new)["baseline"].items() >= {"source": "main", "new": True}.items()
    own = write_contract(".", answered(0.9, 100, 70), stem="fresh", baseline="old/demo.jsonl")
    assert regressions(evaluate(own, baseline="main"))
    git("rm", "-qr", "old")
    assert regressions(evaluate(write_contract("moved", answered(0.9, 100, 70)), baseline="main"))


def test_dropped_cases_need_a_dataset_version_that_the_ref_did_not_have():
    rows = answered(0.9, 100, 90)
    write_contract(".", rows, dataset_version=1)
    commit()
    for version, passes in ((1, False), (2, True)):
        result = evaluate(write_contract(".", rows[:95], dataset_version=version), baseline="main")
        assert result.checks["regression.cases"].passed == passes


def test_deleting_the_lock_does_not_bless_a_stale_run():
    write_contract(".", answered(0.9, 100, 90), question={"type": "choice", "instructions": "Old"})
    freeze()
    commit()
    contract = write_contract(".", question={"type": "choice", "instructions": "New"})
    Path("demo.jev.lock").unlink()
    freeze()
    assert (
        "since the baseline the question changed"
        in evaluate(contract, baseline="main").checks["contract"].message
    )


def test_a_run_that_the_ref_lacks_is_red():
    write_contract(".")
    commit()
    result = evaluate(write_contract(".", answered(0.9, 100, 90)), baseline="main")
    assert "main:demo.jsonl: no file matches" in result.checks["regression.accuracy"].message


def test_a_bad_ref_or_a_shallow_clone_gives_the_remedy(folder):
    contract = write_contract(".", answered(0.9, 100, 90))
    commit()
    for ref in ("origin/main", "--all", ""):
        with pytest.raises(CalibrationError, match=r"git has no ref .*git fetch"):
            evaluate(contract, baseline=ref)
    git("clone", "-q", "--depth=1", folder.as_uri(), "shallow")
    with pytest.raises(CalibrationError, match=r"shallow clone.*fetch-depth: 0"):
        evaluate("shallow/demo.jev.yaml", baseline="origin/main")
