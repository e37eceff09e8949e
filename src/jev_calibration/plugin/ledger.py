"""Sets what pytest did with each check beside its verdict, and finds where they disagree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Required, TypedDict

from jev_calibration.errors import listing
from jev_calibration.reports.overview import Overview

if TYPE_CHECKING:
    from jev_calibration.reports.model import Report

PARCEL = "jev_calibration_parcel"
"""The attribute of pytest's reports that carries a `Parcel`, from xdist's workers too."""


class Parcel(TypedDict, total=False):
    file: Required[str]
    report: "Report | bytes"
    """Sent once for each contract by each process."""
    error_at: tuple[str, int]
    deselected: list[str]
    """The contracts of which the user left checks out. Sent once by each process."""
    check: str
    ran: bool
    failure: list[Any]


class Ledger:
    def __init__(self) -> None:
        self.files: Sequence[str] = ()
        self.removed: Sequence[str] = ()
        self.problems: list[str] = []
        self.error_places: dict[str, tuple[str, int]] = {}
        self._reports: dict[str, Report] = {}
        self._deselected: set[str] = set()
        self._ran: dict[str, set[str]] = defaultdict(set)
        self._failed: dict[str, set[str]] = defaultdict(set)
        self._excused: dict[str, set[str]] = defaultdict(set)

    def enter(self, parcel: Parcel, outcome: str) -> None:
        file = parcel["file"]
        self._deselected.update(parcel.get("deselected", ()))
        if "report" in parcel and file not in self._reports:
            from jev_calibration.reports.model import Report

            sent = parcel["report"]
            self._reports[file] = Report.unpack(sent) if isinstance(sent, bytes) else sent
        if "error_at" in parcel:
            self.error_places[file] = parcel["error_at"]
        if check := parcel.get("check"):
            (self._failed if outcome == "failed" else self._excused)[file].add(check)
            if parcel["ran"]:
                self._ran[file].add(check)

    def overview(self, *, finished: bool) -> Overview:
        """`finished` says that pytest ran all that was selected."""
        unheard = [file for file in self.files if file not in self._reports]
        problems = [*self.problems, *self._disagreements()]
        missed = [file for file in unheard if file not in self._deselected]
        if finished and not self._ran and all(report.passed for report in self._reports.values()):
            problems.append(
                "The calibration gate was asked for, but every check was deselected or skipped, so "
                "nothing was checked. Select at least one, or run without --jev-calibration."
            )
        elif missed:
            problems.append(f"pytest stopped before it had checked {listing(missed, 5)}.")
        return Overview(list(self._reports.values()), unheard, self.removed, problems)

    def not_run(self, report: "Report") -> list[str]:
        ran = self._ran.get(report.contract.file, ())
        return [check.name for check in report.checks if check.name not in ran]

    def _disagreements(self) -> Iterator[str]:
        for file, report in sorted(self._reports.items()):
            name, failing = report.contract.name, {check.name for check in report.failed}
            hidden = sorted(failing & self._excused[file] - self._failed[file])
            if hidden and report.error is not None:
                yield f"{name} was not judged: {report.error}"
            elif hidden:
                yield (
                    f"{name} fails {listing(hidden, 8)}, which a conftest or a plugin skipped or "
                    "marked xfail. To live with a known failure, give its gate an `accept`."
                )
            if broken := sorted(self._failed[file] - failing):
                yield f"pytest failed {listing(broken, 8)} of {name}, for a reason of its own."
