"""What only the HTML report shows: headline figures, slice panels and the one list of cases."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from jev_calibration.figures import figure
from jev_calibration.metrics.diagnosis import CONFIDENT
from jev_calibration.reports import diagrams, plain_words, tabulation, trends, wording
from jev_calibration.reports.budget import clipped, left_out
from jev_calibration.reports.model import CheckEntry, ListedCase, States, ValueEntry
from jev_calibration.reports.tabulation import Table
from jev_calibration.reports.view import SliceView, View
from jev_calibration.text import counted


class Tile(Struct, frozen=True):
    title: str
    value: str
    note: str
    meaning: str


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
    filters: Sequence[Sequence[int]]
    """For each row, the places of the filters that keep it."""


class Page(View):
    @property
    def size(self) -> str:
        population = self.report.population
        if self.report.sampling or population.valid or not population.unlabelled:
            return counted(population.valid, "valid case")
        return f"{counted(population.unlabelled, 'answer')} with no label"

    def trend(self, check: CheckEntry) -> trends.Trend:
        return trends.trend(self.report, check)

    @property
    def tiles(self) -> list[Tile]:
        metrics, tiles = self.report.metrics, []
        for name, (title, unit) in self.report.figures.items():
            if (value := metrics.get(name)) is not None:
                note = wording.interval_text(self.report.intervals[name], unit)
                if (floor := metrics.get(f"{name}_noise_floor")) is not None:
                    note = f"noise floor {figure(floor)}"
                title, meaning = title[0].upper() + title[1:], plain_words.MEANINGS.get(name, "")
                tiles.append(Tile(title, figure(value, unit), note, meaning))
        return tiles

    @property
    def findings(self) -> dict[str, str]:
        """The passed checks in words, as the failed ones already are."""
        held = (check for check in self.report.checks if wording.status(check) == "pass")
        passed = list(held)[: self.budget.rows]
        notes = {
            check.name: f"{check.message}. {wording.noise_note(self.report, check)}"
            for check in passed
        }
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

    @cached_property
    def _listed(self) -> list[ListedCase]:
        changed = [listed for listed in self.report.listing.cases if not listed.named_by]
        return self.named_cases + changed[: self.budget.cases // 2]

    @cached_property
    def filters(self) -> dict[str, tuple[int, str]]:
        """The place and the title of each failed check and each change that has a listed case."""
        present = Counter(key for listed in self._listed for key in _filters_of(listed))
        totals = {check.name: (check.name, check.to_open) for check in self.failed}
        totals |= {f":{key}": (own.title, own.count) for key, own in self.changed_cases.items()}
        filters: dict[str, tuple[int, str]] = {}
        for key, (title, total) in totals.items():
            if here := present[key]:
                count = f"{here:,} of {total:,}" if here < total else f"{total:,}"
                filters[key] = len(filters), f"{self.budget.cell(title)} ({count})"
        return filters

    @cached_property
    def states(self) -> States:
        return self.report.states or States()

    @property
    def case_lists(self) -> list[CaseList]:
        return list(map(self._case_list, tabulation.by_columns(self._listed)))

    def _case_list(self, cases: Sequence[ListedCase]) -> CaseList:
        budget = self.budget
        table = budget.excerpt(tabulation.listed_table(cases), "case", len(cases)).table
        states = (self.states.by_id.get(listed.case.id, "") for listed in cases)
        table = table.with_column(
            "state", [clipped(state, budget.characters * 5) for state in states]
        )
        changes = [", ".join(listed.changes).replace("_", " ") for listed in cases]
        names = [budget.sentence(", ".join(listed.named_by)) for listed in cases]
        table = table.with_column("change", changes).with_column("named by", names)
        return CaseList(
            table, [[self.filters[key][0] for key in _filters_of(listed)] for listed in cases]
        )

    @property
    def changes_left_out(self) -> str:
        cut = any(
            sum(key in listed.changes for listed in self._listed) < change.count
            for key, change in self.changed_cases.items()
        )
        return "Not every changed case is listed. The JSON report has all their ids." * cut


def _filters_of(listed: ListedCase) -> list[str]:
    """A change starts with a colon, which no check's name can."""
    return [*listed.named_by, *(f":{key}" for key in listed.changes)]
