"""The one list of cases: how it is merged, what it shows of each, and where a state may go."""

import json
import re
from xml.etree import ElementTree

import pytest
from report_support import (
    MARKUP,
    every_text,
    five_failures,
    misrouted,
    report_of,
    terminal_of,
)
from support import answered, block, compare, write_contract

from jev_calibration.reports.listing import list_cases

pytestmark = pytest.mark.usefixtures("folder")

GATES = {"ece": {"max": 0.05}, "accuracy": {"min": 0.95}, "brier": {"max": 0.01}}


def test_a_cut_list_has_the_worst_of_each_check_and_still_counts_them_all():
    result = five_failures()
    named = {check.name: check.case_ids for check in result.checks if not check.passed}
    listing = list_cases(result, 10)
    shown = {listed.case.id: listed.named_by for listed in listing.cases}
    assert (len(shown), listing.named) == (10, len(set().union(*named.values())))
    assert all(ids[0] in shown for ids in named.values())
    assert shown == {id: [name for name, ids in named.items() if id in ids] for id in shown}


def test_a_case_is_listed_once_but_junit_and_json_keep_each_checks_ids(pytester):
    write_contract(pytester.path, block(0.99, 40, 30), gates=GATES)
    result = pytester.runpytest("--jev-calibration-report=out", "--junitxml=junit.xml")
    assert result.stdout.str().count("c039") == 1
    assert (pytester.path / "out/demo.md").read_text().count("c039") == 1
    failures = ElementTree.parse(pytester.path / "junit.xml").iter("failure")
    assert ["demo.jsonl:40" in failure.text for failure in failures] == [True] * 3
    checks = json.loads((pytester.path / "out/demo.json").read_text())["checks"]
    assert sum("c039" in check["case_ids"] for check in checks) == 3


def test_a_regressed_case_has_its_earlier_record_beside_todays():
    before, after = answered(0.91, 200, 200), answered(0.97, 200, 170)
    before[199] = {"expected": "c", "actual": {"choice": "c", "confidence": 0.55}}
    for text in every_text(compare(before, after), 1):
        assert "c199 demo.jsonl:200 0.97 b a 0.55 c c" in text


def test_a_decision_shows_the_answers_behind_each_wrong_action():
    report = report_of(misrouted())
    case = report.listing.cases[0].case
    assert case.answers.startswith("team ")
    for text in every_text(report):
        row = f"{case.id} {case.source} {case.answer} {case.expected}"
        assert re.search(f"{row} (answers: )?{re.escape(case.answers)}", text)
    assert "ECE" not in terminal_of(report)


@pytest.mark.parametrize("options", [[], ["--jev-calibration-show-state"]], ids=["hidden", "shown"])
@pytest.mark.parametrize("spread", [[], ["-n1"]], ids=["serial", "xdist"])
def test_a_state_is_in_the_terminal_and_the_page_only_when_asked_for(
    pytester, monkeypatch, options, spread
):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    rows = block(0.99, 40, 40) + [
        row for text in MARKUP for row in block(0.99, 1, 0, state=f"SECRET {text}")
    ]
    write_contract(pytester.path, rows)
    arguments = ("--jev-calibration-report=out", "--junitxml=junit.xml", *options, *spread)
    output = pytester.runpytest(*arguments).stdout.str()
    written = [
        *pytester.path.glob("out/*"),
        *pytester.path.glob("*.xml"),
        *pytester.path.glob("*.md"),
    ]
    holding = [file.name for file in written if "SECRET" in file.read_text()]
    assert len(written) >= 5
    assert (holding, output.count("SECRET")) == (
        (["demo.html"], len(MARKUP)) if options else ([], 0)
    )
    assert not re.search(r"^\s*::|##\[|[\x1b\u202e]", output, re.MULTILINE)


def test_asking_for_states_that_are_not_there_says_so(pytester):
    write_contract(pytester.path, block(0.99, 40, 30))
    result = pytester.runpytest("--jev-calibration", "--jev-calibration-show-state")
    result.stdout.fnmatch_lines(["  No state was found for these cases*"])
