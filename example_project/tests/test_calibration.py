"""Tests that use the gate's figures. They run with or without --jev-calibration."""

import pytest
from support_router import questions, router


@pytest.mark.jev_calibration
def test_production_asks_the_model_that_was_gated(jev_contract):
    assert jev_contract.model == questions.MODEL


@pytest.mark.jev_calibration("support-intent")
def test_the_router_acts_at_the_gated_threshold(jev_contract):
    assert jev_contract.automation.threshold == router.ROUTE_AT


@pytest.mark.jev_calibration("support-intent")
def test_german_tickets_are_routed_well(jev_calibration):
    jev_calibration.where(language="de").assert_gates(accuracy={"min": 0.75})


@pytest.mark.jev_calibration("refund-request")
def test_refund_thresholds_are_the_gated_ones(jev_contract):
    automation = jev_contract.automation
    assert (automation.yes_at, automation.no_at) == (router.REFUND_AT, router.NO_REFUND_AT)


@pytest.mark.jev_calibration("ticket-urgency")
def test_urgency_is_usually_right_when_it_is_acted_on(jev_contract, jev_calibration):
    assert jev_contract.automation.threshold == router.PRIORITISE_AT
    assert jev_calibration.bins[-1].observed > 0.9
