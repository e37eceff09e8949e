"""What the HTML and Markdown reports say of a result, cut to their room and not yet escaped."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from jev_calibration.checks.check import Check
from jev_calibration.checks.figures import Unit, figure
from jev_calibration.checks.sample import NO_VALUE
from jev_calibration.contract.model import Slice
from jev_calibration.reports import wording
from jev_calibration.reports.room import Excerpt, Room, left_out
from jev_calibration.reports.wording import Table
from jev_calibration.result import Result
from jev_calibration.runs.run import Case
from jev_calibration.text import counted

NOT_JUDGED = "Nothing was checked, since the contract or its run could not be read."

_FIRST_CASES = 5
_BASELINE_IDS = 25


class Failure(Struct, frozen=True, kw_only=True):
    check: Check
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
        cases = len(self.check.offenders)
        order = ", starting with" if cases > len(self.first_ids) else ":"
        return f"{counted(cases, 'case')} to open{order}"


class SliceDigest(Struct, frozen=True):
    by: Slice
    checks: Sequence[Check]
    """Those that failed come first."""

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


class Digest:
    def __init__(self, result: Result, room: Room) -> None:
        self.result = result
        self.room = room
        self.failed = [check for check in result.checks if not check.passed]

    @cached_property
    def failures(self) -> list[Failure]:
        shown = self.failed[: self.room.sections]
        naming_cases = sum(bool(check.offenders) for check in shown)
        share = max(self.room.cases // max(naming_cases, 1), _FIRST_CASES)
        return [self._failure(check, check.offenders.cases(share)) for check in shown]

    @property
    def failures_left_out(self) -> str:
        return left_out(len(self.failures), len(self.failed), "failed check")

    def _failure(self, check: Check, cases: Sequence[Case]) -> Failure:
        room = self.room
        return Failure(
            check=check,
            name=room.cell(check.name),
            message=room.sentence(f"{check.message}."),
            noise=wording.noise_note(self.result, check),
            details=room.lines(check.details, "line"),
            values=self.values(check),
            bins=room.excerpt(wording.bins_table(self.result, check.bins), "bin"),
            cases=cases,
            first_ids=[room.cell(case.id) for case in cases[:_FIRST_CASES]],
        )

    @property
    def warnings(self) -> dict[str, list[str]]:
        """What can turn a run green with no better answers, so it is shown even on a pass."""
        comparison, warnings = self.result.comparison, {}
        if comparison is not None and comparison.loosened:
            title = "The contract was loosened or changed since the baseline"
            warnings[title] = self.room.lines(comparison.loosened, "change")
        if changed := self.baseline.get("gold changed"):
            warnings["Gold labels were changed since the baseline"] = [changed]
        return warnings

    @property
    def unsettled(self) -> str:
        passes = sum(check.passed and check.evidence == "unclear" for check in self.result.checks)
        if not passes:
            return ""
        return f"{counted(passes, 'check')} passed with an interval that includes the limit."

    @property
    def checks(self) -> Excerpt:
        checks = sorted(self.result.checks, key=lambda check: check.passed)
        return self.room.excerpt(
            wording.checks_table(checks[: self.room.rows]), "check", len(checks)
        )

    @property
    def bins(self) -> Excerpt:
        return self.room.excerpt(wording.bins_table(self.result, self.result.bins), "bin")

    @property
    def eligible_bins(self) -> Excerpt | None:
        diagnosis = self.result.diagnosis
        if diagnosis.eligible is self.result.sample or not diagnosis.eligible_bins:
            return None
        return self.room.excerpt(wording.bins_table(self.result, diagnosis.eligible_bins), "bin")

    @property
    def cutoffs(self) -> Excerpt:
        return self.room.excerpt(wording.cutoffs_table(self.result), "threshold")

    @property
    def measured(self) -> dict[str, str]:
        return self.room.facts(wording.what_was_measured(self.result))

    @property
    def notes(self) -> dict[str, str]:
        return self.room.facts(wording.diagnosis_notes(self.result))

    @cached_property
    def baseline(self) -> dict[str, str]:
        notes = wording.baseline_notes(self.result, min(self.room.rows, _BASELINE_IDS))
        return self.room.facts({name: note for name, note in notes.items() if name != "loosened"})

    @property
    def changes(self) -> Excerpt:
        rows = []
        for check in self.result.checks:
            if check.before is not None and check.after is not None:
                unit: Unit = "percent" if check.unit == "points" else check.unit
                rows.append(
                    [
                        "pass" if check.passed else "FAIL",
                        check.name,
                        figure(check.before, unit),
                        figure(check.after, unit),
                        wording.value_text(check),
                        wording.interval_text(check.interval, check.unit),
                        wording.limit_text(check),
                    ]
                )
        header = ["", "check", "before", "after", "worse by", "interval", "limit"]
        return self.room.excerpt(Table(header, rows, "<<>>><<"), "check")

    @cached_property
    def _slice_of(self) -> dict[str, Slice]:
        slices = self.result.contract.slices
        return {each.name_of(gate): each for each in slices for gate in each.gates}

    @cached_property
    def _slice_checks(self) -> list[Check]:
        checks = (check for check in self.result.checks if check.name in self._slice_of)
        return sorted(checks, key=lambda check: check.passed)

    @property
    def slices(self) -> list[SliceDigest]:
        checks: dict[Slice, list[Check]] = {}
        for check in self._slice_checks[: self.room.sections]:
            checks.setdefault(self._slice_of[check.name], []).append(check)
        return [SliceDigest(*each) for each in checks.items()]

    @property
    def slices_left_out(self) -> str:
        return left_out(self.room.sections, len(self._slice_checks), "slice check")

    def values(self, check: Check) -> Excerpt:
        by, values = self._slice_of.get(check.name), {each.name: each for each in check.values}
        failing = {name for name, each in values.items() if not each.passed}
        names = self.chosen(by, failing, self.room.rows) if by else []
        table = wording.values_table(check, [values[name] for name in names])
        return self.room.excerpt(table, "value", len(values))

    def small_values(self, check: Check) -> str:
        return self.room.sentence(wording.small_values_note(check))

    def chosen(self, by: Slice, failing: set[str], most: int) -> list[str]:
        """The failing values, then the largest or the latest. Windows are put in time order."""
        samples = self.result.slices[by.name]
        if by.window:
            names = sorted(samples, key=lambda name: (name != NO_VALUE, name), reverse=True)
        else:
            names = sorted(samples, key=lambda name: (-len(samples[name]), name))
        names = sorted(names, key=lambda name: name not in failing)[:most]
        return sorted(names, key=lambda name: (name == NO_VALUE, name)) if by.window else names
