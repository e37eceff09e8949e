"""Any input ends in a result or in our own error, and damage never turns a red run green.

HYPOTHESIS_PROFILE=long runs many more examples.
"""

import copy
import gzip
import io
import json
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from report_support import html_of, json_of, markdown_of, report_of
from support import block, numbered, write_contract, write_rows

from jev_calibration import CalibrationError, evaluate
from jev_calibration.cli.main import main
from jev_calibration.reports.terminal import failure_lines, summary_lines
from jev_calibration.sources.typed_json import TypedDecoder

ROWS = numbered(
    block(0.7, 20, 8, split="heldout", time="2027-01-01")
    + block(0.95, 20, 6, split="heldout", group="g")
)
CONTRACT = {
    "name": "demo",
    "version": 1,
    "question": {"type": "choice", "name": "q", "criteria": ["a", "b"]},
    "run": {
        "path": "demo.jsonl",
        "where": {"split": "heldout"},
        "fields": {"id": "id"},
        "labels": {"path": "demo.jsonl"},
    },
    "bins": {"method": "equal_width", "count": 4, "min_cases": 5},
    "automation": {"threshold": 0.9, "exclude": ["b"], "cost": {"error": 5, "review": 1}},
    "decide": "measured",
    "gates": {name: {"max": 0.1} for name in ("ece", "ordering", "cost", "automation_gap")}
    | {"cases": {"min": 2}, "brier_skill": {"min": 0}},
    "slices": {"day": {"field": "time", "window": "day", "gates": {"auroc": {"min": 0.5}}}},
    "baseline": "demo.jsonl",
    "regression": {"ece": 0, "automation_error": 0},
}
WORDS = [
    *(
        "a",
        "b",
        "0",
        "1",
        "q",
        "id",
        "actual",
        "expected",
        "answers",
        "result",
        "choice",
        "score",
        "noul",
        "level",
        "legend",
    ),
    *(
        "type",
        "confidence",
        "probability",
        "probabilities",
        "error",
        "split",
        "group",
        "time",
        "model",
        "meta",
        "certified",
    ),
    *(
        "",
        ".",
        "..",
        "/",
        "$position",
        "{",
        "[1]",
        '{"a": 1}',
        "85%",
        "²",
        "1e999",
        "9" * 5000,
        "\0",
        "\ud800",
        'a"b',
        "jevkit",
    ),
]
words = st.sampled_from(WORDS)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.floats(0, 1)
    | words
    | st.text("ab01.\n é", max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=6,
)


@st.composite
def altered(draw, document):
    """Replace, add or remove values anywhere in a document."""
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 3))):
        node = document
        while node:
            key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
            if isinstance(node[key], dict | list) and draw(st.integers(0, 4)):
                node = node[key]
                continue
            action = draw(st.sampled_from(["replace", "replace", "add", "remove"]))
            if action == "remove":
                del node[key]
            else:
                node[draw(words) if action == "add" and isinstance(node, dict) else key] = draw(
                    values
                )
            break
    return document


@st.composite
def damaged(draw, data):
    """Cut a file short, or overwrite, drop or repeat a few of its bytes."""
    start = draw(st.integers(0, len(data) - 1))
    end = min(start + draw(st.integers(0, 12)), len(data))
    noise = draw(
        st.binary(max_size=4)
        | st.sampled_from([b'"', b",", b"\n", b"{", b"}", b"9", b"\r", data[start:end] * 2])
    )
    return data[:start] if draw(st.integers(0, 5)) == 0 else data[:start] + noise + data[end:]


def encodings():
    lines = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
    table = "id,expected,choice,confidence\n" + "".join(
        f"{row['id']},{row['expected']},a,{row['actual']['confidence']}\n" for row in ROWS
    )
    parquet = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(ROWS), parquet)
    return {
        "run.jsonl": lines,
        "run.jsonl.gz": gzip.compress(lines, mtime=0),
        "run.json": json.dumps({row["id"]: row for row in ROWS}, indent=1).encode(),
        "run.csv": table.encode(),
        "run.parquet": parquet.getvalue(),
    }


ENCODINGS = encodings()


