"""Which rows count, and the inputs that must never be green."""

import json
from pathlib import Path

import pytest
from support import (
    block,
    calibrated,
    choice,
    failed,
    judge,
    noul,
    numbered,
    write_contract,
    write_rows,
)

from jev_calibration import CalibrationError, evaluate

pytestmark = pytest.mark.usefixtures("folder")

CHOICE = {"type": "choice", "criteria": ["a", "b"]}
LEVELS = {"type": "score", "criteria": ["low", "mid", "high"]}


def refusal(rows=None, **keys):
    with pytest.raises(CalibrationError) as caught:
        judge(rows, **keys)
    return str(caught.value)


def kinds(result):
    return [case.kind for case in result.run]


def test_most_calls_failed():
    result = judge([failed()] * 285 + block(0.8, 15, 12))
    assert result.checks["ece"].passed
    assert [check.name for check in result.checks if not check.passed] == ["cases", "excluded_rate"]
    assert "15 of 300 rows are valid cases (285 failed)" in result.checks["cases"].message
    assert len(result.checks["excluded_rate"].case_ids) == 285


@pytest.mark.parametrize("rows", [[failed()] * 300, [{"expected": "a", "actual": None}] * 300, []])
def test_no_valid_case(rows):
    result = judge(rows)
    assert not any(result.checks[name].passed for name in ("cases", "excluded_rate", "ece"))
    assert (result.population.failed, result.ece, result.bins) == (len(rows), None, [])


def test_a_glob_that_matches_nothing():
    assert "runs/*.jsonl: no file matches, so there are 0 cases" in refusal(run="runs/*.jsonl")


@pytest.mark.parametrize(
    "score", [float("nan"), float("inf"), 1.7, -0.1, True, None, "high", [0.5], 10**400]
)
@pytest.mark.parametrize("line", [2, 900])
def test_a_bad_score_names_file_line_and_case(score, line):
    rows = block(0.9, 1000, 900)
    rows[line - 1] = choice(score)
    assert refusal(rows).startswith(f"demo.jsonl:{line}: case 'c{line - 1:03}': ")


def test_a_missing_score_points_to_the_other_signal():
    row = {"expected": "a", "actual": {"choice": "a", "probabilities": {"a": 1}}}
    assert "set `signal: probability`" in refusal([row])
    assert judge([row], signal="probability").ece == 0
    assert "noul is missing" in refusal(
        [{"expected": True, "actual": {"type": "noul"}}], question={"type": "noul"}
    )


def test_nan_outside_a_score_does_no_harm():
    nan = float("nan")
    result = judge([choice(0.9, latency=nan, error=nan), choice(nan, error="timeout")])
    assert kinds(result) == ["valid", "failed"]


def test_a_repeated_id_names_both_lines():
    message = refusal([choice(0.9, id=7), choice(0.9), choice(0.8, id="7")])
    assert message.startswith("demo.jsonl:3: case '7': this id is already at demo.jsonl:1")


def test_a_truncated_last_line():
    contract = write_contract(".", block(0.9, 2000, 1800))
    Path("demo.jsonl").write_bytes(Path("demo.jsonl").read_bytes()[:-20])
    with pytest.raises(CalibrationError, match=r"demo.jsonl:2000: this line is not valid JSON"):
        evaluate(contract)


def test_each_kind_is_counted():
    def answer(**parts):
        return {
            "expected": "a",
            "actual": {"type": "choice", "choice": "a", "confidence": 0.5} | parts,
        }

    rows = {
        "valid": [choice(0.9), choice(0.9, error=""), choice(0.9, error=None, edited=False)],
        "failed": [failed(), {"expected": "a"}, choice(0.9, error={"message": "overloaded"})],
        "invalid": [
            answer(confidence=0, probabilities={}),
            answer(type="score"),
            answer(choice="z"),
            answer(choice=None),
            answer(probabilities={"b": 1}),
        ],
        "unlabelled": [choice(0.9) | {"expected": None}, choice(0.9) | {"expected": " "}],
        "edited": [answer(confidence=None) | {"edited": True}],
    }
    result = judge([row for each in rows.values() for row in each], question=CHOICE)
    assert kinds(result) == [kind for kind, each in rows.items() for _ in each]
    assert result.checks["excluded_rate"].value == 11 / 14
    assert [case.note for case in result.run][3:7] == [
        "timeout",
        "no answer",
        "overloaded",
        "empty distribution",
    ]


