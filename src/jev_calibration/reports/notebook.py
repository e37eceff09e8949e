"""How a result displays itself in a notebook: a short piece of HTML, with no script or style."""

import base64
from collections.abc import Iterator, Sequence
from html import escape

from jev_calibration.figures import figure
from jev_calibration.reports import tabulation, wording
from jev_calibration.reports.html import reliability_svg
from jev_calibration.reports.model import Report
from jev_calibration.text import printable

# Jupyter would otherwise typeset whatever stands between two dollar signs.
_NO_MATH = "tex2jax_ignore mathjax_ignore"
_SIDES = {"<": "left", ">": "right"}


def render_notebook(report: Report) -> str:
    return f'<div class="{_NO_MATH}">{"".join(_parts(report))}</div>'


def _parts(report: Report) -> Iterator[str]:
    verdict = wording.verdict(report)
    title = f"{report.contract.name}: {verdict if report.passed else f'FAILED, {verdict}'}"
    yield f"<p><strong>{_text(title)}</strong></p>"
    if failures := [f"{check.name}: {check.message}." for check in report.failed]:
        yield f"<ul>{''.join(f'<li>{_text(failure)}</li>' for failure in failures)}</ul>"
    for cause in report.diagnosis.causes[:1]:
        yield f"<p>{_text(cause.finding)} {_text(cause.remedy)}</p>"
    if weak_spots := report.diagnosis.weak_spots:
        rows = [
            [
                wording.subgroup(spot),
                f"{spot.cases:,}",
                f"{figure(-spot.gap, 'points')} points",
            ]
            for spot in weak_spots
        ]
        yield _table(tabulation.Table(["weak spot", "cases", "less accurate by"], rows, "<>>"))
    yield _table(tabulation.checks_table(report.checks))
    if report.bins:
        image = base64.b64encode(reliability_svg(report).encode()).decode()
        yield f'<img alt="Reliability diagram" width="560" src="data:image/svg+xml;base64,{image}">'


def _table(table: tabulation.Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        written = (
            f'<{tag} style="text-align: {_SIDES[side]}">{_text(cell)}</{tag}>'
            for cell, side in zip(cells, table.align, strict=True)
        )
        return f"<tr>{''.join(written)}</tr>"

    body = "".join(row(cells, "td") for cells in table.rows)
    return f"<table><thead>{row(table.header, 'th')}</thead><tbody>{body}</tbody></table>"


def _text(text: str) -> str:
    return escape(printable(text))
