"""Judges a run once. The exit code, the fixtures and every report all come from this."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from jev_calibration.checks.check import Check, Checks
from jev_calibration.checks.regression import judge_regression
from jev_calibration.checks.slices import judge_slice, split_by
from jev_calibration.checks.standing import Drift, contract_check, leakage_check
from jev_calibration.checks.verdict import Risk, judge_gate
from jev_calibration.contract.model import Gate
from jev_calibration.metrics.comparison import BaselineRun, Comparison
from jev_calibration.metrics.diagnosis import Diagnosis
from jev_calibration.metrics.metric import Measurement, Metric
from jev_calibration.metrics.offenders import Offenders
from jev_calibration.metrics.sample import Sample
from jev_calibration.runs.run import Population
from jev_calibration.stats.binning import Bin
from jev_calibration.stats.bounds import ALPHA, Interval


class Judgement:
    """A sample's figures and verdicts. A figure that cannot be computed is None."""

    def __init__(
        self,
        sample: Sample,
        gates: Sequence[Gate],
        registry: Mapping[str, Metric],
        drift: Drift,
        baseline: BaselineRun | None = None,
        *,
        settled: Sequence[Check] = (),
    ) -> None:
        """`settled` are checks that were judged on the whole run, and hold for any part of it."""
        self.sample, self.contract, self.run = sample, sample.contract, sample.run
        self.registry, self.drift, self.baseline = registry, drift, baseline
        self.diagnosis = Diagnosis(sample)
        self.comparison = None
        if baseline and baseline.contract and baseline.run is not None:
            self.comparison = Comparison(sample, baseline.contract, baseline.run)
        sliced = {gate.slice for gate in gates}
        self.slices = {
            by.name: split_by(sample, by) for by in self.contract.slices if by.name in sliced
        }
        """The cases of each value of each slice."""
        judged = (self._judge(gate, Risk.of(gate, gates)) for gate in gates)
        self.checks = Checks((*settled, *judged))

    def _judge(self, gate: Gate, risk: Risk) -> Check:
        if gate.metric == "contract":
            return contract_check(gate, self.contract, self.drift)
        if gate.metric == "leakage":
            return leakage_check(gate, self.run)
        metric = self.registry[gate.metric]
        if gate.slice:
            return judge_slice(gate, metric, self.slices[gate.slice], risk)
        if gate.kind == "regression" and self.baseline:
            return judge_regression(gate, metric, self.baseline, self.comparison, risk)
        return judge_gate(self.sample, gate, metric, risk)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @cached_property
    def population(self) -> Population:
        whole = len(self.sample.rows) == len(self.run)
        return self.run.population if whole else self.sample.population

    @property
    def models(self) -> list[str]:
        return self.run.models.present()

    @property
    def bins(self) -> list[Bin]:
        return self.sample.bins

    @cached_property
    def _figures(self) -> dict[str, Measurement]:
        return {
            name: metric(self.sample)
            for name, metric in self.registry.items()
            if metric.title and (self.contract.automation or not metric.needs)
        }

    @cached_property
    def metrics(self) -> dict[str, float | None]:
        values = {name: figure.value for name, figure in self._figures.items()}
        values["ece_noise_floor"] = self.sample.noise_floor if len(self.sample) else None
        return {name: None if value is None else float(value) for name, value in values.items()}

    @cached_property
    def intervals(self) -> dict[str, Interval | None]:
        """For each figure, bounds that each hold 95% of the time."""
        ends = {name: m.bounds and m.bounds(ALPHA, 1) for name, m in self._figures.items()}
        return {name: pair and (float(pair[0]), float(pair[1])) for name, pair in ends.items()}

    def surprises(self, *, top: bool) -> Offenders:
        """The misses of the highest bin, or the hits of the lowest."""
        inside = self.sample.within(self.bins[-1:] if top else self.bins[:1])
        return self.sample.offenders(inside & (self.sample.outcomes != top))
