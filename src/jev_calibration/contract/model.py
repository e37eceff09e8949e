"""A contract with its defaults filled in and its question resolved."""

import os
import re
from fractions import Fraction
from pathlib import Path
from typing import Literal

from msgspec import Struct

from jev_calibration.contract.document import Node
from jev_calibration.contract.question import Question
from jev_calibration.contract.sections import (
    Automation,
    Baseline,
    Binning,
    Dataset,
    Decide,
    RunSource,
    Signal,
    Window,
)

Bound = Literal["max", "min"]

_ALIAS = re.compile(r"(latest|preview|(^|/)jev)$", re.IGNORECASE)


def is_alias(model: str) -> bool:
    """Whether a name may point at another model tomorrow."""
    return bool(_ALIAS.search(model))


class Gate(Struct, frozen=True):
    """A metric and its limit."""

    metric: str
    bound: Bound
    limit: float
    decide: Decide = "measured"
    line: int = 1

    @property
    def exact_limit(self) -> Fraction:
        """The limit as it was typed: 0.05 is one twentieth, not the float nearest to it."""
        return Fraction(repr(self.limit))


class Slice(Struct, frozen=True):
    name: str
    field: str
    window: Window | None
    gates: tuple[Gate, ...]

    def name_of(self, gate: Gate) -> str:
        return f"{gate.metric}[{self.name}]"


class Folder(Struct, frozen=True):
    """Where a contract's paths start, and how to name them without an absolute path."""

    path: Path
    root: Path
    prefix: str = ""

    def name_of(self, path: Path) -> str:
        return self.prefix + Path(os.path.relpath(path, self.root)).as_posix()


class Contract(Struct, frozen=True, kw_only=True):
    path: Path
    folder: Folder
    name: str
    version: str
    question: Question
    run: RunSource
    model: str | None = None
    provider: str | None = None
    state_version: str | None = None
    dataset_version: str | None = None
    split: str = "heldout"
    signal: Signal = "confidence"
    bins: Binning = Binning()
    automation: Automation | None = None
    decide: Decide = "measured"
    gates: tuple[Gate, ...] = ()
    """The standing `cases` and `excluded_rate` come first."""
    slices: tuple[Slice, ...] = ()
    baseline: Baseline | None = None
    regression: tuple[Gate, ...] = ()
    """What applies once there is a baseline, from the contract or from a git ref."""
    dataset: Dataset | None = None
    document: Node = Node({}, 1)

    def __repr__(self) -> str:
        return f"<Contract {self.name} version {self.version}>"

    @property
    def file(self) -> str:
        return self.folder.name_of(self.path)

    @property
    def noul(self) -> bool:
        return self.question.type == "noul"

    @property
    def lock_path(self) -> Path:
        return self.path.with_suffix(".lock")

    def named_gates(self, *, regression: bool) -> dict[str, Gate]:
        """Every gate, under the name of its check."""
        gates = {gate.metric: gate for gate in self.gates}
        gates |= {each.name_of(gate): gate for each in self.slices for gate in each.gates}
        return gates | {f"regression.{gate.metric}": gate for gate in self.regression if regression}

    def check_lines(self, *, regression: bool) -> dict[str, int]:
        """The name of every check, with the line that sets it. This needs no run."""
        standing = {
            "contract": self.document.line_of("version"),
            "leakage": self.document.line_of("split"),
        }
        return standing | {
            name: gate.line for name, gate in self.named_gates(regression=regression).items()
        }