def test_unknown_gold_is_an_error():
    message = refusal(
        [choice(0.9), choice(0.9) | {"expected": "biling"}],
        question={"type": "choice", "criteria": ["a", "billing"]},
    )
    assert "demo.jsonl:2: case 'c001': the gold label 'biling'" in message
    assert "Did you mean 'billing'?" in message
    assert "'maybe' is not an option" in refusal([noul(0.5, "maybe")], question={"type": "noul"})


def test_only_the_contracts_split_counts():
    rows = (
        block(0.9, 3, 3, split="dev") + block(0.9, 2, 2, split="Heldout ") + [failed(split="dev")]
    )
    population = judge(rows).population
    assert (population.rows, population.valid, population.failed, population.other_splits) == (
        6,
        2,
        0,
        4,
    )
    assert "no row is in the split 'test'. It has: dev, Heldout" in refusal(rows, split="test")


def test_a_slip_in_a_splits_name_drops_no_row():
    rows = [
        choice(0.9, split=split) for split in ("heldout", "Held-out", "heldout.", "v1.1", "v11")
    ]
    assert (judge(rows).population.valid, judge(rows, split="v11").population.valid) == (3, 1)


def test_a_row_that_lost_its_split_is_not_dropped_in_silence():
    assert "demo.jsonl:2: case 'c001': this row has no split" in refusal(
        [choice(0.9, split="heldout"), failed()]
    )


def test_leakage():
    rows = [
        choice(0.9, id="x", split="dev"),
        choice(0.9, id="x", split="heldout"),
        choice(0.9, id="y", split="dev", group="u"),
        choice(0.9, id="z", split="heldout", group="u"),
        choice(0.9, id="v", split="heldout", group="t"),
        choice(0.9, id="w", split="heldout", group="t"),
    ]
    leakage = judge(rows).checks["leakage"]
    assert (leakage.passed, leakage.value, leakage.case_ids) == (False, 3, ["x", "y", "z"])
    assert judge(rows[3:]).checks["leakage"].passed


@pytest.mark.parametrize(
    ("more", "keys", "problem"),
    [
        ({"contract_version": "1.1"}, {"version": "1.10"}, "contract_version 1.1, not 1.10"),
        ({"model": "jev-1.13.0"}, {"model": "jev-1.14.0"}, "the model jev-1.13.0, not jev-1.14.0"),
        ({"model": "jev-latest"}, {"model": "jev-1.14.0"}, "has no lock"),
        ({}, {"model": "jev-1.14.0"}, "has no lock"),
        ({"model": "jev-1.14.0", "contract_version": 1}, {"model": "jev-1.14.0"}, None),
    ],
)
def test_rows_must_be_the_contracts(more, keys, problem):
    check = judge([row | more for row in calibrated()], **keys).checks["contract"]
    assert check.passed == (problem is None)
    assert (problem or "no row names another") in check.message


def test_several_models_fail_but_a_failed_call_names_none():
    rows = [choice(0.9, model="jev-1.14.0"), failed(model="jev-latest")]
    assert judge(rows).checks["contract"].passed
    assert (
        "several models"
        in judge([*rows, choice(0.9, model="jev-1.13.0")]).checks["contract"].message
    )


