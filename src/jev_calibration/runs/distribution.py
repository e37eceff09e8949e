"""What a batch's distributions say: the likeliest option, an option's probability, and flaws."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from jev_calibration.arrays import MISSING, ONE, Flags, Floats, Ints
from jev_calibration.errors import quoted
from jev_calibration.sources.batch import RowError
from jev_calibration.sources.distributions import Distributions

# Probabilities are often rounded to two decimals, which can add half a hundredth to each.
_SLACK, _ROUNDING = 0.1, 0.005


class Table:
    """Each result has an entry for each row, and is MISSING where there is no probability."""

    def __init__(self, distributions: Distributions, scale: float, excused: Flags) -> None:
        self.names, self.given = distributions.names, distributions.given
        self._option = distributions.option
        value = distributions.value if scale == 1 else distributions.value / scale
        if (odd := (value < -1e-9) | (value > 1 + 1e-9)).any():
            for row in np.flatnonzero(odd.any(axis=0) & ~excused)[:1].tolist():
                raise RowError(row, _out_of_range(distributions.value[odd[:, row], row][0], scale))
            value = np.where(odd, np.nan, value)
        self._value = value

    @cached_property
    def _largest(self) -> Floats:
        return np.fmax.reduce(self._value, axis=0)  # type: ignore[no-any-return]

    @property
    def top(self) -> Ints:
        return _billionths(self._largest)

    @property
    def empty(self) -> Flags:
        return self.given & ~(self._largest > 0)

    @property
    def overfull(self) -> Flags:
        """A distribution may sum to less than 1, since it may list only the likeliest options."""
        total = np.fmax(self._value, 0).sum(axis=0)
        if (over := total > 1 + _SLACK).any():
            over &= total > 1 + _SLACK + _ROUNDING * (self._value > 0).sum(axis=0)
        return over  # type: ignore[no-any-return]

    @property
    def margin(self) -> Ints:
        """The top probability less the second."""
        value = np.fmax(self._value, 0)
        second = np.partition(value, -2, axis=0)[-2] if len(value) > 1 else np.zeros(len(value[0]))
        return np.where(self.top == MISSING, MISSING, self.top - _billionths(second))

    def listed(self) -> list[str]:
        """The keys to which some row gives a probability."""
        known = ~np.isnan(self._value)
        if self._option.shape[1] == 1:
            known = np.asarray(known.any(axis=1, keepdims=True))
        keys = np.flatnonzero(np.bincount(self._option[known], minlength=1))
        return [self.names[key] for key in keys.tolist()]

    def likeliest(self, rank: Sequence[int] | None = None) -> Ints:
        """An index into `names`. A tie goes to the lowest rank, or else to the first listed."""
        tied = self._value == self._largest
        if rank is None:
            place = tied.argmax(axis=0)
        else:
            place = np.where(tied, np.array(rank)[self._option], max(rank) + 1).argmin(axis=0)
        option = np.broadcast_to(self._option, tied.shape)[place, np.arange(len(place))]
        return np.where(self._largest > 0, option, MISSING)

    def probability(self, key: Ints) -> Ints:
        """Of each row's `key`, which is an index into `names`."""
        return _billionths(
            np.fmax.reduce(np.where(self._option == key, self._value, np.nan), axis=0)
        )

    def mean(self, level: Sequence[int]) -> Floats:
        """NaN where there is none."""
        value = np.fmax(self._value, 0)
        total = np.where(self._largest > 0, value.sum(axis=0), np.nan)
        return (value * np.array(level)[self._option]).sum(axis=0) / total  # type: ignore[no-any-return]

    def entries(self, code_of: Callable[[list[str]], Ints]) -> tuple[Ints, Ints, Ints]:
        """The row, the key's code and the billionths of each probability that is not zero."""
        row, place = np.nonzero(self._value.T > 0)
        option = np.broadcast_to(self._option, self._value.shape)[place, row]
        return (
            row.astype(np.int32),
            code_of(self.names)[option],
            _billionths(self._value[place, row]),
        )


def _billionths(shares: Floats) -> Ints:
    return np.fmax(np.rint(shares * ONE), MISSING).clip(max=ONE).astype(np.int32)


def _out_of_range(value: float, scale: float) -> str:
    shown = "not a number" if np.isinf(value) else quoted(float(value))
    advice = " If it is a percentage, set `scale: 100` under `run`." if scale < value <= 100 else ""
    return f"a probability is {shown}; it must be a number from 0 to {scale:g}.{advice}"
