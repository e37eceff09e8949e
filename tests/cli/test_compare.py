"""`jev-calibration compare`."""

import json
import sys
from pathlib import Path

import pytest
from fake_jev import choice_answer
from recording_support import (
    CONTRACT,
    LOCK,
    QUESTION,
    RUN,
    cases,
    jev_fixture,  # noqa: F401
    project,
    record,
)
from support import answered, numbered, write_contract, write_rows

from jev_calibration.cli.main import main

pytestmark = pytest.mark.usefixtures("folder")


def dev(rows, **more):
    return [row | {"split": "dev"} | more for row in rows]


@pytest.fixture
def compare(capsys):
    def run(*arguments):
        capsys.readouterr()
        return main(["compare", CONTRACT, *arguments]), *capsys.readouterr()

    return run


@pytest.fixture
def entries(compare):
    """Compares runs that are given as rows, and gives the JSON."""

    def run(own, *candidates, **keys):
        write_contract(".", own, **keys)
        names = [
            str(write_rows(f"try{place}.jsonl", numbered(rows)))
            for place, rows in enumerate(candidates)
        ]
        code, output, error = compare(*names, "--format", "json")
        assert code == 0, error
        return json.loads(output)

    return run


def verdicts(entries):
    return [entry["verdict"] for entry in entries[1:]]


def test_each_candidate_gets_its_figures_and_verdict(entries):
    found = entries(*(dev(answered(0.8, 200, right)) for right in (160, 190, 161, 120)))
    assert [entry["name"] for entry in found] == ["demo", "try0.jsonl", "try1.jsonl", "try2.jsonl"]
    assert [entry["metrics"]["accuracy"] for entry in found] == [0.8, 0.95, 0.805, 0.6]
    assert verdicts(found) == ["better", "unclear", "worse"]
    change = found[1]["changes"]["accuracy"]
    assert 0 < change["interval"][0] < change["value"] == 0.15 < change["interval"][1]
    assert found[3]["reasons"][0].startswith("regression.accuracy: accuracy went from 80.0% to 60")


def test_the_risk_is_shared_among_the_candidates(entries):
    own, gain = dev(answered(0.8, 200, 160)), dev(answered(0.8, 200, 167))
    assert verdicts(entries(own, gain)) == ["better"]
    assert verdicts(entries(own, gain, *[own] * 9)) == ["unclear"] * 10


def test_better_scores_alone_make_a_candidate_better(entries):
    assert verdicts(entries(dev(answered(0.5, 200, 180)), dev(answered(0.9, 200, 180)))) == [
        "better"
    ]


def test_a_candidate_that_leaves_cases_out_is_worse(entries):
    own, easy = dev(answered(0.8, 200, 120)), dev(answered(0.8, 150, 150))
    assert verdicts(entries(own, easy)) == ["worse"]


def test_only_the_split_counts_whatever_the_gate_on_cases_asks(entries):
    own = dev(answered(0.8, 100, 80)) + dev(answered(0.8, 500, 400), split="heldout")
    unsplit = answered(0.8, 100, 80) + answered(0.8, 500, 500)
    found = entries(own, unsplit, gates={"cases": {"min": 500}, "ece": {"max": 0.05}})
    assert (found[1]["metrics"]["accuracy"], found[1]["verdict"]) == (0.8, "unclear")


def test_coverage_is_compared_at_the_contracts_error(entries):
    own = dev(answered(0.95, 100, 100) + answered(0.6, 100, 60))
    sharper = dev(answered(0.95, 160, 160) + answered(0.1, 40, 0))
    keys = {"automation": {"threshold": 0.9}, "gates": {"automation_error": {"max": 0.05}}}
    found = entries(own, sharper, **keys)
    assert [entry["metrics"]["coverage_at_equal_error"] for entry in found] == [0.5, 0.8]
    assert found[1]["changes"]["coverage_at_equal_error"]["interval"][0] > 0.1


def test_latency_and_spend_take_the_gates_settings(entries):
    rows = answered(0.8, 200, 160)
    own, dear = (dev(rows, latency_ms=n, input_tokens=10 * n) for n in (100, 300))
    found = entries(own, dear, gates={"spend": {"max": 9, "price": 2}})
    assert (found[1]["metrics"]["latency"], found[1]["metrics"]["spend"]) == (300, 6)
    changes = found[1]["changes"]
    assert (changes["latency"]["value"], changes["spend"]["value"]) == (200, pytest.approx(4))