@pytest.mark.parametrize(
    ("answer", "level", "probability"),
    [
        ({"score": 1.0, "probabilities": {"2": 0.5, "1": 0, "0": 0.5}}, "low", 0.5),
        ({"score": 1.7, "probabilities": [0.1, 0.1, 0.8]}, "high", 0.8),
        ({"probabilities": {"high": 0.4, "mid": 0.4, "low": 0.2}}, "mid", 0.4),
        ({"level": 1, "probabilities": {"0": 0.6, "1": 0.4}}, "mid", 0.4),
        ({"choice": "High", "probabilities": {"0": 0.6, "2": 0.4}}, "high", 0.4),
        ({"level": 2, "probabilities": {"low": 0.7, "high": 0.3}}, "high", 0.3),
        ({"score": 2, "probability": 0.7}, "high", 0.7),
        ({"score": "mid", "probability": 0.7}, "mid", 0.7),
    ],
)
def test_a_scores_level(answer, level, probability):
    index = LEVELS["criteria"].index(level)
    rows = [
        {"expected": gold, "actual": answer} for gold in (level, index, str(index), (index + 1) % 3)
    ]
    cases = list(judge(rows, question=LEVELS, signal="probability").run)
    assert [(case.answer, case.score) for case in cases] == [(level, probability)] * 4
    assert [case.wrong for case in cases] == [False, False, False, True]


def test_a_mean_score_alone_names_no_level():
    rows = [
        {"expected": 1, "actual": {"score": 1.14, "confidence": 0.6}},
        {"expected": 1, "actual": {"type": "score", "confidence": 0, "probabilities": {}}},
    ]
    assert kinds(judge(rows, question=LEVELS)) == ["invalid", "invalid"]


def test_levels_come_from_the_legend_or_must_be_listed():
    answer = {"confidence": 0.6, "probabilities": {"0": 0.2, "1": 0.8}}
    legend = {"legend": {"0": "calm", "1": "angry"}}
    assert (
        judge(
            [{"expected": "angry", "actual": answer | legend}], question={"type": "score"}
        ).accuracy
        == 1
    )
    assert "List the levels" in refusal(
        [{"expected": "angry", "actual": answer}], question={"type": "score"}
    )


def test_levels_that_are_named_by_numbers():
    answer = {"confidence": 0.6, "probabilities": {"0": 0.1, "1": 0.8, "2": 0.1}}
    question = {"type": "score", "criteria": ["1", "2", "3"]}

    def rows(*golds):
        return [{"expected": gold, "actual": answer} for gold in golds]

    for golds in ((2, 3), ("2", "3"), (1, 0), ("1", "0"), ("2", "1")):
        assert [case.wrong for case in judge(rows(*golds), question=question).run] == [False, True]
    assert "a level's name or its index" in refusal(rows(2, 1), question=question)
    assert "'3' is not an option" in refusal(rows(1, 3), question={"type": "score"})


@pytest.mark.parametrize("gold", ["biling", "N/A"])
def test_a_slip_in_gold_is_caught_by_the_distribution(gold):
    answer = {
        "choice": "billing",
        "confidence": 0.6,
        "probabilities": {"billing": 0.8, "other": 0.2},
    }
    assert "is not an option" in refusal([{"expected": gold, "actual": answer}])
    assert judge([{"expected": "returns", "actual": answer}]).accuracy == 0


def test_a_slip_in_exclude_is_caught():
    rows = [
        {"expected": "1.0", "actual": {"choice": label, "confidence": 1}} for label in (1, "other")
    ]
    assert "Did you mean 'other'?" in refusal(rows, automation={"threshold": 1, "exclude": "othr"})
    assert judge(rows, automation={"threshold": 1, "exclude": "unseen"}).accuracy == 0.5


def test_an_error_is_cut_where_a_response_body_starts():
    [case] = judge([failed(error='HTTP 422: {"detail": {"input": "my IBAN"}}')]).run
    assert case.note == "HTTP 422: ..."


def test_a_run_and_its_labels_must_agree_on_splits():
    write_rows(
        "gold.jsonl",
        numbered([{"expected": "a", "split": split} for split in ("heldout", "dev", None)]),
    )
    result = judge(
        block(0.9, 3, 3, split="heldout"), run={"path": "demo.jsonl", "labels": "gold.jsonl"}
    )
    assert result.checks["leakage"].case_ids == ["c001"]


def test_one_row_does_not_name_the_model_for_all():
    rows = [choice(0.9, model="jev-1.14.0"), choice(0.9)]
    assert "has no lock" in judge(rows, model="jev-1.14.0").checks["contract"].message


