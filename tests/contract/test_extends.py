"""Shared defaults, and failures that are accepted for a while."""

import json
from datetime import date, timedelta
from pathlib import Path

import jsonschema
import pytest
import yaml
from report_support import json_of
from support import block, calibrated, inverted, judge, numbered, refusal, write_rows

from jev_calibration import CalibrationError, evaluate, load_contract
from jev_calibration.cli.schema import schema_text

pytestmark = pytest.mark.usefixtures("folder")

DEFAULTS = """\
name: never-inherited
version: 1
automation: {threshold: 0.9, exclude: [b]}
baseline: runs/old.jsonl
gates:
  ece: {max: 0.05}
  ordering: {max: 0.05, decide: significant}
"""
FOUR_LINES = "extends: ../defaults.yaml\nname: demo\nquestion: {type: choice}\nrun: demo.jsonl\n"


def extending(more="", defaults=DEFAULTS):
    Path("defaults.yaml").write_text(defaults)
    write_rows("team/demo.jsonl", numbered(inverted()))
    write_rows("runs/old.jsonl", numbered(inverted()))
    Path("team/demo.jev.yaml").write_text(FOUR_LINES + more)
    return "team/demo.jev.yaml"


def error_of(path):
    with pytest.raises(CalibrationError) as caught:
        load_contract(path)
    return str(caught.value)


def test_four_lines_make_a_contract_whose_checks_point_at_the_defaults():
    result = evaluate(extending())
    assert (result.contract.name, result.baseline.source) == ("demo", "runs/old.jsonl")
    assert (result.checks["ece"].passed, result.checks["ece"].file, result.checks["ece"].line) == (
        False,
        "defaults.yaml",
        6,
    )
    jsonschema.validate(yaml.safe_load(FOUR_LINES + "gates: {ece: off}"), json.loads(schema_text()))


def test_mappings_merge_and_all_else_is_replaced_or_turned_off():
    contract = load_contract(
        extending(
            "automation: {exclude: [a]}\nbaseline: off\ngates: {ece: off, ordering: {max: 0.2}, "
            "brier: off}\n"
        )
    )
    [gate] = [gate for gate in contract.gates if gate.kind == "gate"]
    assert (gate.name, gate.limit, gate.decide, gate.file) == (
        "ordering",
        0.2,
        "significant",
        "team/demo.jev.yaml",
    )
    assert (contract.automation.threshold, contract.automation.exclude, contract.baseline) == (
        0.9,
        ["a"],
        None,
    )


def test_off_and_false_are_still_values_in_a_mapping_or_a_filter():
    extending()
    Path("team/demo.jev.yaml").write_text(
        FOUR_LINES.replace(
            "demo.jsonl", "{path: demo.jsonl, fields: {group: off}, where: {test: false}}"
        )
    )
    run = load_contract("team/demo.jev.yaml").run
    assert (run.fields.group, run.where) == ("off", {"test": "false"})


def test_defaults_may_extend_others_but_not_themselves():
    Path("base").mkdir()
    Path("base/all.yaml").write_text("split: test\ndataset: cases.csv\n")
    contract = load_contract(extending(defaults=f"extends: base/all.yaml\n{DEFAULTS}"))
    assert (contract.split, contract.dataset.path) == ("test", "../base/cases.csv")
    Path("base/all.yaml").write_text("extends: ../defaults.yaml\n")
    assert error_of("team/demo.jev.yaml").startswith(
        "base/all.yaml:1: '../defaults.yaml' ends up extending itself"
    )


def test_errors_point_at_the_file_that_wrote_the_key():
    assert error_of(extending(defaults=DEFAULTS + "  acuracy: {min: 0.5}\n")).startswith(
        "defaults.yaml:8: unknown gate"
    )
    assert error_of(extending("gates: {ece: {max: 5}}\n")).startswith(
        "team/demo.jev.yaml:5: the limit"
    )
    Path("defaults.yaml").unlink()
    assert error_of("team/demo.jev.yaml").startswith("team/demo.jev.yaml:1: extends names")


def accepting(up_to, days=0):
    return {"up_to": up_to, "until": date.today() + timedelta(days), "why": "A fix is under way."}


@pytest.mark.parametrize(
    ("accept", "passes", "words"),
    [
        (accepting(0.2, 1), True, "A fix is under way"),
        (accepting(0.1, 1), False, "only as far as 0.1"),
        (accepting(0.2, -1), False, "only until"),
    ],
)
def test_a_known_failure_has_a_ceiling_and_a_date(accept, passes, words):
    result = judge(inverted(), gates={"ece": {"max": 0.05, "accept": accept}})
    entry = json_of(result)["checks"][-1]
    assert (result.passed, entry["passed"], bool(entry["accepted"])) == (passes,) * 3
    assert words in entry["message"]
    assert entry["case_ids"]


def test_only_what_was_measured_and_failed_is_accepted():
    gate = {"max": 0.05, "accept": accepting(1, 1)}
    assert judge(calibrated(), gates={"ece": gate}).checks["ece"].accepted is None
    assert not judge(block(0.9, 40, 30), gates={"ordering": gate}).passed
    assert "cannot be accepted" in refusal(calibrated(), gates={"failure_rate": gate})
    assert "until is required" in refusal(
        calibrated(), gates={"ece": {"max": 0, "accept": {"up_to": 1, "why": "x"}}}
    )
