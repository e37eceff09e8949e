"""Files as pandas, Spark and spreadsheets write them."""

import io
import json
import zipfile
from datetime import date, datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from source_support import column, distributions, saved
from support import judge, summary

from jev_calibration import CalibrationError
from jev_calibration.sources.batch import RowError, unpacked

pytestmark = pytest.mark.usefixtures("folder")

FRAME = pd.DataFrame(
    {"id": [7, 9, 12], "expected": ["a", "b", "a"], "choice": "a", "confidence": [0.9, 0.6, 0.8]}
)
CASES = [("12", "valid", 0.8, False), ("7", "valid", 0.9, False), ("9", "valid", 0.6, True)]


def cases(run):
    return sorted(summary(judge(None, run=run)))


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_every_orient_of_to_json(orient):
    FRAME.to_json("run.json", orient=orient)
    assert cases("run.json") == CASES


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_the_index_of_to_json_is_the_id(orient):
    FRAME.set_index("id").to_json("run.json", orient=orient, indent=2)
    assert cases("run.json") == CASES


def test_rows_with_no_names_are_mapped_by_position():
    FRAME.to_json("run.json", orient="values")
    fields = {"id": "0", "expected": "1", "choice": "2", "confidence": "3"}
    assert cases({"path": "run.json", "fields": fields}) == CASES


def test_an_object_of_lists():
    Path("run.json").write_text(json.dumps(FRAME.to_dict("list")))
    assert cases("run.json") == CASES


def test_gold_keyed_by_id_is_not_taken_for_columns():
    gold = {f"t{row}": {"0": 0.2, "1": 0.8} for row in range(3)}
    assert column(saved("gold.json", json.dumps(gold)), "$key") == ["t0", "t1", "t2"]
    lists = {"t0": ["a", "b"], "t1": ["b", "c"]}
    assert column(saved("gold.json", json.dumps(lists)), "$value") == list(lists.values())


def test_json_lines_named_json():
    FRAME.to_json("run.json", orient="records", lines=True)
    assert cases("run.json") == CASES


def test_the_unnamed_index_of_to_csv_is_the_id():
    FRAME.set_index("id").rename_axis(None).to_csv("run.csv")
    assert cases("run.csv") == CASES


def test_dict_cells_of_to_csv():
    answers = [{"choice": "a", "confidence": score} for score in FRAME.confidence.to_numpy()]
    FRAME[["id", "expected"]].assign(actual=answers).to_csv("run.csv")
    assert cases("run.csv") == CASES


@pytest.mark.parametrize(
    ("value", "read"),
    [
        ({0: np.float32(0.9), 1: float("nan")}, {"0": 0.9, "1": None}),
        (
            {"it's": [True, None, 1e-9], "nan": '"a" b'},
            {"it's": [True, None, 1e-9], "nan": '"a" b'},
        ),
        (np.array(["a", "b"]), ["a", "b"]),
        (np.array([0.25, 1]), [0.25, 1]),
    ],
)
def test_a_cell_as_python_prints_it(value, read):
    assert unpacked([str(value)]) == [read]


@pytest.mark.parametrize("text", ["[open('x')]", "{'a': 0.1", "[1] [2]", "[" * 500 + "'"])
def test_a_cell_that_is_no_literal(text):
    with pytest.raises(RowError):
        unpacked([text])


@pytest.mark.parametrize("path", ["out", "out/", "out/*/*.parquet"])
def test_a_partitioned_folder(path):
    FRAME.assign(split=["dev", "held out", None]).to_parquet("out", partition_cols=["split"])
    Path("out/_SUCCESS").touch()
    Path("out/_temporary/0").mkdir(parents=True)
    FRAME.to_parquet("out/_temporary/0/part.parquet")
    found = dict(zip(column(saved(path), "id"), column(saved(path), "split"), strict=True))
    assert found == {7: "dev", 9: "held out", 12: None}


@pytest.mark.parametrize(
    ("inside", "problem"), [("_delta_log", "Delta table"), ("logs", "no Parquet files")]
)
def test_other_folders_are_refused(inside, problem):
    Path("out", inside).mkdir(parents=True)
    with pytest.raises(CalibrationError, match=problem):
        saved("out")


@pytest.mark.parametrize("share", [pa.float64(), pa.float32()])
def test_a_parquet_map_with_integer_keys(share):
    shares = pa.array([[(0, 0.1), (1, 0.9)], None, []], pa.map_(pa.int32(), share))
    pq.write_table(pa.table({"id": [1, 2, 3], "shares": shares}), "run.parquet")
    assert distributions(saved("run.parquet"), "shares") == [{"0": 0.1, "1": 0.9}, None, {}]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("run.xlsx")


def test_a_sheet_with_a_title_and_notes():
    rows = [[None, *row] for row in [list(FRAME), *FRAME.to_numpy().tolist()]]
    workbook(Notes=[["Read me"]], Run=[[], [None, "Results"], [], *rows[:2], [], *rows[2:]])
    assert cases("run.xlsx") == CASES
    assert [batch.lines.tolist() for _, batch in saved("run.xlsx").batches([("id",)])] == [
        [5, 7, 8]
    ]


def test_the_cells_of_a_sheet():
    values = [1e15, date(2026, 1, 15), datetime(2026, 1, 15, 12), True, 0.85, "#N/A"]
    workbook(Run=[["id", "value"], *enumerate(values)])
    spelt = ["1000000000000000", "2026-01-15", "2026-01-15T12:00:00", "true", "0.85", None]
    assert column(saved("run.xlsx"), "value") == spelt


def test_rows_names_one_of_several_sheets():
    workbook(Old=[["id"], [1]], New=[["id"], [2]])
    assert column(saved("run.xlsx", rows="new"), "id") == ["2"]
    with pytest.raises(CalibrationError, match="Set `rows` to one of: Old, New"):
        column(saved("run.xlsx"), "id")
    with pytest.raises(CalibrationError, match="no sheet 'Newer'"):
        column(saved("run.xlsx", rows="Newer"), "id")


def test_a_workbook_that_expands_too_far():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 2**24)
    with pytest.raises(CalibrationError, match="expands over 400 times"):
        column(saved("run.xlsx", packed.getvalue()), "id")


@pytest.mark.parametrize("name", ["run.jsonl", "run.csv", "run.parquet", "run.xlsx", "run.json.gz"])
def test_an_unfetched_lfs_file(name):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    with pytest.raises(CalibrationError, match="git lfs pull"):
        column(saved(name, pointer), "id")


def test_a_document_over_the_limit_is_not_read():
    with Path("run.json").open("wb") as stream:
        stream.truncate(2**30 + 1)
    with pytest.raises(CalibrationError, match="over 1,024 MiB"):
        column(saved("run.json"), "id")
