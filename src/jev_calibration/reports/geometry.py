"""Maps figures to the coordinates of an SVG, and finds places for labels."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import ceil, dist

from msgspec import Struct

_CHARACTER_WIDTH = 6.8
_LINE_HEIGHT = 12


class Axis(Struct, frozen=True):
    """Figures from `low` to `high` are drawn from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def length(self) -> float:
        return abs(self.end - self.start)

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    def ticks(self, steps: int, *, percent: bool = False) -> list[tuple[float, str]]:
        values = (self.low + (self.high - self.low) * step / steps for step in range(steps + 1))
        return [(self(value), f"{value * 100:g}%" if percent else f"{value:g}") for value in values]


class Box(Struct, frozen=True):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, x: float, y: float, reach: float) -> "Box":
        return cls(x - reach, y - reach, x + reach, y + reach)

    def meets(self, other: "Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


class Label(Struct, frozen=True):
    """Text centred on a point."""

    text: str
    x: float
    y: float

    @property
    def box(self) -> Box:
        across, up = text_width(self.text) / 2, _LINE_HEIGHT / 2
        return Box(self.x - across, self.y - up, self.x + across, self.y + up)


def text_width(text: str) -> float:
    return len(text) * _CHARACTER_WIDTH


def place(candidates: Iterable[Label], frame: Box, taken: list[Box]) -> Label | None:
    """The first candidate that is inside the frame and clear. Its box is added to `taken`."""
    for label in candidates:
        box = label.box
        across = frame.left <= box.left and box.right <= frame.right
        inside = across and frame.top <= box.top and box.bottom <= frame.bottom
        if inside and not any(map(box.meets, taken)):
            taken.append(box)
            return Label(label.text, round(label.x, 1), round(label.y, 1))
    return None


def along(points: Iterable[tuple[float, float]]) -> Iterator[Box]:
    """Boxes that cover a line, to keep labels off it."""
    for start, end in pairwise(points):
        steps = max(ceil(dist(start, end) / 8), 1)
        for step in range(steps + 1):
            x, y = (a + (b - a) * step / steps for a, b in zip(start, end, strict=True))
            yield Box.around(x, y, 3)


def polyline(points: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points)
