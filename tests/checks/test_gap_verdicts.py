"""The gates that take the worst of many comparisons: their intervals, sparse bins and cases."""

from math import hypot

import pytest
from support import block, check, exact, ids, noul_block

pytestmark = pytest.mark.usefixtures("folder")


def test_the_interval_of_a_fall_is_newcombes_and_only_its_lower_end_is_shared():
    rows = block(0.6, 100, 90) + block(0.7, 80, 68) + block(0.8, 50, 20)
    low = 0.5 - hypot(0.9 - exact(90, 100, 0.05 / 3).low, exact(20, 50, 0.05 / 3).high - 0.4)
    high = 0.5 + hypot(exact(90, 100, 0.05).high - 0.9, 0.4 - exact(20, 50, 0.05).low)
    assert check("ordering", rows, 0.1).interval == pytest.approx((low, high))


def test_a_steep_rise_certifies_that_nothing_falls():
    found = check("ordering", block(0.3, 100, 30) + block(0.9, 100, 90), 0, decide="certified")
    assert (found.interval, found.passed) == ((0, 0), True)


def test_a_fall_is_at_most_one():
    assert check("ordering", block(0.3, 20, 20) + block(0.9, 20, 0), 0.1).interval[1] == 1


@pytest.mark.parametrize("right", [20, 85])
def test_bin_gap_shares_its_lower_end_between_both_sides_of_every_bin(right):
    found = check("bin_gap", block(0.5, 100, right) + block(0.9, 100, 90), 0.1)
    low = min(abs(end - 0.5) for end in exact(right, 100, 0.05 / 4))
    high = max(abs(end - 0.5) for end in exact(right, 100, 0.05))
    assert found.interval == pytest.approx((low, high))


@pytest.mark.parametrize("score", [0.4, 0.9])
def test_one_automated_bin_has_the_exact_interval_of_its_overconfidence(score):
    found = check("automation_gap", block(score, 100, 20), 0.1, automation={"threshold": 0.3})
    least, most = exact(20, 100, 0.05)
    assert found.interval == pytest.approx((score - most, score - least))


@pytest.mark.parametrize(("margin", "passes"), [(-0.001, False), (0.001, True)])
def test_a_sparse_bin_counts_from_where_its_shared_bound_clears_the_limit(margin, passes):
    rows = block(0.6, 500, 300) + block(0.95, 10, 3)
    limit = float(0.95 - exact(3, 10, 0.05 / 4).high + margin)
    found = check("bin_gap", rows, limit)
    assert (found.passed, found.value) == (passes, 0 if passes else 0.65)
    assert found.interval[0] <= found.value


def test_a_sparse_bin_that_does_not_count_does_not_stop_certifying():
    found = check("bin_gap", block(0.6, 500, 300) + block(0.95, 3, 2), 0.05, decide="certified")
    assert found.passed
    assert found.interval == pytest.approx((0, 0.6 - exact(300, 500, 0.05).low))


@pytest.mark.parametrize("name", ["ordering", "automation_gap", "bin_gap"])
def test_a_bin_on_the_limit_is_not_blamed_for_another(name):
    # The top bin is 0.1 below the first for `ordering`, and 0.1 below its score for the others.
    top = block(0.9, 100, 60 if name == "ordering" else 80)
    rows = block(0.7, 100, 70) + block(0.8, 20, 8) + top
    found = check(name, rows, 0.1, automation={"threshold": 0.7})
    assert found.case_ids == ids((108, 120))


@pytest.mark.parametrize(
    ("rights", "named", "spans"),
    [
        ((20, 32, 36), (20, 40), [(0.7, 0.7), (0.7, 0.9)]),
        ((28, 20, 36), (60, 80), [(0.8, 0.8), (0.7, 0.9)]),
        ((28, 32, 20), (100, 120), [(0.9, 0.9), (0.7, 0.9)]),
    ],
)
def test_a_broken_region_leaves_the_naming_to_its_broken_bin(rights, named, spans):
    scores = (0.7, 0.8, 0.9)
    rows = [row for pair in zip(scores, rights, strict=True) for row in block(pair[0], 40, pair[1])]
    found = check("automation_gap", rows, 0.05, automation={"threshold": 0.7})
    assert found.case_ids == ids(named)
    assert [(each.low, each.high) for each in found.bins] == spans


def test_two_broken_bins_both_name_their_cases():
    rows = block(0.7, 40, 20) + block(0.8, 40, 32) + block(0.9, 40, 20)
    found = check("automation_gap", rows, 0.05, automation={"threshold": 0.7})
    assert found.case_ids == ids((100, 120), (20, 40))


def test_a_noul_of_a_half_is_on_the_side_of_yes():
    rows = noul_block(0.1, 40, 4) + noul_block(0.5, 40, 8)
    keys = {"question": {"type": "noul"}, "automation": {"yes_at": 0.5, "no_at": 0.1}}
    assert check("automation_gap", rows, 0.1, **keys).value == 0.3
    rows = noul_block(0.1, 40, 4) + noul_block(0.5, 40, 32)
    assert check("automation_gap", rows, 0.1, **keys).value == 0


def test_a_large_bin_with_a_small_gap_comes_first_when_it_adds_more_to_ece():
    # 100 · 0.1 against 20 · 0.3.
    found = check("ece", block(0.7, 100, 60) + block(0.9, 20, 12), 0.05)
    assert found.case_ids == ids((60, 100), (112, 120))
