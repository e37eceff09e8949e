"""Unequal chances, the draw, and the search for strata."""

import numpy as np
import pytest
from scipy import stats

from jev_calibration.stats.strata import rate_strata, unevenness
from jev_calibration.stats.survey import chances, could_stand_for, draw


def test_chances_follow_size_and_stop_at_one():
    assert chances(np.array([10.0, 1, 3, 0]), 2).tolist() == [1, 0.25, 0.75, 0]
    assert chances(np.array([10.0, 1, 0]), 9).tolist() == [1, 1, 0]
    assert chances(np.zeros(2), 5).tolist() == [0, 0]


def test_each_case_is_drawn_with_its_own_chance():
    chance = np.array([0, 0.25, 1, 0.5, 0, 0.75, 0.5, 0])
    draws = [draw(chance, start) for start in np.arange(100) / 100]
    assert {len(picks) for picks in draws} == {3}
    assert (np.bincount(np.concatenate(draws), minlength=8) / 100).tolist() == chance.tolist()


@pytest.mark.parametrize(("rows", "rate"), [(300, 0.01), (2000, 0.01), (2000, 0.1), (500, 0.9)])
def test_a_sound_sample_seldom_misfits_and_the_test_is_not_idle(rows, rate):
    labels = np.arange(rows + 1)
    fits = [could_stand_for(np.full(count, 1 / rate), rows, 1 / rate, 0.01) for count in labels]
    misfit = stats.binom.pmf(labels, rows, rate)[~np.array(fits)].sum()
    assert 0.0005 < misfit < 0.025


def test_unevenness_is_the_g_test_of_the_best_cut():
    level = np.repeat([0, 1, 2], 100)
    labelled = np.tile(np.arange(100), 3) < np.repeat([50, 45, 10], 100)
    table = stats.chi2_contingency([[95, 105], [10, 90]], correction=False, lambda_=0)
    assert unevenness(level, labelled) == (pytest.approx(table.statistic), 2)


def test_strata_are_cut_at_each_cell_and_where_the_rate_changes():
    cell, level = np.repeat([0, 0, 0, 0, 1], 200), np.repeat([1, 2, 3, 4, 4], 200)
    labelled = np.tile(np.arange(200), 5) < np.repeat([200, 20, 24, 150, 150], 200)
    assert rate_strata(cell, level, labelled)[::200].tolist() == [0, 1, 1, 2, 3]
