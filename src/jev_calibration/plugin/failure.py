"""A failed check as pytest shows it: coloured and brief in the terminal, whole in JUnit."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class CheckFailure(Exception):
    """Follows pytest's protocol for a `longrepr`. `fields` rebuilds it across xdist's wire."""

    class Crash(NamedTuple):
        path: str
        lineno: int
        message: str

        def __str__(self) -> str:
            return f"{self.path}:{self.lineno}: {self.message}"

    def __init__(
        self, lines: Sequence[Sequence[str]], file: str, line: int, whole: str = ""
    ) -> None:
        self.fields = [list(map(list, lines)), file, line, whole]
        self.lines = lines
        self.reprcrash = self.Crash(file, line, lines[0][0])
        self._whole = whole

    def __str__(self) -> str:
        return self._whole or "\n".join(text for text, _ in self.lines)

    def toterminal(self, writer: Any) -> None:
        for text, markup in self.lines:
            writer.line(text, **({markup: True} if markup else {}))
