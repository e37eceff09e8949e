"""Tests that use the gate's figures. They run with or without --jev-calibration."""

import pytest


@pytest.mark.jev_calibration("support-intent")
def test_german_tickets_are_routed_well(jev_calibration):
    jev_calibration.where(language="de").assert_gates(accuracy={"min": 0.75})


@pytest.mark.jev_calibration("ticket-urgency")
def test_the_surest_urgency_is_usually_right(jev_calibration):
    assert jev_calibration.bins[-1].observed > 0.9


@pytest.mark.jev_calibration("triage")
def test_refunds_are_seldom_offered_in_error(jev_calibration):
    jev_calibration.assert_gates(precision={"min": 0.9, "label": "refund"})
