"""What the user has settled, what init has decided, and what is still open."""

import shlex
from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from jev_calibration.cli.init.names import words
from jev_calibration.cli.init.profile import Profile
from jev_calibration.cli.init.survey import Survey
from jev_calibration.contract.scalars import Primitive
from jev_calibration.contract.sections import is_off
from jev_calibration.errors import CalibrationError, quoted

Arguments = tuple[str, ...]


class OpenPoint(Struct, frozen=True):
    problem: str
    ways: list[Arguments]
    """The arguments that would settle it, the likeliest first."""


class Undecided(Exception):
    """Nothing more can be worked out until the open points are settled."""


class Inquiry(Struct, kw_only=True):
    """After asking, init goes on with the first way, so that one message has every open point."""

    labels: str | None = None
    rows: str | None = None
    question: str | None = None
    type: Primitive | None = None
    split: str | None = None
    criteria: list[str] = field(default_factory=list)
    yes: list[str] = field(default_factory=list)
    fields: dict[str, list[str]] = field(default_factory=dict)
    where: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    open: list[OpenPoint] = field(default_factory=list)
    known_fields: list[str] = field(default_factory=list)
    """A line for each file, to show beside a request for a field's path."""

    def path(self, role: str) -> str | None:
        return self.fields.get(role, [None])[-1]

    def settled(self, role: str, survey: Survey) -> Profile | None:
        """The field that the user named for this role."""
        if (path := self.path(role)) is None or is_off(path) or path == "$position":
            return None
        return named_field(path, survey)

    @property
    def paths(self) -> list[str]:
        return [path for paths in self.fields.values() for path in paths if not is_off(path)]

    def ask(self, problem: str, ways: Iterable[Arguments]) -> None:
        self.open.append(OpenPoint(problem, list(dict.fromkeys(ways))))

    def lacks(self, role: str, what: str, *otherwise: Arguments) -> None:
        self.ask(f"no field looks like {what}", [mapping(role, "PATH"), *otherwise])

    def choose(self, role: str, candidates: Sequence[Profile]) -> Profile:
        """Fields with the same values are one reading. Others are for the user to settle."""
        different = distinct_fields(candidates)
        if len(different) > 1:
            names = [candidate.name for candidate in different]
            self.ask(
                f"{role} could be {' or '.join(names)}, and they differ",
                (mapping(role, name) for name in names),
            )
        return different[0]

    def message(self, command: Sequence[str]) -> list[str]:
        lines = ["nothing was written, because:"]
        for point in self.open:
            choice = "Choose one of:" if len(point.ways) > 1 else "Add"
            ways = ", ".join(map(shlex.join, point.ways))
            lines.append(f"  - {point.problem}. {choice} {ways}")
        following = [argument for point in self.open for argument in point.ways[0]]
        if any(argument.endswith("=PATH") for argument in following):
            lines += self.known_fields
        return [*lines, f"Next: {shlex.join([*command, *following])}"]


def mapping(role: str, path: str) -> Arguments:
    return ("--field", f"{role}={path}")


def named_field(path: str, survey: Survey) -> Profile:
    if found := survey.get(path):
        return found
    raise CalibrationError(f"no row has {quoted(path)}. The fields are: {survey.listing}.")


def distinct_fields(fields: Sequence[Profile]) -> list[Profile]:
    firsts: dict[object, Profile] = {}
    for candidate in fields:
        firsts.setdefault(tuple(candidate.label_sets), candidate)
    return list(firsts.values())


def not_jev(name: str) -> bool:
    """As a sort key, this offers Jev before other models."""
    return "jev" not in words(name)
