"""What changed in a contract since the baseline that can move a figure or ease a check."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from jev_calibration.contract.model import Contract, Gate
from jev_calibration.history.settings import differences, flattened

_STRICTNESS = ("significant", "measured", "certified")

# Every other field of a contract is compared, so that a new one cannot be forgotten.
_NO_SETTINGS = {"path", "folder", "document", "name", "version"}
_DERIVED = {"needs_labels", "labels_only_automated", "resolved", "decide", "gates", "slices"}


def kind_of(contract: Contract) -> str:
    """Only contracts of one kind can be compared."""
    return "decision" if contract.decision else contract.question.type


def loosened(before: Contract, now: Contract) -> list[str]:
    gates = {gate.name: gate for gate in now.gates}
    changes = [change for was in before.gates for change in _gate_changes(was, gates.get(was.name))]
    # A slice that is new only adds checks, and one that is gone is listed by its gates.
    slices = {by.name for by in before.slices} & {by.name for by in now.slices}
    return changes + differences(_settings(before, slices), _settings(now, slices))


def _gate_changes(was: Gate, now: Gate | None) -> Iterator[str]:
    name = was.name
    if now is None:
        yield f"{name} was removed (its {was.bound} was {was.limit:g})"
        return
    if now.limit > was.limit if was.bound == "max" else now.limit < was.limit:
        yield f"{name} was loosened from {was.bound} {was.limit:g} to {now.limit:g}"
    if _STRICTNESS.index(now.decide) < _STRICTNESS.index(was.decide):
        yield f"{name} was loosened from `{was.decide}` to `{now.decide}`"
    if (was.options, was.accept) != (now.options, now.accept):
        yield from differences(
            *(flattened({name: {**gate.options, "accept": gate.accept}}) for gate in (was, now))
        )


def _settings(contract: Contract, slices: set[str]) -> dict[str, Any]:
    question, written = contract.question, contract.document.child
    settings = {
        key: value for key, value in asdict(contract).items() if key not in _NO_SETTINGS | _DERIVED
    }
    settings |= {
        "question": {
            **question.as_sent(),
            "name": question.name,
            "names": question.names,
            "options": question.described,
        },
        "slices": {by.name: by for by in contract.slices if by.name in slices},
        "monitor": contract.monitor and asdict(contract.monitor) | {"gates": None},
        # Once loaded, these also depend on other sections or other contracts.
        **{key: written(key).content() for key in ("outcome", "sampling", "decision")},
    }
    if contract.decision:
        del settings["automation"]
        if contract.decision.rule:
            del settings["run"]
    return flattened(settings)
