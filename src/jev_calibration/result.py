"""The one result that feeds the exit code, the fixtures and every report."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct, ValidationError, convert

from jev_calibration.checks.check import Check, Checks, Evidence
from jev_calibration.checks.comparison import Comparison
from jev_calibration.checks.diagnosis import Diagnosis
from jev_calibration.checks.metric import Metric
from jev_calibration.checks.offenders import Offenders
from jev_calibration.checks.sample import NO_VALUE, Sample, bin_count
from jev_calibration.checks.verdict import bin_evidence, judge_gates
from jev_calibration.contract.document import Node
from jev_calibration.contract.gates import STANDING, GateReader
from jev_calibration.contract.load import canonical_field
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Limit
from jev_calibration.errors import CalibrationError, listing, quoted
from jev_calibration.runs.columns import MISSING, Category
from jev_calibration.runs.run import Population, Run
from jev_calibration.runs.sheet import Field
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.bounds import ALPHA, Interval
from jev_calibration.text import as_text, fold

_FIGURES = ("ece", "accuracy", "brier", "brier_skill", "auroc")
_AUTOMATION_FIGURES = ("coverage", "automation_error")
_STANDING = ("contract", "leakage", *(gate.metric for gate in STANDING))


class Unjudged(Struct, frozen=True):
    """Stands in for the result of a contract or run that could not be read."""

    name: str
    file: str
    error: str
    contract: Contract | None = None


class Result:
    """A contract's figures and verdicts. A figure that cannot be computed is None."""

    def __init__(
        self,
        sample: Sample,
        checks: Sequence[Check],
        table: Mapping[str, Metric],
        slices: Mapping[str, Mapping[str, Sample]] | None = None,
        baseline: str | None = None,
        comparison: Comparison | None = None,
    ) -> None:
        self.sample = sample
        self.checks = Checks(checks)
        self.slices = slices or {}
        """The cases of each value of each slice."""
        self.baseline = baseline
        """The file or git ref compared with. If there is no `comparison`, a check says why."""
        self.comparison = comparison
        self.diagnosis = Diagnosis(sample)
        self._table = table

    def __repr__(self) -> str:
        return f"<Result of {self.contract.name}: {'passed' if self.passed else 'failed'}>"

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def contract(self) -> Contract:
        return self.sample.contract

    @property
    def run(self) -> Run:
        return self.sample.run

    @cached_property
    def population(self) -> Population:
        return (
            self.run.population
            if len(self.sample.rows) == len(self.run)
            else self.sample.population
        )

    @cached_property
    def models(self) -> list[str]:
        return self.run.models.present()

    @property
    def bins(self) -> list[Bin]:
        return self.sample.bins

    @property
    def bin_count(self) -> int:
        """How many bins the rule asks for. Ties and empty bins can leave fewer."""
        return bin_count(self.contract.bins, len(self.sample))

    def bin_evidence(self, each: Bin) -> Evidence:
        return bin_evidence(each, self.contract)

    @cached_property
    def _measurements(self) -> dict[str, Any]:
        names = _FIGURES + (_AUTOMATION_FIGURES if self.contract.automation else ())
        return {name: self._table[name](self.sample, Fraction(0)) for name in names}

    @cached_property
    def metrics(self) -> dict[str, float | None]:
        figures = {
            name: None if m.value is None else float(m.value)
            for name, m in self._measurements.items()
        }
        return figures | {"ece_noise_floor": self.sample.noise_floor if len(self.sample) else None}

    @cached_property
    def intervals(self) -> dict[str, Interval | None]:
        """For each figure, bounds that each hold 95% of the time."""
        return {
            name: m.bounds and tuple(map(float, m.bounds(ALPHA, 1.0)))
            for name, m in self._measurements.items()
        }

    @property
    def ece(self) -> float | None:
        return self.metrics["ece"]

    @property
    def accuracy(self) -> float | None:
        return self.metrics["accuracy"]

    @property
    def brier(self) -> float | None:
        return self.metrics["brier"]

    @property
    def auroc(self) -> float | None:
        return self.metrics["auroc"]

    @property
    def top_bin_errors(self) -> list[str]:
        return self._surprises(self.bins[-1:], outcome=False).ids()

    @property
    def bottom_bin_successes(self) -> list[str]:
        return self._surprises(self.bins[:1], outcome=True).ids()

    def _surprises(self, bins: Sequence[Bin], *, outcome: bool) -> Offenders:
        return self.sample.offenders(self.sample.within(bins) & (self.sample.outcomes == outcome))

    def where(self, **values: object) -> "Result":
        """The result for the cases that have these values. A list stands for any of its values.

        A keyword is a slice's name, `answer`, `expected`, or a field of the row or of its `meta`.
        """
        __tracebackhide__ = True
        sample = self.sample
        for name, wanted in values.items():
            column = self._column(name)
            choices = wanted if isinstance(wanted, list | tuple | set) else [wanted]
            keys = {fold(as_text(choice) or NO_VALUE) for choice in choices}
            kept = column.among(lambda value: fold(value) in keys)  # noqa: B023
            known = column[sample.rows].present()
            sample = sample.where(kept | ((column.codes == MISSING) & (NO_VALUE in keys)))
            if not len(sample):
                raise CalibrationError(
                    f"no valid case has {name} = {quoted(wanted)}. The values are: "
                    f"{listing(known)}."
                )
        gates = [gate for gate in self.contract.gates if gate.metric not in _STANDING]
        return Result(
            sample, [*self._standing, *judge_gates(sample, gates, self._table)], self._table
        )

    def _column(self, name: str) -> Category:
        fields = [
            Field(each.field, each.window) for each in self.contract.slices if each.name == name
        ]
        path = canonical_field(name, self.contract.run)
        if not fields:
            fields = (
                [Field(path)]
                if path in ("answer", "expected")
                else [Field(path), Field(f"meta.{path}")]
            )
        for column in self.run.values(fields):
            if np.any(column.codes != MISSING):
                return column
        raise CalibrationError(
            f"no slice is named {quoted(name)}, and no row has it as a field or under `meta`."
        )

    @property
    def _standing(self) -> list[Check]:
        return [check for check in self.checks if check.name in _STANDING]

    def assert_gates(self, **gates: Mapping[str, object]) -> None:
        """Assert these gates, written as in a contract, or with none given all of `checks`.

        The standing checks of the whole run are always asserted, so stale data cannot pass.
        """
        __tracebackhide__ = True
        from jev_calibration.reports.terminal import failure_text

        checks: Sequence[Check] = self.checks
        if gates:
            try:
                limits = convert(gates, dict[str, Limit])
            except ValidationError:
                raise CalibrationError("write each gate like ece={'max': 0.05}.") from None
            reader = GateReader(self._table, self.contract.automation, None)
            own = reader.gates(limits, self.contract.decide, Node("", 0))
            standing = [check for check in self._standing if check.name not in gates]
            checks = [*standing, *judge_gates(self.sample, own, self._table)]
        if failed := [check for check in checks if not check.passed]:
            raise AssertionError("\n\n".join(failure_text(self, check) for check in failed))
