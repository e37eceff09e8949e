import csv
import io

import pytest

from jev_calibration.cli.spreadsheet import text_cell, write_csv


@pytest.mark.parametrize("text", ["=1+1", "+SUM(A1)", "-2+3", "@A1", "  =1", "\n=1", "\uff1d1"])
def test_a_formula_is_kept_as_text(text):
    assert text_cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["refund", "a=b", "-7", "-0.5", "two\nlines", "Größe"])
def test_other_text_is_unchanged(text):
    assert text_cell(text) == text


def test_control_characters_are_spelt_out():
    assert text_cell("\t=1\x1b[2J\r\nb\rc") == "\\t=1\\x1b[2J\nb\\rc"


def test_rows_read_back():
    stream = io.StringIO()
    write_csv(stream, [["id", "rate", "state"], ["a", 0.5, 'x;=1,"y"'], ["=b", 1, None]])
    assert list(csv.reader(io.StringIO(stream.getvalue()))) == [
        ["id", "rate", "state"],
        ["a", "0.5", 'x;=1,"y"'],
        ["'=b", "1", ""],
    ]
