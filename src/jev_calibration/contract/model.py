"""A contract with its defaults filled in and its question resolved."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Literal

from msgspec import Struct

from jev_calibration.contract.automation import Automation
from jev_calibration.contract.document import Node
from jev_calibration.contract.outcome import Outcome
from jev_calibration.contract.question import Question
from jev_calibration.contract.scalars import Bound, Decide, Signal, Window
from jev_calibration.contract.sections import Baseline, Binning, Dataset, RunSource
from jev_calibration.errors import ContractError
from jev_calibration.paths import File, Folder

CheckKind = Literal["standing", "gate", "slice", "regression"]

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
    kind: CheckKind = "gate"
    slice: str | None = None

    @property
    def name(self) -> str:
        """The name of its check."""
        prefix = "regression." if self.kind == "regression" else ""
        return prefix + self.metric + (f"[{self.slice}]" if self.slice else "")

    @property
    def exact_limit(self) -> Fraction:
        """The limit as it was typed: 0.05 is one twentieth, not the float nearest to it."""
        return Fraction(repr(self.limit))


class Slice(Struct, frozen=True):
    name: str
    field: str
    window: Window | None


class Contract(Struct, frozen=True, kw_only=True):
    path: Path
    folder: Folder
    name: str
    version: str
    question: Question
    outcome: Outcome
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
    """Every check, in order. Those of kind `regression` apply only once there is a baseline."""
    slices: tuple[Slice, ...] = ()
    baseline: Baseline | None = None
    dataset: Dataset | None = None
    document: Node = Node({}, 1)

    def __repr__(self) -> str:
        return f"<Contract {self.name} version {self.version}>"

    @property
    def file(self) -> str:
        return self.folder.name_of(self.path)

    @property
    def lock(self) -> File:
        return self.folder.file(self.path.with_suffix(".lock"))

    def gates_in_force(self, *, ref: bool) -> list[Gate]:
        """The checks that run, given whether a git ref is compared with. This needs no run."""
        compared = ref or self.baseline is not None
        return [gate for gate in self.gates if compared or gate.kind != "regression"]

    def limit_of(self, name: str) -> float | None:
        return next((gate.limit for gate in self.gates if gate.name == name), None)

    def error(self, problem: str, *keys: str) -> ContractError:
        """An error on the line that sets these nested keys."""
        return ContractError(problem, self.file, self.document.line_of(*keys))
