"""Nested settings as dotted keys, and how two sets of them differ."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec


def flattened(settings: Mapping[str, object]) -> dict[str, Any]:
    """The values that are set, as JSON would give them back."""
    return dict(_leaves(msgspec.json.decode(msgspec.json.encode(settings)), ""))


def _leaves(settings: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif prefix.endswith(".where."):
            # A filter on null keeps the rows that lack the field, so it is no unset value.
            yield prefix + key, "null" if value is None else value
        elif value not in (None, []):
            yield prefix + key, value


def differences(was: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [
        f"{key} changed from {_shown(was.get(key))} to {_shown(now.get(key))}"
        for key in {**was, **now}
        if was.get(key) != now.get(key)
    ]


def _shown(value: object) -> str:
    if value is None:
        return "unset"
    plain = isinstance(value, str) and value.isprintable() and " " not in value
    return str(value) if plain else msgspec.json.encode(value).decode()
