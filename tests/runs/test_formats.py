"""Every format and shape gives the same result, and no file is misread in silence."""

import csv
import gzip
import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report_support import without_places
from support import (
    ANSWER,
    INTENT,
    block,
    choice,
    judge,
    summary,
    write_rows,
)

from jev_calibration import CalibrationError

pytestmark = pytest.mark.usefixtures("folder")

OPTIONS = ["billing", "010", "Rück, gabe", 'say "no"']


def table_text(rows, delimiter=","):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return stream.getvalue()


cases = st.dictionaries(
    st.sampled_from(["0", "000e76e3", "7", "007", "1e3"])
    | st.text("abé,;\"' 1", min_size=1, max_size=6).map(lambda text: f"x{text}x"),
    st.tuples(
        st.sampled_from([*OPTIONS, None]),
        st.sampled_from(OPTIONS),
        st.integers(0, 100),
        st.sampled_from([None] * 5 + ["time\nout"]),
    ),
    min_size=1,
    max_size=25,
)


@given(cases)
def test_the_same_cases_in_every_format_give_the_same_report(cases):
    native, flat = [], []
    for id, (gold, label, score, error) in cases.items():
        parts = {"choice": label, "confidence": score / 100, "probabilities": {label: 0.7}}
        native.append(
            {"id": id, "expected": gold, "actual": None if error else parts, "error": error}
        )
        flat.append(
            {"i": id, "gold": gold, "pred": label, "conf": score / 100, "top": 0.7, "error": error}
        )
    fields = {
        "id": "i",
        "expected": "gold",
        "choice": "pred",
        "confidence": "conf",
        "probability": "top",
    }
    write_rows("native.jsonl", native)
    write_rows("shards/a.jsonl", native[:3])
    Path("shards/b.jsonl.gz").write_bytes(
        gzip.compress(write_rows("rest", native[3:]).read_bytes())
    )
    write_rows("bare.jsonl", [row | {"expected": None} for row in native])
    write_rows("gold.jsonl", flat[::-1])
    Path("list.json").write_text(json.dumps({"runs": {"v1.2": native}}, indent=1))
    Path("keyed.json").write_text(
        json.dumps({row["id"]: {k: v for k, v in row.items() if k != "id"} for row in native})
    )
    Path("flat.csv").write_bytes(table_text(flat).encode())
    Path("flat.tsv.gz").write_bytes(gzip.compress(table_text(flat, "\t").encode()))
    Path("cells.csv").write_bytes(
        table_text([row | {"actual": json.dumps(row["actual"])} for row in native]).encode()
    )
    pq.write_table(pa.Table.from_pylist(native), "native.parquet")
    narrow = pa.Table.from_pylist(flat)
    pq.write_table(narrow.set_column(3, "conf", narrow["conf"].cast(pa.float32())), "flat.parquet")
    runs = [
        "native.jsonl",
        "shards/*",
        {"path": "bare.jsonl", "labels": {"path": "gold.jsonl", "id": "i", "expected": "gold"}},
        {"path": "list.json", "rows": "runs.v1.2"},
        "keyed.json",
        "cells.csv",
        "native.parquet",
        *({"path": path, "fields": fields} for path in ("flat.csv", "flat.tsv.gz", "flat.parquet")),
    ]
    question = {"type": "choice", "criteria": OPTIONS}
    reports = [without_places(judge(None, run=run, question=question)) for run in runs]
    for report in reports:
        for check in report["checks"]:
            del check["line"]
        assert report == reports[0]


