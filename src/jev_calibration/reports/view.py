"""What the HTML and Markdown reports say of a report, cut to a budget and not yet escaped."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.figures import Unit, figure
from jev_calibration.metrics.sample import NO_VALUE
from jev_calibration.reports import plain_words, tabulation, wording
from jev_calibration.reports.budget import Budget, Excerpt, left_out
from jev_calibration.reports.model import Cause, CheckEntry, ListedCase, Report
from jev_calibration.reports.tabulation import Table
from jev_calibration.text import counted

EXCUSED = "Some checks were skipped, or are accepted as failing"
LOOSENED = "The contract was loosened or changed since the baseline"
RELABELLED = "Gold labels were changed since the baseline"
NOT_JUDGED = "Nothing was checked, since the contract or its run could not be read."

_BASELINE_IDS = 10


class FailureView(Struct, frozen=True, kw_only=True):
    check: CheckEntry
    name: str
    headline: str
    certainty: plain_words.Certainty
    message: str
    term: str
    noise: str
    details: Sequence[str]
    values: Excerpt
    bins: Excerpt


class SliceView(Struct, frozen=True):
    name: str
    checks: Sequence[CheckEntry]
    """Those that failed come first."""

    @property
    def status(self) -> str:
        statuses = set(map(wording.status, self.checks))
        return next(status for status in ("FAIL", "known", "pass", "skip") if status in statuses)


class View:
    def __init__(self, report: Report, budget: Budget) -> None:
        self.report = report
        self.budget = budget
        self.failed = report.failed

    @cached_property
    def failures(self) -> list[FailureView]:
        return list(map(self._failure, self.failed[: self.budget.sections]))

    @property
    def failures_left_out(self) -> str:
        return left_out(len(self.failures), len(self.failed), "failed check")

    def _failure(self, check: CheckEntry) -> FailureView:
        budget = self.budget
        notes = (wording.noise_note(self.report, check), wording.lost_coverage_note(check))
        return FailureView(
            check=check,
            name=budget.cell(check.name),
            headline=plain_words.headline(check),
            certainty=plain_words.certainty(check),
            message=budget.sentence(f"{check.message}."),
            term=plain_words.term_of(check),
            noise=" ".join(filter(None, notes)),
            details=budget.lines(check.details, "line"),
            values=self.values(check),
            bins=budget.excerpt(tabulation.bins_table(self.report, check.bins), "bin"),
        )

    @property
    def causes(self) -> list[Cause]:
        cut = self.budget.sentence
        return [
            Cause(cause.kind, cut(cause.finding), cut(cause.remedy), cut(cause.command))
            for cause in self.report.diagnosis.causes
        ]

    @cached_property
    def named_cases(self) -> list[ListedCase]:
        named = [listed for listed in self.report.listing.cases if listed.named_by]
        return named[: self.budget.cases]

    @property
    def cases_left_out(self) -> str:
        return left_out(len(self.named_cases), self.report.listing.named, "case")

    @property
    def loosened(self) -> list[str]:
        baseline = self.report.baseline
        return self.budget.lines(baseline.loosened, "change") if baseline else []

    @cached_property
    def changed_cases(self) -> dict[str, wording.Change]:
        return {
            change.key: replace(change, first_ids=list(map(self.budget.cell, change.first_ids)))
            for change in wording.changed_cases(self.report, min(self.budget.rows, _BASELINE_IDS))
        }

    @property
    def caveats(self) -> dict[str, str]:
        return self.budget.facts(wording.caveats(self.report))

    @property
    def premises(self) -> dict[str, str]:
        return self.budget.facts(wording.premises(self.report))

    @property
    def monitors(self) -> list[CheckEntry]:
        checks = (check for check in self.report.checks if check.kind == "monitor" and check.values)
        return sorted(checks, key=lambda check: check.passed)[: self.budget.sections]

    @property
    def unsettled(self) -> str:
        held = (check for check in self.report.checks if wording.status(check) == "pass")
        passes = sum(check.evidence == "unclear" for check in held)
        if not passes:
            return ""
        return f"{counted(passes, 'check')} passed with an interval that includes the limit."

    @property
    def checks(self) -> Excerpt:
        checks = sorted(self.report.checks, key=lambda check: check.passed)
        return self.budget.excerpt(
            tabulation.checks_table(checks[: self.budget.rows]), "check", len(checks)
        )

    @property
    def bins(self) -> Excerpt:
        return self.budget.excerpt(tabulation.bins_table(self.report, self.report.bins), "bin")

    @property
    def eligible_bins(self) -> Excerpt | None:
        bins = tabulation.narrower_bins(self.report)
        return (
            self.budget.excerpt(tabulation.bins_table(self.report, bins), "bin") if bins else None
        )

    @property
    def cutoffs(self) -> Excerpt:
        return self.budget.excerpt(tabulation.cutoffs_table(self.report), "threshold")

    @property
    def measured(self) -> dict[str, str]:
        return self.budget.facts(wording.what_was_measured(self.report))

    @property
    def notes(self) -> dict[str, str]:
        return self.budget.facts(wording.diagnosis_notes(self.report))

    @cached_property
    def baseline(self) -> dict[str, str]:
        return self.budget.facts(wording.baseline_notes(self.report))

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
        if check.kind == "monitor":
            windows = tabulation.telling_windows(check, self.budget.rows)
            table = tabulation.values_table(check, windows)
            return self.budget.excerpt(table, "window", len(check.values))
        values = {value.name: value for value in check.values}
        failing = {name for name, value in values.items() if not value.passed}
        names = self.chosen(check.slice, failing, self.budget.rows) if check.slice else []
        table = tabulation.values_table(check, [values[name] for name in names])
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
