"""Gathers the questions that are pending about one case into one request."""

from collections.abc import Iterable

from msgspec import Struct

from jev_calibration.cli.record.resume import Progress
from jev_calibration.cli.record.rows import Row
from jev_calibration.dataset import DatasetCase


class Part(Struct, frozen=True):
    """One contract's question in a request."""

    progress: Progress
    row: Row


class Request(Struct, frozen=True):
    case: DatasetCase
    parts: dict[str, Part]
    """By the question's name in the request."""

    def one_by_one(self) -> list["Request"]:
        return [Request(self.case, {name: part}) for name, part in self.parts.items()]


def pending_requests(recordings: Iterable[Progress]) -> list[Request]:
    """The recordings must request one model."""
    requests: dict[object, Request] = {}
    for progress in recordings:
        contract = progress.plan.contract
        for row in progress.pending():
            case = progress.plan.cases[row.id]
            parts = requests.setdefault((row.slot, case.state), Request(case, {})).parts
            name = contract.question.name or contract.name
            # Two contracts may use one name. Jev never sees it.
            while name in parts:
                name += "_"
            parts[name] = Part(progress, row)
    return sorted(requests.values(), key=_turn)


def _turn(request: Request) -> tuple[bool, int, str]:
    """Shuffled by hash, so that like cases failing in a row do not look like an outage."""
    part = next(iter(request.parts.values()))
    return part.row.slot in part.progress.failures, part.row.slot[1], part.row.request_hash
