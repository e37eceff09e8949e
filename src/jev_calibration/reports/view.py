"""What the HTML and Markdown reports say of a report, cut to a budget and not yet escaped."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from jev_calibration.figures import Unit, figure
from jev_calibration.metrics.sample import NO_VALUE
from jev_calibration.reports import wording
from jev_calibration.reports.budget import Budget, Excerpt, left_out
from jev_calibration.reports.model import CheckEntry, Report
from jev_calibration.reports.wording import Table
from jev_calibration.runs.run import Case
from jev_calibration.text import counted

NOT_JUDGED = "Nothing was checked, since the contract or its run could not be read."

_FIRST_CASES = 5
_BASELINE_IDS = 25


class FailureView(Struct, frozen=True, kw_only=True):
    check: CheckEntry
    name: str
    message: str
    noise: str
    details: Sequence[str]
    values: Excerpt
    bins: Excerpt
    cases: Sequence[Case]
    first_ids: Sequence[str]

    @property
    def to_open(self) -> str:
        cases = self.check.case_count
        order = ", starting with" if cases > len(self.first_ids) else ":"
        return f"{counted(cases, 'case')} to open{order}"


class SliceView(Struct, frozen=True):
    name: str
    checks: Sequence[CheckEntry]
    """Those that failed come first."""

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


class View:
    def __init__(self, report: Report, budget: Budget) -> None:
        self.report = report
        self.budget = budget
        self.failed = report.failed

    @cached_property
    def failures(self) -> list[FailureView]:
        shown = self.failed[: self.budget.sections]
        naming_cases = sum(bool(check.case_count) for check in shown)
        share = max(self.budget.cases // max(naming_cases, 1), _FIRST_CASES)
        return [self._failure(check, check.cases[:share]) for check in shown]

    @property
    def failures_left_out(self) -> str:
        return left_out(len(self.failures), len(self.failed), "failed check")

    def _failure(self, check: CheckEntry, cases: Sequence[Case]) -> FailureView:
        budget = self.budget
        return FailureView(
            check=check,
            name=budget.cell(check.name),
            message=budget.sentence(f"{check.message}."),
            noise=wording.noise_note(self.report, check),
            details=budget.lines(check.details, "line"),
            values=self.values(check),
            bins=budget.excerpt(wording.bins_table(self.report, check.bins), "bin"),
            cases=cases,
            first_ids=[budget.cell(case.id) for case in cases[:_FIRST_CASES]],
        )

    @property
    def warnings(self) -> dict[str, list[str]]:
        """What can turn a run green with no better answers, so it is shown even on a pass."""
        baseline, warnings = self.report.baseline, {}
        if baseline and baseline.loosened:
            title = "The contract was loosened or changed since the baseline"
            warnings[title] = self.budget.lines(baseline.loosened, "change")
        if changed := self.baseline.get("gold changed"):
            warnings["Gold labels were changed since the baseline"] = [changed]
        return warnings

    @property
    def unsettled(self) -> str:
        passes = sum(check.passed and check.evidence == "unclear" for check in self.report.checks)
        if not passes:
            return ""
        return f"{counted(passes, 'check')} passed with an interval that includes the limit."

    @property
    def checks(self) -> Excerpt:
        checks = sorted(self.report.checks, key=lambda check: check.passed)
        return self.budget.excerpt(
            wording.checks_table(checks[: self.budget.rows]), "check", len(checks)
        )

    @property
    def bins(self) -> Excerpt:
        return self.budget.excerpt(wording.bins_table(self.report, self.report.bins), "bin")

    @property
    def eligible_bins(self) -> Excerpt | None:
        bins = wording.narrower_bins(self.report)
        return self.budget.excerpt(wording.bins_table(self.report, bins), "bin") if bins else None

    @property
    def cutoffs(self) -> Excerpt:
        return self.budget.excerpt(wording.cutoffs_table(self.report), "threshold")

    @property
    def measured(self) -> dict[str, str]:
        return self.budget.facts(wording.what_was_measured(self.report))

    @property
    def notes(self) -> dict[str, str]:
        return self.budget.facts(wording.diagnosis_notes(self.report))

    @cached_property
    def baseline(self) -> dict[str, str]:
        notes = wording.baseline_notes(self.report, min(self.budget.rows, _BASELINE_IDS))
        return self.budget.facts({name: note for name, note in notes.items() if name != "loosened"})

    @property
    def changes(self) -> Excerpt:
        rows = []
        for check in self.report.checks:
            if check.before is not None and check.after is not None:
                unit: Unit = "percent" if check.unit == "points" else check.unit
                ends = (figure(value, unit) for value in (check.before, check.after))
                change = (
                    wording.value_text(check),
                    wording.interval_text(check.interval, check.unit),
                )
                rows.append(
                    [wording.status(check), check.name, *ends, *change, wording.limit_text(check)]
                )
        header = ["", "check", "before", "after", "worse by", "interval", "limit"]
        return self.budget.excerpt(Table(header, rows, "<<>>><<"), "check")

    @cached_property
    def _slice_checks(self) -> list[CheckEntry]:
        checks = (check for check in self.report.checks if check.slice)
        return sorted(checks, key=lambda check: check.passed)

    @property
    def slices(self) -> list[SliceView]:
        checks: dict[str, list[CheckEntry]] = {}
        for check in self._slice_checks[: self.budget.sections]:
            checks.setdefault(str(check.slice), []).append(check)
        return [SliceView(name, own) for name, own in checks.items()]

    @property
    def slices_left_out(self) -> str:
        return left_out(self.budget.sections, len(self._slice_checks), "slice check")

    def values(self, check: CheckEntry) -> Excerpt:
        values = {value.name: value for value in check.values}
        failing = {name for name, value in values.items() if not value.passed}
        names = self.chosen(check.slice, failing, self.budget.rows) if check.slice else []
        table = wording.values_table(check, [values[name] for name in names])
        return self.budget.excerpt(table, "value", len(values))

    def small_values(self, check: CheckEntry) -> str:
        return self.budget.sentence(wording.small_values_note(check))

    def sizes(self, by: str) -> dict[str, int]:
        values = self.report.slices[by]
        return {name: sum(bin.count for bin in bins) for name, bins in values.items()}

    def chosen(self, by: str, failing: set[str], most: int) -> list[str]:
        """The failing values, then the largest or the latest. Windows are put in time order."""
        samples, timed = self.sizes(by), by in self.report.windows
        if timed:
            names = sorted(samples, key=lambda name: (name != NO_VALUE, name), reverse=True)
        else:
            names = sorted(samples, key=lambda name: (-samples[name], name))
        names = sorted(names, key=lambda name: name not in failing)[:most]
        return sorted(names, key=lambda name: (name == NO_VALUE, name)) if timed else names
