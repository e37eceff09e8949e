"""When two spellings are the same label."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from jev_calibration.text import fold

_WHOLE = re.compile(r"(?<=\d)\.0+$")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[\s_-]+(?=[^\W\d_])|(?<=[^\W\d_])[\s_]+(?=\d)")


def loosely(label: str) -> str:
    """Without case, padding, a final `.` or `.0`, or the kind of gap between words."""
    return _BETWEEN_WORDS.sub(" ", _WHOLE.sub("", fold(label)).removesuffix("."))


def nearly(label: str, others: Iterable[str]) -> bool:
    """Whether a label looks like a misspelling of another. Numbered labels never do."""
    return not re.search(r"\d", label) and bool(
        get_close_matches(loosely(label)[:80], [*map(loosely, others)], 1, 0.85)
    )