def test_a_run_with_only_confidence_is_compared_on_that(entries):
    plain = dev(answered(0.8, 100, 80))
    full = [row | {"actual": row["actual"] | {"probability": 0.9}} for row in plain]
    assert [entry["metrics"]["ece"] for entry in entries(full, plain)] == [0, 0]


def test_row_order_does_not_matter(compare):
    rows = answered(0.95, 100, 96) + answered(0.6, 100, 60)
    write_contract(".", [row | {"split": "dev", "group": n // 4} for n, row in enumerate(rows)])
    candidate, outputs = numbered(rows[::-1]), []
    for order in (candidate, candidate[::-1]):
        write_rows("try.jsonl", order)
        outputs.append(compare("try.jsonl", "--format", "json"))
    assert outputs[0] == outputs[1]


def test_the_table(compare):
    write_contract(".", dev(answered(0.8, 200, 160)))
    write_rows("try.jsonl", numbered(dev(answered(0.8, 200, 190))))
    code, output, notes = compare("try.jsonl")
    assert (code, notes) == (0, "")
    assert output.startswith("demo: 200 valid cases in split dev")
    assert "try.jsonl: better\n" in output
    # Bonett and Price: 30/202 ± 1.96·√((32/202 − (30/202)²)/202).
    assert "accuracy 80.0% 95.0% +15.0 pt +9.8 to +19.9" in " ".join(output.split())


def test_choosing_on_the_gated_cases_is_called_flattering(compare):
    write_contract(".", answered(0.8, 100, 80))
    assert "flatter" in compare("demo.jsonl")[2]


@pytest.mark.parametrize(
    ("rows", "candidate", "message"),
    [
        (dev(answered(0.8, 100, 80)), "typo.jsonl", "there is no file 'typo.jsonl'"),
        (dev(answered(0.8, 100, 80)), "no_such_app:QUESTION", "cannot import no_such_app"),
        (dev(answered(0.8, 100, 80)), "model=", "names no model"),
        (dev(answered(0.8, 10, 8)), "demo.jsonl", "10 valid cases are in both runs"),
        (dev(answered(0.8, 100, 80), split="heldout"), "demo.jsonl", "Set --split to one of"),
    ],
)
def test_bad_input_is_an_error(compare, rows, candidate, message):
    write_contract(".", rows)
    code, output, error = compare(candidate)
    assert (code, output) == (1, "")
    assert message in error


@pytest.fixture
def recorded(jev):
    """A recorded project, in which only the wording `Which desk, really?` gets any case right."""
    rows = cases(100)
    project([row | {"split": "dev" if n < 40 else "heldout"} for n, row in enumerate(rows)])
    jev.answer = lambda call: choice_answer("ab", "ba"["really" in call.question["instructions"]])
    questions = {
        "BETTER": QUESTION | {"instructions": "Which desk, really?"},
        "YES": {"type": "noul"},
    }
    Path("desk_app.py").write_text(
        "print('loading')\n" + "".join(f"{name} = {sent}\n" for name, sent in questions.items())
    )
    sys.path.insert(0, str(Path.cwd()))
    jev.answer, wording = (lambda call: choice_answer("ab", "ab"[call.state[-1] > "4"])), jev.answer
    assert record() == 0
    jev.answer = wording
    jev.calls.clear()
    return jev


def test_questions_and_models_are_recorded_on_the_split_and_paid_for_once(recorded, compare):
    before = RUN.read_bytes(), LOCK.read_bytes()
    arguments = "desk_app:BETTER", "model=jev-1.15.0", "--format", "json"
    code, output, notes = compare(*arguments)
    assert code == 0, notes
    assert verdicts(json.loads(output)) == ["better", "worse"]
    assert sorted(call.state for call in recorded.calls) == sorted(
        [row["state"] for row in cases(40)] * 2
    )
    assert {call.body["model"] for call in recorded.calls} == {"jev-1.14.0", "jev-1.15.0"}
    assert "40 cases asked" in notes
    assert "secret" not in output + notes
    assert compare(*arguments)[1] == output
    assert len(recorded.calls) == 80
    assert (RUN.read_bytes(), LOCK.read_bytes()) == before


@pytest.mark.parametrize("other", ["typo.jsonl", "desk_app:YES", "desk_app:ABSENT"])
def test_nothing_is_paid_for_if_a_candidate_is_wrong(recorded, compare, other):
    assert compare("desk_app:BETTER", other)[0] == 1
    assert recorded.calls == []
