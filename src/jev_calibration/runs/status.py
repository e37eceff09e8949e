"""Whether a row's `status` marks a failed call. Each function gives the status if it does."""

import re

from jev_calibration.text import as_text

_SUCCESS = re.compile(
    r"ok(ay)?|succe(ss(ful)?|eded)|(complet|finish|answer|cach)e?d?e?|done|valid|true|2\d\d( ok)?",
    re.IGNORECASE,
)
_FAILURE = re.compile(
    r".*(time.?out|timed.?out|error|exception|rate.?limit).*|fail(ed|ure)?|(http.?)?[45]\d\d",
    re.IGNORECASE,
)


def unless_success(value: object) -> str | None:
    text = as_text(value)
    return None if text is None or _SUCCESS.fullmatch(text) else text[:200]


def if_failure(value: object) -> str | None:
    """A `status` that the contract does not map may be the ticket's and not the call's."""
    text = (as_text(value) or "")[:200] if isinstance(value, str | int) else ""
    return text if _FAILURE.fullmatch(text) else None