def verdict(contract):
    """Whether it passed, once every renderer has had the result."""
    with suppress(CalibrationError):
        result = evaluate(contract)
        assert json_of(result)["passed"] == result.passed
        assert html_of(result)
        assert markdown_of(result)
        assert summary_lines(report := report_of(result), 1)
        assert all(failure_lines(report, check, 1) for check in report.checks)
        return result.passed
    return False


@given(st.data())
def test_any_contract(tmp_path, data):
    write_rows(tmp_path / "demo.jsonl", ROWS)
    texts = altered(CONTRACT).map(lambda each: yaml.safe_dump(each).encode())
    (tmp_path / "demo.jev.yaml").write_bytes(
        data.draw(texts | damaged(yaml.safe_dump(CONTRACT).encode()))
    )
    # The run is so overconfident that only a contract that has lost or raised `ece` can pass.
    if verdict(tmp_path / "demo.jev.yaml"):
        result = evaluate(tmp_path / "demo.jev.yaml")
        limit = result.contract.limit_of("ece")
        assert limit is None or result.checks["ece"].interval[0] <= limit


ANSWERS = {
    "choice": {"choice": "a", "confidence": 0.9, "probabilities": {"a": 0.9, "b": 0.1}},
    "score": {
        "score": 1,
        "level": 1,
        "confidence": 0.9,
        "probabilities": {"0": 0.1, "1": 0.9},
        "legend": {"0": "a", "1": "b"},
    },
    "noul": {"type": "noul", "noul": 0.9},
}


@pytest.mark.parametrize("primitive", ANSWERS)
@given(st.data())
def test_any_row_reads_the_same_on_the_slow_and_the_fast_path(tmp_path, primitive, data):
    answer = data.draw(
        st.sampled_from([ANSWERS[primitive], {"answers": {"q": ANSWERS[primitive]}}])
    )
    row = {
        "id": "x",
        "expected": 1 if primitive != "choice" else "a",
        "actual": answer,
        "meta": {"a": 1},
    }
    odd = data.draw(altered(row))
    filler = [row | {"id": place, "padding": "x" * 12_000} for place in range(4)]
    slices = {"by": {"field": "meta.a", "gates": {"ece": {"max": 0.1}}}}
    question = {"type": primitive, **data.draw(st.sampled_from([{}, {"name": "q"}]))}
    contract = write_contract(tmp_path, question=question, slices=slices)
    write_rows(tmp_path / "demo.jsonl", [*filler, row])
    with patch.object(TypedDecoder, "fast", autospec=True, side_effect=TypedDecoder.fast) as fast:
        evaluate(contract)
    assert fast.call_args.args[2][-1] == len(filler) + 1
    outcomes = []
    for rows in ([filler[0], odd, *filler[1:]], [*filler, odd]):
        write_rows(tmp_path / "demo.jsonl", rows)
        try:
            result = evaluate(contract)
            outcomes.append((result.population, result.metrics))
        except CalibrationError:
            outcomes.append(None)
    assert outcomes[0] == outcomes[1]
    assert not verdict(contract)


@pytest.mark.parametrize("name", ENCODINGS)
@given(st.data())
def test_a_damaged_run_is_no_greener(tmp_path, name, data):
    (tmp_path / name).write_bytes(data.draw(damaged(ENCODINGS[name])))
    assert not verdict(write_contract(tmp_path, run=name))


@given(st.data())
def test_a_locked_run_is_green_only_while_it_is_intact(data):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        contract, run = write_contract(".", block(0.9, 40, 36)), Path("demo.jsonl")
        assert main(["freeze", str(contract)]) == 0
        intact = run.read_bytes()
        run.write_bytes(data.draw(damaged(intact)))
        if verdict(contract):
            assert run.read_bytes().split() == intact.split()


@given(st.data())
def test_init_writes_a_contract_that_loads_or_none(data):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        flat = {"i": 1, "label": "a", "pred": "a", "conf": 0.5, "probs": {"a": 0.5}}
        row = data.draw(altered(data.draw(st.sampled_from([flat, ROWS[0]]))))
        write_rows(
            "run.jsonl", [row, *data.draw(st.sampled_from([[], [flat | {"i": 2}], ROWS[1:3]]))]
        )
        if main(["init", "run.jsonl"]) == 0:
            assert evaluate("run.jev.yaml").population.rows
        else:
            assert not Path("run.jev.yaml").exists()
