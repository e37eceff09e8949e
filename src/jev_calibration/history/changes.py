"""What a change did to the contract itself that makes it easier to pass."""

from typing import Any

import msgspec

from jev_calibration.contract.model import Contract, Gate

_STRICTNESS = ("significant", "measured", "certified")


def loosened(before: Contract, now: Contract) -> list[str]:
    gates = {gate.name: gate for gate in now.gates}
    changes = [change for was in before.gates for change in _gate_changes(was, gates.get(was.name))]
    # These move figures in either direction, so a reviewer should see any change to them.
    was, settings = _settings(before), _settings(now)
    return changes + [
        f"{key} changed from {_shown(value)} to {_shown(settings.get(key))}"
        for key, value in was.items()
        if settings.get(key, value) != value
    ]


def _gate_changes(was: Gate, now: Gate | None) -> list[str]:
    name = was.name
    if now is None:
        return [f"{name} was removed (its {was.bound} was {was.limit:g})"]
    changes = []
    if now.limit > was.limit if was.bound == "max" else now.limit < was.limit:
        changes.append(f"{name} was loosened from {was.bound} {was.limit:g} to {now.limit:g}")
    if _STRICTNESS.index(now.decide) < _STRICTNESS.index(was.decide):
        changes.append(f"{name} was loosened from `{was.decide}` to `{now.decide}`")
    return changes


def _settings(contract: Contract) -> dict[str, Any]:
    sections = {"bins": contract.bins, "automation": contract.automation}
    return {
        "split": contract.split,
        "signal": contract.signal,
        "run.where": contract.run.where,
        **{
            f"slices.{by.name}": " by ".join(filter(None, (by.field, by.window)))
            for by in contract.slices
        },
        **{
            f"{name}.{key}": value
            for name, section in sections.items()
            for key, value in msgspec.to_builtins(section or {}).items()
        },
    }


def _shown(value: object) -> str:
    if value in (None, [], {}):
        return "unset"
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
