"""Writes any text so that GitHub shows it as text.

Backslashes do not stop GitHub from making mentions, references, emoji and links, since it finds
those after parsing. It leaves code alone, so all but plain words and figures go in code spans.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jev_calibration.reports.tabulation import Table

_NUMBER = r"[-+×]?\d{1,3}(?:,\d{3})*(?:\.\d+)?%?"
# Seven hexadecimal letters could be taken for a commit.
_WORD = r"(?![a-fA-F]{7})[^\W\d_]+(?:'s)?"
_PLAIN = re.compile(rf"{_WORD}|{_NUMBER}(?:–{_NUMBER})?|→|")
_PLAIN_CELL = re.compile(rf"(?:{_WORD}|~?{_NUMBER}(?:–{_NUMBER})?)")
_TOKEN = re.compile(r"(\(?)(?:`([^`]+)`|('[^']+'|\S*?))([).,;:]*)(?!\S)")
_LIST_MARKER = re.compile(r"^(\d+)(?=[.)](?: |$))")


def code(text: str) -> str:
    if not text:
        return ""
    fence = "`" * (_longest_ticks(text) + 1)
    pad = " " if text.strip("` ") != text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def prose(sentence: str, *, phrases: bool = True) -> str:
    """A sentence in which our words and users' text are mixed.

    Phrases in backticks stay code. Without `phrases`, backticks are the user's and are kept.
    """
    words = []
    for found in _TOKEN.finditer(sentence):
        opening, phrase, word, closing = found.groups()
        if phrase and not phrases:
            phrase = f"`{phrase}`"
        if found[0]:
            plain = phrase is None and _PLAIN.fullmatch(word)
            words.append(f"{opening}{word if plain else code(phrase or word)}{closing}")
    return _LIST_MARKER.sub(r"\1\\", " ".join(words))


def fenced(lines: Sequence[str], language: str) -> str:
    text = "\n".join(lines)
    fence = "`" * max(_longest_ticks(text) + 1, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def table(source: "Table") -> str:
    """A column is all code if any of its cells must be, so that it looks even."""
    columns = [_column(cells) for cells in zip(*source.rows, strict=True)]
    rule = ["--:" if side == ">" else ":--" for side in source.align]
    rows = (source.header, rule, *zip(*columns, strict=True))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _column(cells: Sequence[str]) -> list[str]:
    if all(_PLAIN_CELL.fullmatch(word) for cell in cells if cell for word in cell.split(" ")):
        return ["**FAIL**" if cell == "FAIL" else cell.replace("~", "\\~") for cell in cells]
    return [code(cell).replace("|", "\\|") for cell in cells]


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
