"""Adds the listed cases' states to a report, for a user who has asked to see them."""

from msgspec.structs import replace

from jev_calibration.contract.model import Contract
from jev_calibration.dataset import states_of
from jev_calibration.loading import Readers
from jev_calibration.reports.budget import clipped
from jev_calibration.reports.model import Report, States
from jev_calibration.text import as_text

_LONGEST = 2000
_NONE_FOUND = "No state was found for these cases, in the `dataset` or in the run's rows."


def with_states(report: Report, contract: Contract, readers: Readers) -> Report:
    found = states_of(contract, [listed.case.id for listed in report.listing.cases], readers)
    texts = {id: clipped(as_text(state) or "", _LONGEST) for id, state in found.items()}
    return replace(report, states=States(texts, "" if texts else _NONE_FOUND))
