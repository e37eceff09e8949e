"""What a gate is made of. Built-in and third-party metrics are the same kind of thing."""

from collections.abc import Callable, Sequence
from fractions import Fraction

from msgspec import Struct

from jev_calibration.contract.gates import Rule
from jev_calibration.figures import Unit
from jev_calibration.metrics.offenders import Offenders
from jev_calibration.metrics.sample import Sample
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.bounds import Bounds
from jev_calibration.stats.paired import Change, Pairs

SHARE = (0.0, 1.0)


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


class Metric(Rule, frozen=True):
    name: str
    measure: Callable[[Sample, Fraction], Measurement]
    """Takes the cases and the limit."""
    unit: Unit = "number"
    counts_excluded: bool = False
    """Whether it can be measured with no valid case."""
    title: str | None = None
    """A metric with a title is one of the figures that every report gives."""
    change: Callable[[Pairs], Change] | None = None
    """How its regression check measures it."""

    def __call__(self, sample: Sample, limit: Fraction = Fraction(0)) -> Measurement:
        if not len(sample) and not self.counts_excluded:
            return Measurement(None, unjudged="there are no valid cases")
        return self.measure(sample, limit)
