"""The overview as a page, and as Markdown for a pull-request comment or a step summary."""

from collections.abc import Callable, Iterator, Sequence

from jev_calibration.figures import figure
from jev_calibration.reports import wording
from jev_calibration.reports.budget import Budget, render_within
from jev_calibration.reports.markdown import MOST_BYTES
from jev_calibration.reports.markdown_text import code, fenced, prose, table
from jev_calibration.reports.model import Report
from jev_calibration.reports.overview import MARK, Overview, failures
from jev_calibration.reports.tabulation import Table
from jev_calibration.text import log_safe

_BUDGET = Budget(sections=20, cases=0, rows=400)
_FIGURES = {"ece": "ECE", "accuracy": "accuracy", "coverage": "coverage"}
_FAILURES_SHOWN = 5


def overview_html(overview: Overview, link_to: Callable[[Report], str | None]) -> str:
    from jev_calibration.reports.html import render_template

    return render_template(
        "index.html",
        overview=overview,
        contracts=_contracts(overview.reports, _BUDGET),
        failures=lambda report: _first(failures(report), _FAILURES_SHOWN, _BUDGET),
        link_to=link_to,
        budget=_BUDGET,
        mark=MARK,
    )


def overview_markdown(overview: Overview) -> str:
    def render(budget: Budget) -> str:
        lines = "\n\n".join(filter(None, _blocks(overview, budget))).split("\n")
        return "\n".join(map(log_safe, lines)) + "\n"

    return render_within(render, _BUDGET, MOST_BYTES)


def _blocks(overview: Overview, budget: Budget) -> Iterator[str]:
    yield MARK
    yield f"# {'✅' if overview.passed else '❌'} Jev calibration: {overview.verdict}"
    for problem in _first(overview.problems, budget.sections, budget):
        yield f"> [!CAUTION]\n> {prose(problem)}"
    for report in overview.failed[: budget.sections]:
        reasons = _first(failures(report), _FAILURES_SHOWN, budget)
        yield f"**{code(budget.cell(report.contract.name))}**: {_verdict(report)}"
        if report.error is None:
            yield "\n".join(f"- {prose(reason)}" for reason in reasons)
        else:
            yield fenced(reasons, "text")
        for cause in report.diagnosis.causes[:1]:
            yield f"Likeliest cause: {prose(budget.sentence(cause.finding), phrases=False)}"
    yield _more(len(overview.failed) - budget.sections, " failed")
    for title, entries in overview.warnings.items():
        items = [
            ": ".join(filter(None, [code(budget.cell(name)), prose(budget.sentence(sentence))]))
            for name, sentence in entries[: budget.rows]
        ]
        items += filter(None, [_more(len(entries) - budget.rows)])
        yield "\n".join([f"> [!WARNING]\n> **{title}**", *(f"> - {item}" for item in items)])
    if overview.reports:
        rows = table(_contracts(overview.reports[: budget.rows], budget))
        rows = f"{rows}\n\n{_more(len(overview.reports) - budget.rows)}".rstrip()
        folded = f"<details>\n<summary>All contracts</summary>\n\n{rows}\n\n</details>"
        yield folded if overview.is_long else rows


def _contracts(reports: Sequence[Report], budget: Budget) -> Table:
    figures = [
        name for name in _FIGURES if any(report.metrics.get(name) is not None for report in reports)
    ]
    rows = [
        [
            "pass" if report.passed else "FAIL",
            budget.cell(report.contract.name),
            _verdict(report),
            "" if report.error else f"{report.population.valid:,}",
            *(_figure(report, name) for name in figures),
        ]
        for report in reports
    ]
    header = ["", "contract", "checks", "cases", *map(_FIGURES.__getitem__, figures)]
    return Table(header, rows, "<<<>" + ">" * len(figures))


def _verdict(report: Report) -> str:
    return wording.verdict(report) if report.error is None else "not judged"


def _figure(report: Report, name: str) -> str:
    value = report.metrics.get(name)
    return "" if value is None else figure(value, report.figures[name][1])


def _first(sentences: Sequence[str], most: int, budget: Budget) -> list[str]:
    shown = [budget.sentence(sentence) for sentence in sentences[:most]]
    return [*shown, *filter(None, [_more(len(sentences) - most)])]


def _more(count: int, fate: str = "") -> str:
    return f"And {count:,} more{fate}." if count > 0 else ""