RESPONSE = {
    "model": "jev-1.14.0",
    "answers": {"mood": {"type": "noul", "noul": 0.1}, "intent": ANSWER},
}
BARE = {key: value for key, value in ANSWER.items() if key != "confidence"}
SHAPES = [
    {"actual": ANSWER},
    {"actual": RESPONSE},
    {"actual": {"success": True, "result": RESPONSE}},
    {"actual": {"result": {"result": RESPONSE}}},
    {
        "actual": {
            "answers": {"intent": BARE},
            "providerMetadata": {"typesafe": {"confidence": {"intent": 0.8, "mood": 0.1}}},
        }
    },
    {
        "actual": {
            "answers": {"intent": BARE},
            "providerMetadata": {"typesafe": {"confidence": 0.8}},
        }
    },
    {"actual": RESPONSE["answers"]},
    {"actual": ANSWER, "type": "ticket", "confidence": 0.1, "choice": "z"},
    {"actual": json.dumps(ANSWER)},
    RESPONSE,
    ANSWER,
]


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_answer(shape):
    # Enough rows to pass from the slow first block to the fast ones.
    result = judge([{"expected": "a", **shape}] * 600, question=INTENT)
    assert {case[1:] for case in summary(result)} == {("valid", 0.9, False)}
    assert result.diagnosis.other_signal.ece == pytest.approx(0.2)


def test_shapes_that_first_appear_late_in_a_file_are_seen():
    late = [{"expected": "a", **shape} for shape in SHAPES] + [
        choice(0.8, error="late"),
        choice(0.8, edited=True),
    ]
    rows = [row for each in late for row in (*block(0.8, 7000, 7000), each)]
    result = judge(rows, question=INTENT)
    assert (result.population.valid, result.ece, result.models) == (
        len(rows) - 2,
        0.2,
        ["jev-1.14.0"],
    )


def test_a_response_is_read_for_its_model_and_its_question():
    rows = [{"expected": "a", "model": "jev-latest", "actual": RESPONSE}]
    assert judge(rows, question=INTENT).models == ["jev-1.14.0"]
    with pytest.raises(
        CalibrationError, match=r"demo.jsonl:1: .* several questions \(mood, intent\)"
    ):
        judge(rows)
    with pytest.raises(
        CalibrationError, match=r"no row has an answer to 'intnet'.*actual.answers.intent"
    ):
        judge(rows, question=INTENT | {"name": "intnet"})


def test_a_gateways_boolean_is_a_noul():
    row = {
        "expected": "yes",
        "actual": {"answers": {"q": {"type": "boolean", "probability": 0.97}}},
    }
    assert judge([row] * 600, question={"type": "noul"}).ece == 0.03


def test_a_row_that_where_drops_may_hold_anything():
    rows = [{"kind": "row", "expected": "a", "answers": {"q": ANSWER}}] * 600
    rows += [{"kind": "summary", "answers": {"total": 600, "ok": 600}}]
    assert judge(rows, run={"path": "demo.jsonl", "where": {"kind": "row"}}).population.valid == 600


def test_where_and_position():
    rows = [
        {"kind": "header", "conf": "n/a"},
        {"kind": "row", "label": "a", "pred": "a", "conf": 0.9, "t": 0.0},
    ]
    write_rows("run.jsonl", rows * 2)
    fields = {"id": "$position", "expected": "label", "choice": "pred", "confidence": "conf"}
    result = judge(
        None, run={"path": "run.jsonl", "where": {"kind": "row", "t": 0.0}, "fields": fields}
    )
    assert [(case.id, case.source) for case in result.run] == [
        ("0", "run.jsonl:2"),
        ("1", "run.jsonl:4"),
    ]
    with pytest.raises(CalibrationError, match=r"keeps 0 of the 4 rows\. In them, kind is"):
        judge(None, run={"path": "run.jsonl", "where": {"kind": "rows"}, "fields": fields})


@pytest.mark.parametrize(
    "field", ["id", "expected", "actual", "confidence", "error", "split", "model", "time"]
)
def test_a_mapped_field_that_no_row_has_lists_those_that_are_there(field):
    with pytest.raises(
        CalibrationError, match=r"'nowhere'.*fields there are: id, expected, actual, actual.type"
    ):
        judge([choice(0.9)], run={"path": "demo.jsonl", "fields": {field: "nowhere"}})


def test_a_mapped_field_may_always_be_null():
    assert (
        judge(
            [choice(0.9, err=None)], run={"path": "demo.jsonl", "fields": {"error": "err"}}
        ).accuracy
        == 1
    )
