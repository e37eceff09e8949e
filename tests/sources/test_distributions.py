"""Distributions come out the same whichever way their rows are decoded."""

import math

import pytest
from source_support import column, distributions, saved
from support import write_rows

pytestmark = pytest.mark.usefixtures("folder")

USUAL = {"x": 0.25, "y": 0.75, "z": 0}
WIDE = {f"option {place}": place / 1000 for place in range(40)}


def late(usual, odd):
    """The odd row comes after the shape of the usual ones has been learnt."""
    shares = [usual] * 2000 + [odd, None] + [usual] * 30
    write_rows("run.jsonl", [{"id": 1, "actual": {"shares": row}} for row in shares])
    return saved("run.jsonl")


@pytest.mark.parametrize(
    ("odd", "read"),
    [
        ({"z": 1, "x": 0}, {"x": 0, "z": 1}),
        ({}, {}),
        ({"x": 0.5, "new": 0.5}, {"x": 0.5, "new": 0.5}),
        ({"x": None, "y": "40%", "z": "NA"}, {"y": 0.4}),
        ({"x": True, "y": "high"}, {"x": math.inf, "y": math.inf}),
        ([0.1, 0.9], {"0": 0.1, "1": 0.9}),
        ('{"x": 1}', {"x": 1}),
    ],
)
def test_a_row_unlike_the_others(odd, read):
    found = distributions(late(USUAL, odd), "actual.shares")
    assert found == [USUAL] * 2000 + [read, None] + [USUAL] * 30


@pytest.mark.parametrize("usual", [WIDE, {'12"x': 0.125, "x": 0.5} | WIDE])
def test_many_options(usual):
    assert distributions(late(usual, usual), "actual.shares")[1999:2003] == [
        usual,
        usual,
        None,
        usual,
    ]


def test_a_distribution_can_also_be_read_as_a_column():
    source, keys = late(USUAL, {"y": 1}), ("actual", "shares")
    found = []
    for _, batch in source.batches([keys, (*keys, "y")]):
        assert batch.has_distribution(keys)
        assert not batch.has_distribution((*keys, "none"))
        found += zip(batch.column(keys), batch.column((*keys, "y")), strict=True)
    assert found[1999:2002] == [(USUAL, 0.75), ({"y": 1}, 1), (None, None)]
    assert column(source, "actual.shares.x")[-1] == 0.25