def test_a_nouls_gold_in_each_spelling():
    golds = [True, "true", "Yes", 1, "1", 1.0, False, "FALSE", " no", 0, "0"]
    result = judge([noul(0.9, gold) for gold in golds], question={"type": "noul"})
    assert [case.expected for case in result.run] == ["yes"] * 6 + ["no"] * 5


@pytest.mark.parametrize("criteria", [{}, {"criteria": ["Café", "US", "us"]}])
def test_labels_match_loosely_unless_that_merges_options(criteria):
    pairs = [("Café", " cafe\u0301. "), ("US", "US"), ("us", "us"), ("US", "us")]
    rows = [
        {"expected": gold, "actual": {"choice": answer, "confidence": 0.9}}
        for answer, gold in pairs
    ]
    question = {"type": "choice"} | criteria
    assert [case.wrong for case in judge(rows, question=question).run] == [
        False,
        False,
        False,
        True,
    ]
    assert "'Us' is not an option" in refusal(
        [*rows, rows[1] | {"expected": "Us"}], question=question
    )


def test_gold_keyed_by_question():
    rows = [
        choice(0.9) | {"expected": {"intent": "a", "mood": 1}},
        choice(0.9) | {"expected": {"mood": 1}},
    ]
    assert kinds(judge(rows, question={"type": "choice", "name": "intent"})) == [
        "valid",
        "unlabelled",
    ]
    assert "several questions (intent, mood)" in refusal(rows)
    assert judge([choice(0.9) | {"expected": {"intent": "a"}}]).accuracy == 1


def test_labels_are_joined_by_id():
    Path("gold.csv").write_text("Ticket,Team,language\n7,b,de\n000e76e3,a,en\nlost,a,de\n")
    rows = [choice(0.9, id=id) for id in ("000e76e3", 7, "extra")]
    run = {"path": "demo.jsonl", "labels": {"path": "gold.csv", "id": "ticket", "expected": "team"}}
    result = judge(rows, run=run)
    assert [(case.id, case.kind, case.wrong, case.source) for case in result.run] == [
        ("000e76e3", "valid", False, "demo.jsonl:1"),
        ("7", "valid", True, "demo.jsonl:2"),
        ("extra", "unlabelled", False, "demo.jsonl:3"),
        ("lost", "failed", False, "gold.csv:4"),
    ]
    assert result.where(language="de").population.failed == 1


def test_faults_in_a_labels_file_name_its_line():
    run = {"path": "demo.jsonl", "labels": "gold.json"}
    Path("gold.json").write_text('{"c000": "a",\n"c000": "b"}')
    assert "gold.json:2: case 'c000': this id is already at gold.json:1" in refusal(
        [choice(0.9)], run=run
    )
    Path("gold.json").write_text('{"other": "a",\n"c000": "z"}')
    assert "gold.json:2: case 'c000': the gold label 'z'" in refusal(
        [choice(0.9)], run=run, question=CHOICE
    )


def test_a_labels_file_can_hold_the_splits():
    write_rows(
        "gold.jsonl",
        numbered(
            [{"expected": "a", "split": split} for split in ("heldout", "dev", "dev", "heldout")]
        ),
    )
    population = judge(
        block(0.9, 2, 2), run={"path": "demo.jsonl", "labels": "gold.jsonl"}
    ).population
    assert (population.valid, population.failed, population.other_splits) == (1, 1, 2)


def test_ids_whose_hashes_collide_are_still_told_apart(monkeypatch):
    monkeypatch.setattr("jev_calibration.runs.ids.hash", lambda text: 1, raising=False)
    Path("gold.json").write_text(json.dumps({"c002": "a", "c001": "b", "c009": "a"}))
    result = judge(block(0.9, 3, 3), run={"path": "demo.jsonl", "labels": "gold.json"})
    assert [(case.kind, case.wrong) for case in result.run] == [
        ("unlabelled", False),
        ("valid", True),
        ("valid", False),
        ("failed", False),
    ]
