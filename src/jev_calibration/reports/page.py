"""What only the HTML report shows: headline figures, slice panels and the one list of cases."""

from collections.abc import Sequence

from msgspec import Struct

from jev_calibration.checks.check import SliceValue
from jev_calibration.checks.diagnosis import CONFIDENT
from jev_calibration.checks.figures import Unit, figure
from jev_calibration.reports import diagrams, wording
from jev_calibration.reports.digest import Digest, SliceDigest
from jev_calibration.reports.room import left_out
from jev_calibration.reports.wording import Table
from jev_calibration.runs.run import Case

_TILES: dict[str, tuple[str, Unit]] = {
    "ece": ("ECE", "number"),
    "accuracy": ("Accuracy", "percent"),
    "brier": ("Brier", "number"),
    "auroc": ("AUROC", "number"),
    "coverage": ("Coverage", "percent"),
    "automation_error": ("Automation error", "percent"),
}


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


class Page(Digest):
    @property
    def tiles(self) -> list[Tile]:
        metrics, tiles = self.result.metrics, []
        for name, (title, unit) in _TILES.items():
            if (value := metrics.get(name)) is not None:
                note = wording.interval_text(self.result.intervals[name], unit)
                if name == "ece" and (floor := metrics["ece_noise_floor"]) is not None:
                    note = f"noise floor {figure(floor)}"
                tiles.append(Tile(title, figure(value, unit), note))
        return tiles

    @property
    def findings(self) -> dict[str, str]:
        """The passed checks in words, as the failed ones already are."""
        passed = [check for check in self.result.checks if check.passed][: self.room.rows]
        return self.room.facts(
            {
                check.name: f"{check.message}. {wording.noise_note(self.result, check)}"
                for check in passed
            }
        )

    @property
    def confused_among(self) -> str:
        automated = self.result.contract.automation
        return "automated cases" if automated else f"cases with a confidence from {CONFIDENT} up"

    def panels(self, each: SliceDigest) -> list[Panel]:
        samples = self.result.slices[each.by.name]
        fates: dict[str, list[SliceValue]] = {name: [] for name in samples}
        for check in each.checks:
            for value in check.values:
                fates[value.name].append(value)
        failing = {name for name, own in fates.items() if not all(fate.passed for fate in own)}
        return [
            Panel(
                name=self.room.cell(name),
                cases=len(samples[name]),
                passed=name not in failing,
                too_small=all(fate.too_small for fate in fates[name]),
                figures=[
                    (
                        self.room.cell(check.name.removesuffix(f"[{each.by.name}]")),
                        figure(fate.value, check.unit, check.limit),
                    )
                    for check, fate in zip(each.checks, fates[name], strict=True)
                    if fate.value is not None
                ],
                plot=diagrams.thumbnail(self.result, samples[name].bins),
            )
            for name in self.chosen(each.by, failing, self.room.diagrams)
        ]

    def panels_left_out(self, each: SliceDigest) -> str:
        return left_out(self.room.diagrams, len(self.result.slices[each.by.name]), "value")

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
                table = self.room.excerpt(wording.cases_table(cases), "case", len(cases)).table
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
            each.name: left_out(len(each.cases), len(each.check.offenders), "case")
            for each in self.failures
        }
        return {name: note for name, note in notes.items() if note}
