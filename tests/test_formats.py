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
from support import block, choice, judge, numbered, write_contract, write_rows

from jev_calibration import CalibrationError, evaluate
from jev_calibration.reports.artifact import artifact

pytestmark = pytest.mark.usefixtures("folder")

OPTIONS = ["billing", "010", "Rück, gabe", 'say "no"']
ANSWER = {"type": "choice", "choice": "a", "confidence": 0.8, "probabilities": {"a": 0.9, "b": 0.1}}
INTENT = {"type": "choice", "name": "intent"}


def read(name, content, question=None, **run):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return judge(None, run={"path": name, **run}, question=question or {"type": "choice"})


def summary(result):
    return [(case.id, case.kind, case.score, case.wrong) for case in result.run]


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
    reports = [artifact(judge(None, run=run, question=question)) for run in runs]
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
    assert {case[1:] for case in summary(result)} == {("valid", 0.8, False)}
    assert result.diagnosis.other_signal.ece == pytest.approx(0.1)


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


CLEAN = "id,expected,choice,confidence\nT-1,a,a,0.85\nT-2,b,a,0.5\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\nT-2", "\n\n  \n,,,\nT-2") + "\n\n",
        "Results, final\nexported;today\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("0.85", "85%").replace("0.5", '"50,0 %"'),
        CLEAN.replace("0.85", "8.5E-01").replace(",", " , "),
        CLEAN.replace("id,expected,choice,confidence", ' ID ,Expected,"CHOICE",Confidence '),
        CLEAN.replace("\n", ",\n").replace(",a,a", ",A ,a"),
    ],
)
def test_a_table_as_people_save_it(text):
    assert summary(read("run.CSV", text)) == [
        ("T-1", "valid", 0.85, False),
        ("T-2", "valid", 0.5, True),
    ]


def test_a_distribution_spread_over_columns():
    text = "id,expected,choice,probabilities.a,probabilities.B\n1,a,b,0.3,0.7\n"
    Path("run.csv").write_text(text)
    assert summary(judge(None, run="run.csv", signal="probability")) == [("1", "valid", 0.7, True)]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("run.csv", CLEAN.replace("0.5", "0,5"), "run.csv:3: this row has 5 cells"),
        ("run.csv", CLEAN[:-5], "run.csv:3: this row has 3 cells"),
        ("run.csv", CLEAN.replace("0.5", "50"), "run.csv:3: case 'T-2': confidence is '50'.*85%"),
        (
            "run.csv",
            "Title\n" + CLEAN.replace("T-1", '"T\n1"').replace("0.5", "#N/A"),
            "run.csv:5: case 'T-2'",
        ),
        ("run.csv", CLEAN.replace("T-1", '"T-1'), "Close each quote"),
        ("run.csv", CLEAN.replace("choice", "Confidence"), "run.csv:1: two columns are named"),
        ("run.csv", CLEAN.replace("T-2", "Tü").encode("cp1252"), "run.csv:3: this is not UTF-8"),
        ("run.csv", CLEAN.encode("utf-16"), "run.csv:1: this is not UTF-8"),
        ("run.jsonl", '{"id": 1}'.encode("utf-16-le"), "not UTF-8"),
        ("run.jsonl", '\n{"id": 1}\n\n{"kind": "note"}', "run.jsonl:4: this row has no id"),
        ("run.jsonl", '[\n{"id": 1}\n]', "name the file .json"),
        ("run.json", '{"id": 1}\n{"id": 2}', "run.json:2: .*name it .jsonl"),
        ("run.json", '[{"id": 1},\n{"id": 2]', "run.json:2: this is not valid JSON"),
        ("run.json", '{"cases": [{"id": 1}]}', "set `rows`"),
        (
            "run.json",
            json.dumps(numbered([choice(0.9), choice(7)]), indent=1),
            "run.json:11: case 'c001'",
        ),
        ("run.jsonl.gz", gzip.compress(b'{"id": 1}\n' * 9)[:-6], "not a whole gzip"),
        ("run.parquet", "PAR1", "not a whole Parquet"),
        ("run.xlsx", "PK", "Use one of .jsonl"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, content, problem):
    with pytest.raises(CalibrationError, match=problem):
        read(name, content)


def test_blank_lines_keep_their_numbers_in_a_large_file():
    lines = [json.dumps(row) for row in numbered(block(0.9, 3000, 2999))]
    result = read("run.jsonl", "\ufeff" + "\r\n\r\n".join(lines))
    assert result.run.case(2999).source == "run.jsonl:5999"


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("nested", [{}, {"meta": {"id": 1, "text": '}, {"id"'}}])
def test_rows_keep_their_lines_in_a_large_document(indent, nested):
    rows = numbered(block(0.9, 9000, 8000, **nested))
    rows[5000] |= {"error": "late"}
    text = json.dumps({"rows": rows, "after": [{"id": "no case"}]}, indent=indent)
    result = read("run.json", text, rows="rows")
    assert (result.population.rows, result.population.valid) == (9000, 8999)
    for row in (0, 1500, 4000, 8999):
        line = text.count("\n", 0, text.rfind("{", 0, text.index(f'"c{row:03}"'))) + 1
        assert result.run.case(row).source == f"run.json:{line}"


