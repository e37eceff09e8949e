"""Contracts on one large file share its reading, and only while it is the same file."""

from pathlib import Path

import pytest
from support import judge

from jev_calibration.sources import source

pytestmark = pytest.mark.usefixtures("folder")

RUN = {"path": "run.csv", "where": {"kind": "case"}}


def write(gold):
    rows = "".join(f"{row},case,{gold},a,0.9\n" for row in range(30_000))
    Path("run.csv").write_text(f"id,kind,expected,choice,confidence\n{rows}x,note,b,a,0.9\n")


def test_a_second_contract_does_not_read_the_file_again(monkeypatch):
    write("a")
    assert judge(None, run=RUN).accuracy == 1
    monkeypatch.delattr(source, "read_csv")
    again = judge(None, run=RUN, stem="other", gates={"accuracy": {"min": 0.9}})
    assert (again.accuracy, again.run.provenance.dropped) == (1, 1)


def test_another_filter_or_an_edit_of_the_same_size_is_seen():
    write("a")
    assert judge(None, run=RUN).population.rows == 30_000
    assert judge(None, run="run.csv").population.rows == 30_001
    write("b")
    assert judge(None, run=RUN).accuracy == 0
