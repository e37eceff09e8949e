"""Quotes and encodings in CSV and TSV."""

import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from source_support import column, saved

from jev_calibration import CalibrationError, limits

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("closed", [11, 20, 5000])
def test_two_stray_quotes_lose_no_row(delimiter, closed):
    texts = ["a ticket"] * 6000
    texts[10], texts[closed] = '"it broke', 'a screen of 12"'
    lines = [delimiter.join([f"T-{row}", text, "a"]) for row, text in enumerate(texts)]
    table = "\n".join([delimiter.join(["id", "text", "expected"]), *lines])
    assert column(saved("run.csv", table), "text") == texts


def test_a_tsv_with_no_quoting():
    texts = ['"Hello" she said', '"never closed', "plain"]
    table = "id\ttext\n" + "".join(f"{row}\t{text}\n" for row, text in enumerate(texts))
    assert column(saved("run.tsv", table), "text") == texts


def written(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows([["id", "text"], *rows])
    return stream.getvalue()


def test_prose_over_several_lines_stays_one_cell_across_blocks():
    texts = ["Order 5\n12 Main St, Springfield", "Hello\n\nBest, Support"] * 5000
    source = saved("run.csv", written(enumerate(texts)))
    assert column(source, "text") == texts
    assert list(source.batches([("id",)]))[-1][1].lines[-1] == 24_999


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('ab ,;"\né', max_size=8), max_size=6), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(texts, delimiter):
    source = saved("run.csv", written(enumerate(texts), delimiter=delimiter))
    assert column(source, "text") == [text.strip() or None for text in texts]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("before", [0, 30_000])
@pytest.mark.parametrize("text", ["Tü", "€5 – “café”"])
def test_encodings(encoding, before, text):
    texts = ["plain"] * before + [text]
    assert column(saved("run.csv", written(enumerate(texts)).encode(encoding)), "text") == texts


def test_terminal_colours_are_text():
    texts = ["\x1b[31mtimeout\x1b[0m é"] * 50
    assert column(saved("run.csv", written(enumerate(texts))), "text") == texts


def test_text_after_the_part_that_decides_the_encoding(monkeypatch):
    monkeypatch.setattr(limits, "ENCODING_BYTES", 100)
    table = written(enumerate(["I was charged twice"] * 50 + ["é"]))
    assert column(saved("run.csv", table), "text")[-1] == "é"
    with pytest.raises(CalibrationError, match=r"run.csv:52: .*Save the file as UTF-8"):
        column(saved("run.csv", table.encode("cp1252")), "text")
