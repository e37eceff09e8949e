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
        self, lines: Sequence[Sequence[str]], file: str, line: int, appendix: str = ""
    ) -> None:
        self.fields = [list(map(list, lines)), file, line, appendix]
        self.lines = lines
        self.reprcrash = self.Crash(file, line, lines[0][0])
        self._appendix = appendix

    def __str__(self) -> str:
        texts = [text for text, _ in self.lines]
        return "\n".join([*texts, "", self._appendix] if self._appendix else texts)

    def toterminal(self, writer: Any) -> None:
        for text, markup in self.lines:
            writer.line(text, **({markup: True} if markup else {}))
