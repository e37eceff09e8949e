"""What a gate is made of. Built-in and third-party metrics are the same kind of thing."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import inf
from typing import Literal

from msgspec import Struct

from jev_calibration.checks.figures import Unit
from jev_calibration.checks.offenders import Offenders
from jev_calibration.checks.sample import Sample
from jev_calibration.contract.model import Bound
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.bounds import Bounds


class Measurement(Struct, frozen=True):
    value: Fraction | float | None
    bounds: Bounds | None = None
    finding: str | None = None
    """A clause that states the figure, which stands in it as {}."""
    offenders: Callable[[], Offenders] = Offenders
    """Called only if the check fails."""
    bins: Sequence[Bin] = ()
    """The bins concerned."""
    cases: int | None = None
    """How many cases the figure rests on, where that is not the valid ones."""
    unjudged: str | None = None
    """Why this cannot be judged. A slice may still use its bounds to see a plain breach."""


class Metric(Struct, frozen=True):
    name: str
    measure: Callable[[Sample, Fraction], Measurement]
    """Takes the cases and the limit."""
    bound: Bound = "max"
    span: tuple[float, float] = (-inf, inf)
    """The limits that make sense."""
    unit: Unit = "number"
    needs: Literal["automation", "cost"] | None = None
    counts_excluded: bool = False
    """Whether it can be measured with no valid case."""

    def __call__(self, sample: Sample, limit: Fraction) -> Measurement:
        if not len(sample) and not self.counts_excluded:
            return Measurement(None, unjudged="there are no valid cases")
        return self.measure(sample, limit)
