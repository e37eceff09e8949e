"""What only the HTML report shows: headline figures, slice panels and the one list of cases."""

from collections.abc import Sequence

from msgspec import Struct

from jev_calibration.figures import figure
from jev_calibration.metrics.diagnosis import CONFIDENT
from jev_calibration.reports import diagrams, wording
from jev_calibration.reports.budget import left_out
from jev_calibration.reports.model import ValueEntry
from jev_calibration.reports.view import SliceView, View
from jev_calibration.reports.wording import Table
from jev_calibration.runs.run import Case


class Tile(Struct, frozen=True):
    title: str
    value: str
    note: str


class Panel(Struct, frozen=True, kw_only=True):
    """One value of a slice."""

    name: str
    cases: int
    passed: bool
    too_small: bool
    figures: Sequence[tuple[str, str]]
    plot: diagrams.Plot


class CaseList(Struct, frozen=True):
    table: Table
    named_by: Sequence[Sequence[int]]
    """For each row, the places of the failed checks that name it."""


class Page(View):
    @property
    def tiles(self) -> list[Tile]:
        metrics, tiles = self.report.metrics, []
        for name, (title, unit) in self.report.figures.items():
            if (value := metrics.get(name)) is not None:
                note = wording.interval_text(self.report.intervals[name], unit)
                if (floor := metrics.get(f"{name}_noise_floor")) is not None:
                    note = f"noise floor {figure(floor)}"
                tiles.append(Tile(title[0].upper() + title[1:], figure(value, unit), note))
        return tiles

    @property
    def findings(self) -> dict[str, str]:
        """The passed checks in words, as the failed ones already are."""
        passed = [check for check in self.report.checks if check.passed][: self.budget.rows]
        notes = {c.name: f"{c.message}. {wording.noise_note(self.report, c)}" for c in passed}
        return self.budget.facts(notes)

    @property
    def confused_among(self) -> str:
        automated = self.report.region
        return "automated cases" if automated else f"cases with a confidence from {CONFIDENT} up"

    def panels(self, view: SliceView) -> list[Panel]:
        samples = self.sizes(view.name)
        fates: dict[str, list[ValueEntry]] = {name: [] for name in samples}
        for check in view.checks:
            for value in check.values:
                fates[value.name].append(value)
        failing = {name for name, own in fates.items() if not all(fate.passed for fate in own)}
        return [
            Panel(
                name=self.budget.cell(name),
                cases=samples[name],
                passed=name not in failing,
                too_small=all(fate.too_small for fate in fates[name]),
                figures=[
                    (
                        self.budget.cell(check.name.removesuffix(f"[{view.name}]")),
                        figure(fate.value, check.unit, check.limit),
                    )
                    for check, fate in zip(view.checks, fates[name], strict=True)
                    if fate.value is not None
                ],
                plot=diagrams.thumbnail(self.report, self.report.slices[view.name][name]),
            )
            for name in self.chosen(view.name, failing, self.budget.diagrams)
        ]

    def panels_left_out(self, view: SliceView) -> str:
        return left_out(self.budget.diagrams, len(self.report.slices[view.name]), "value")

    @property
    def case_lists(self) -> list[CaseList]:
        """Each case once. Those with a note, such as a failed request, need other columns."""
        named_by: dict[Case, dict[int, None]] = {}
        for place, failure in enumerate(self.failures):
            for case in failure.cases:
                named_by.setdefault(case, {})[place] = None
        lists = []
        for noted in (False, True):
            if cases := [case for case in named_by if bool(case.note) == noted]:
                table = self.budget.excerpt(wording.cases_table(cases), "case", len(cases)).table
                places = [list(named_by[case]) for case in cases]
                lists.append(CaseList(self._with_checks(table, places), places))
        return lists

    def _with_checks(self, table: Table, places: Sequence[Sequence[int]]) -> Table:
        rows = [
            [*row, ", ".join(self.failures[place].name for place in own)]
            for row, own in zip(table.rows, places, strict=True)
        ]
        return Table([*table.header, "named by"], rows, f"{table.align}<")

    @property
    def cases_left_out(self) -> dict[str, str]:
        notes = {
            failure.name: left_out(len(failure.cases), failure.check.case_count, "case")
            for failure in self.failures
        }
        return {name: note for name, note in notes.items() if note}
