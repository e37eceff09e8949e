"""Regression checks let a real improvement through."""

import numpy as np
import pytest
from support import answered, commit, compare, failing, write_contract

from jev_calibration import evaluate

pytestmark = pytest.mark.usefixtures("folder")

KEYS = {"automation": {"threshold": 0.85}, "gates": {"accuracy": {"min": 0}}}


def scored(shift=0.0, stretch=0.0):
    """Calibrated scores from 0.55 to 0.95, moved by `shift` and toward 1 by `stretch`."""
    return [
        row
        for score in np.arange(0.55, 1, 0.05)
        for row in answered(round(score + shift + stretch * (1 - score), 4), 60, round(60 * score))
    ]


@pytest.mark.parametrize("points", [2, 5, 10, 20])
def test_mending_underconfidence_is_no_regression(points):
    result = compare(scored(-points / 100), scored(), **KEYS)
    assert failing(result) == []
    assert result.checks["regression.automation_error"].value > 0


def test_sharpening_a_calibrated_model_is():
    assert failing(compare(scored(), scored(stretch=0.5), **KEYS)) == [
        "regression.overconfidence",
        "regression.brier",
        "regression.automation_error",
    ]


def test_a_lower_threshold_is_not_excused_as_a_mend():
    write_contract(".", scored(), **KEYS)
    commit()
    lowered = write_contract(".", **KEYS | {"automation": {"threshold": 0.5}})
    assert failing(evaluate(lowered, baseline="main")) == ["regression.automation_error"]


@pytest.mark.parametrize("automated", [0, 1, 12])
def test_a_run_with_few_automated_cases_is_no_worse_than_its_copy(automated):
    rows = answered(0.9, automated, automated - 1) + answered(0.7, 100 - automated, 60)
    assert compare(rows, rows, **KEYS).passed
