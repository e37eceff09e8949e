"""What every output must say of how its verdict came about."""

import re

import pytest
from report_support import alarming_log, every_text, html_of, report_of, terminal_of, traffic
from support import (
    block,
    calibrated,
    commit,
    compare,
    inverted,
    judge,
    noul_block,
    numbered,
    write_contract,
    write_rows,
)

from jev_calibration import evaluate
from jev_calibration.reports import diagrams, trends

pytestmark = pytest.mark.usefixtures("folder")


def assert_all_say(result, *passages):
    for text in every_text(result):
        assert [passage for passage in passages if passage not in text] == []


def test_fields_and_assumptions():
    rows = [{"gold": "ab"[place % 10 == 0], "pick": "a", "sure": 0.8} for place in range(100)]
    run = {
        "path": "demo.jsonl",
        "fields": {"expected": "gold", "choice": "pick", "confidence": "sure"},
    }
    question = {"type": "choice", "criteria": ["a", "b"]}
    result = judge(rows, run=run, question=question, signal="probability")
    [assumption] = report_of(result).assumptions
    said = ("expected from gold", "choice from pick", "confidence from sure")
    assert_all_say(result, *said, assumption.replace("`", ""))
    assert "assumed" in terminal_of(result, -1)


def test_both_models_even_in_the_shortest_output():
    before, after = ([row | {"model": model} for row in calibrated()] for model in ("old", "new"))
    result = compare(before, after)
    assert_all_say(result, "new; the baseline came from old")
    assert "the baseline came from old" in terminal_of(result, -1)


def test_the_pinned_baseline():
    write_rows("anchor.jsonl", numbered(calibrated()))
    contract = write_contract(".", calibrated(), baseline="anchor.jsonl")
    commit()
    assert_all_say(evaluate(contract, baseline="main"), "anchor.jsonl, 120 paired cases")


def test_a_skipped_check_is_never_a_pass():
    write_contract(".", calibrated(), stem="first")
    commit()
    result = evaluate(write_contract(".", calibrated()), baseline="main")
    assert_all_say(result, "checks passed, ", " skipped", "the contract is new since main")
    for text in every_text(result):
        assert set(re.findall(r"(\w+) regression\.\w+ skipped", text)) in ({"skip"}, {"skipped"})
    assert "passed checks in words" in html_of(result)
    assert "<dt>regression" not in html_of(result)


def test_an_accepted_failure():
    accept = {"up_to": 0.2, "until": "2999-01-01", "why": "the new queue"}
    result = judge(inverted(), gates={"ece": {"max": 0.05, "accept": accept}})
    assert_all_say(result, "7 checks passed, 1 accepted as failing", "2999-01-01: the new queue")
    assert "the new queue" in " ".join(terminal_of(result, -1).split())


def test_recall_of_a_yes_or_no_and_the_meaning_of_figures():
    result = judge(noul_block(0.1, 100, 10) + noul_block(0.9, 100, 90), question={"type": "noul"})
    for text in every_text(result):
        assert re.search(r"[Rr]ecall 90.0%", text)
        assert "0.5 is chance" in text


def test_a_sampled_log():
    assert_all_say(
        alarming_log(),
        "1,800 labelled cases, worth 1,800 effective cases, represent 7,200 cases",
        "new model: jev-2 from 2026-W09",
    )


def test_the_trend_marks_the_limit_the_start_of_the_trouble_and_the_new_model():
    report = report_of(alarming_log())
    chart = trends.trend(report, report.failed[0])
    eighth_week = diagrams.LEFT + (diagrams.RIGHT - diagrams.LEFT) * 7 / 12
    assert [mark.breach for mark in chart.marks] == [False] * 7 + [True] * 5
    assert [chart.began, *chart.new_models] == pytest.approx([eighth_week] * 2, abs=0.1)
    assert chart.limit == chart.y(0.15)
    assert {"began in 2026-W09", "jev-2"} < {label.text for _, label in chart.labels}
    assert html_of(report).count('class="diagram trend"') == 1


def test_a_window_that_waits_for_labels_is_a_gap_in_the_trend():
    days = {"2026-01-05": "a", "2026-01-12": "a", "2026-01-19": None, "2026-01-26": "a"}
    rows = [
        row for day, gold in days.items() for row in block(0.9, 40, 40, time=day, expected=gold)
    ]
    report = report_of(judge(rows, monitor={"gates": {"accuracy": {"min": 0.5}}}))
    [check] = [check for check in report.checks if check.kind == "monitor"]
    assert [len(curve.split()) for curve in trends.trend(report, check).curves] == [2, 1]


def test_drift_is_not_called_calibration():
    write_contract(".", traffic(1000, lambda *_: 0), stem="normal")
    rows = block(0.99, 300, 0, expected=None, time="2026-01-05")
    monitor = {"reference": "normal.jev.yaml", "gates": {"drift": {"max": 0.05}}}
    result = judge(rows, gates=None, monitor=monitor)
    assert_all_say(result, "The traffic changed in 2026-W02", "It is not a calibration check")
    assert_all_say(result, "300 not picked for labels; excluded: none")
    assert not any("ECE" in text for text in every_text(result))


def test_a_bin_that_is_crowded_still_has_its_count_if_it_is_the_largest():
    rows = block(0.97, 20, 10) + block(0.98, 15, 14) + block(0.99, 15, 15) + block(1, 211, 208)
    result = judge(block(0.1, 20, 2) + rows, bins={"method": "equal_width", "count": 100})
    assert "226" in [label.text for label in diagrams.reliability(report_of(result)).counts]
