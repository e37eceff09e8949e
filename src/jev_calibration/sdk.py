"""Lets a decision's rule be written against the objects of TypeSafe's SDK."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from typesafe_sdk import SystemOneResponse


def sdk_response(answers: Mapping[str, Any]) -> "SystemOneResponse":
    """The answers that a rule is given, as the response that `system_one` would have returned."""
    from typesafe_sdk import SystemOneResponse

    body = {
        "model": "recorded",
        "usage": {"input_tokens": 0, "output_tokens": 0},
        "answers": answers,
    }
    return SystemOneResponse.model_validate_json(msgspec.json.encode(body))
