"""A verdict, with all that is needed to explain it."""

from collections.abc import Sequence
from typing import Literal, SupportsIndex, overload

from msgspec import Struct

from jev_calibration.checks.figures import Unit
from jev_calibration.checks.offenders import Offenders
from jev_calibration.contract.model import Bound
from jev_calibration.contract.sections import Decide
from jev_calibration.errors import suggestion
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.bounds import Interval

Evidence = Literal["breach", "within", "unclear"]


class SliceValue(Struct, frozen=True, kw_only=True):
    """How one value of a slice fared under one gate."""

    name: str
    cases: int
    passed: bool
    too_small: bool
    """If so, it counts only when its breach is beyond noise."""
    value: float | None
    interval: Interval | None
    evidence: Evidence | None
    offenders: Offenders


class Check(Struct, frozen=True, kw_only=True):
    name: str
    passed: bool
    message: str
    """The rule and the figure, in a sentence."""
    value: float | None = None
    """None if the check could not be judged."""
    limit: float | None = None
    bound: Bound = "max"
    unit: Unit = "count"
    decide: Decide = "measured"
    interval: Interval | None = None
    evidence: Evidence | None = None
    cases_needed: int | None = None
    """If the evidence is unclear: about how many cases would settle it, were the figure to hold."""
    line: int = 1
    """Where the contract sets it."""
    bins: Sequence[Bin] = ()
    offenders: Offenders = Offenders()
    values: Sequence[SliceValue] = ()
    details: Sequence[str] = ()
    """Lines to show as they are, such as a diff."""
    before: float | None = None
    after: float | None = None

    def __repr__(self) -> str:
        return f"<Check {self.name} {'passed' if self.passed else 'failed'}: {self.message}>"

    @property
    def case_ids(self) -> list[str]:
        return self.offenders.ids()


class Checks(tuple[Check, ...]):
    """A contract's checks in order, which can also be looked up by name."""

    @overload
    def __getitem__(self, key: SupportsIndex | str, /) -> Check: ...
    @overload
    def __getitem__(self, key: slice, /) -> tuple[Check, ...]: ...
    def __getitem__(self, key: SupportsIndex | str | slice, /) -> Check | tuple[Check, ...]:
        if isinstance(key, str):
            named = {check.name: check for check in self}
            if key not in named:
                raise KeyError(f"no check is named {key!r}. {suggestion(key, named)}")
            return named[key]
        return super().__getitem__(key)