def test_wide_distributions_read_as_narrow_ones_do():
    wide = {f"option {place}": 0 for place in range(100)}

    def answer(label, probabilities):
        return {
            "expected": label,
            "actual": {"choice": label, "probability": None, "probabilities": probabilities},
        }

    odd = [
        answer("Ünï", wide | {"ünï": 0.3}),
        answer("é", wide | {"é": "40%"}),
        answer("a", {}),
        answer("a", wide),
    ]
    rows = [answer("a", wide | {"a": 0.25, "aa": 1e-05})] * 400 + odd
    cases = list(judge(rows, signal="probability").run)
    assert {case.score for case in cases[:400]} == {0.25}
    assert [case.note or case.score for case in cases[400:]] == [
        0.3,
        0.4,
        "empty distribution",
        "unknown option",
    ]
    with pytest.raises(CalibrationError, match=r"demo.jsonl:401: .*probability is 1.7"):
        judge([*rows[:400], answer("a", wide | {"a": 1.7})], signal="probability")


def test_labels_that_keep_appearing_are_all_read():
    rows = [choice(0.9) | {"expected": f"label {place // 3000}"} for place in range(30_000)]
    assert len({case.expected for case in judge(rows).run}) == 10


def test_a_name_with_brackets_is_not_a_pattern():
    write_contract("files [2]", [choice(0.9)], run="run [1].jsonl")
    Path("files [2]/demo.jsonl").rename("files [2]/run [1].jsonl")
    assert evaluate("files [2]/demo.jev.yaml").accuracy == 1


def test_jevassert():
    write_rows(
        "predictions.jsonl",
        [
            {
                "case_id": "c1",
                "model": "jev-1.13.0",
                "answers": {
                    "size": {
                        "type": "score",
                        "confidence": 0.5,
                        "probabilities": {"0": 0.2, "1": 0.8},
                    }
                },
                "error": None,
            },
            {"case_id": "c2", "model": None, "answers": None, "error": "HTTP 429"},
        ],
    )
    write_rows(
        "pack/cases.jsonl",
        [{"id": id, "state": {}, "expect": {"size": "large"}} for id in ("c1", "c2", "c3")],
    )
    Path("pack/pack.yaml").write_text("questions:\n  size: {type: score, levels: [small, large]}\n")
    run = {
        "path": "predictions.jsonl",
        "format": "jevassert",
        "labels": {"path": "pack/cases.jsonl"},
    }
    result = judge(None, run=run, question={"type": "score", "name": "size"})
    assert summary(result) == [
        ("c1", "valid", 0.5, False),
        ("c2", "failed", None, False),
        ("c3", "failed", None, False),
    ]


def test_jev_eval():
    question = {"type": "score", "criteria": ["small", "large"]}
    answer = {"type": "score", "confidence": 0.5, "probabilities": {"0": 0.2, "1": 0.8}}
    write_rows(
        "cache.jsonl",
        [
            {
                "id": "intent",
                "row": 0,
                "answer": ANSWER,
                "gold": "a",
                "question": {"criteria": {"a": ""}},
            },
            {"id": "size", "row": 0, "answer": answer, "gold": "small", "question": question},
            {
                "id": "size",
                "row": 1,
                "answer": None,
                "error": "HTTP 422",
                "gold": "large",
                "question": question,
            },
        ],
    )
    result = judge(
        None,
        run={"path": "cache.jsonl", "format": "jev-eval"},
        question={"type": "score", "name": "size"},
    )
    assert summary(result) == [("0", "valid", 0.5, True), ("1", "failed", None, False)]


def test_jevkit_pairs_by_state_and_never_shows_it():
    for name, label in (("old", "b"), ("new", "a")):
        rows = [
            {
                "v": 1,
                "id": f"sha256:{name}{place}",
                "request": {"state": {"text": f"secret {place}"}},
                "label": {"intent": "a"},
                "answers": {"intent": ANSWER | {"choice": label}} if place else {},
            }
            for place in range(3)
        ]
        write_rows(f"{name}.jevl", rows)
    result = judge(
        None, run={"path": "new.jevl", "format": "jevkit"}, question=INTENT, baseline="old.jevl"
    )
    assert (result.population.failed, result.comparison.fixed.ids()) == (
        1,
        ["sha256:new1", "sha256:new2"],
    )
    assert "secret" not in json.dumps(artifact(result))
