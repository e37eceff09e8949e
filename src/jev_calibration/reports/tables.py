"""A result as lists of dicts, from which any data frame library can make a frame."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from jev_calibration.checks.judgement import Judgement
from jev_calibration.reports.build import build_report

Row = dict[str, Any]

_CHECK_COLUMNS = (
    "name",
    "kind",
    "passed",
    "skipped",
    "value",
    "bound",
    "limit",
    "decide",
    "interval",
    "evidence",
    "cases_needed",
    "case_count",
    "message",
)


def _bins(judged: Judgement) -> list[Row]:
    return list(map(_flat, build_report(judged, 0).bins))


def _checks(judged: Judgement) -> list[Row]:
    return [_flat(check, _CHECK_COLUMNS) for check in build_report(judged, 0).checks]


def _cases(judged: Judgement) -> list[Row]:
    """Every case, valid or not, in the order of the run."""
    cases = map(judged.run.case, judged.sample.rows.tolist())
    # Polars refuses a column of text that starts with a hundred Nones.
    return [
        asdict(case) | {"note": case.note or "", "answers": case.answers or ""} for case in cases
    ]


def _flat(entry: Struct, columns: tuple[str, ...] = ()) -> Row:
    row = {}
    for column in columns or entry.__struct_fields__:
        value = getattr(entry, column)
        if column == "interval":
            row["interval_low"], row["interval_high"] = value or (None, None)
        elif column in ("value", "limit") and value is not None:
            row[column] = float(value)
        else:
            row[column] = value
    return row


TABLES: dict[str, Callable[[Judgement], list[Row]]] = {
    "bins": _bins,
    "checks": _checks,
    "cases": _cases,
}
