"""The result that `evaluate` returns and the fixtures give."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import ValidationError, convert

from jev_calibration.checks.check import Check
from jev_calibration.checks.judgement import Judgement
from jev_calibration.contract.document import Node
from jev_calibration.contract.gates import GateReader
from jev_calibration.contract.load import canonical_field
from jev_calibration.contract.model import Gate
from jev_calibration.contract.sections import Limit
from jev_calibration.errors import CalibrationError, listing, quoted
from jev_calibration.metrics.sample import NO_VALUE, Sample
from jev_calibration.reports.build import build_report, check_entry
from jev_calibration.reports.terminal import CASES_SHOWN, failure_lines
from jev_calibration.runs.extract import Field
from jev_calibration.runs.joining import Joined, Sources
from jev_calibration.sources.columns import MISSING, Category
from jev_calibration.text import as_text, fold


class Result(Judgement):
    sources: Sources
    """Kept for `where`, which may ask for a field that was not read."""

    def __repr__(self) -> str:
        return f"<Result of {self.contract.name}: {'passed' if self.passed else 'failed'}>"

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
        return self.surprises(top=True).ids()

    @property
    def bottom_bin_successes(self) -> list[str]:
        return self.surprises(top=False).ids()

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
        gates = [gate for gate in self.contract.gates if gate.kind == "gate"]
        return self._rejudged(sample, gates)

    def _rejudged(self, sample: Sample, gates: Sequence[Gate]) -> "Result":
        own = {gate.name for gate in gates}
        standing = [c for c in self.checks if c.kind == "standing" and c.name not in own]
        result = Result(sample, gates, self.registry, self.drift, settled=standing)
        result.sources = self.sources
        return result

    def _column(self, name: str) -> Category:
        fields = [Field(by.field, by.window) for by in self.contract.slices if by.name == name]
        path = canonical_field(name, self.contract.run)
        if not fields and path in ("answer", "expected"):
            return self.run.column(Field(path))
        if (
            not fields
            and (fields := [Field(path), Field(f"meta.{path}")])[1] not in self.run.fields
        ):
            self.run.fields.update(Joined(self.contract, self.sources, fields).fields(fields))
        for column in map(self.run.column, fields):
            if np.any(column.codes != MISSING):
                return column
        raise CalibrationError(
            f"no slice is named {quoted(name)}, and no row has it as a field or under `meta`."
        )

    def assert_gates(self, **gates: Mapping[str, object]) -> None:
        """Assert these gates, written as in a contract, or with none given all of `checks`.

        The standing checks of the whole run are always asserted, so stale data cannot pass.
        """
        __tracebackhide__ = True
        checks: Sequence[Check] = self.checks
        if gates:
            try:
                limits = convert(gates, dict[str, Limit])
            except ValidationError:
                raise CalibrationError("write each gate like ece={'max': 0.05}.") from None
            reader = GateReader(self.registry, self.contract.automation, None)
            own = reader.gates(limits, self.contract.decide, Node("", 0))
            checks = self._rejudged(self.sample, own).checks
        if failed := [check for check in checks if not check.passed]:
            report = build_report(self, 0)
            entries = (check_entry(self.contract, check, 0, CASES_SHOWN) for check in failed)
            texts = ("\n".join(text for text, _ in failure_lines(report, e)) for e in entries)
            raise AssertionError("\n\n".join(texts))
