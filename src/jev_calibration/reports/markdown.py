"""The Markdown report, for a pull-request comment or a step summary."""

from collections.abc import Iterable, Iterator, Mapping
from html import escape

from jev_calibration.reports import wording
from jev_calibration.reports.budget import Budget, Excerpt, render_within
from jev_calibration.reports.markdown_text import code, fenced, prose, table
from jev_calibration.reports.model import Report
from jev_calibration.reports.view import NOT_JUDGED, FailureView, View
from jev_calibration.text import log_safe

# GitHub refuses a comment over 65,536 characters. The rest is for a workflow's own heading.
MOST_BYTES = 60_000

_BUDGET = Budget(sections=20, cases=100, rows=50)


def render_markdown(report: Report, *, linked: bool = False) -> str:
    """A `linked` report is in a folder with an index, and leads back to it."""
    link = "[All contracts](index.md)" if linked else ""
    if report.error is not None:
        return _document([*_unjudged(report, _BUDGET), link])
    return render_within(
        lambda budget: _document([*_judged(View(report, budget)), link]), _BUDGET, MOST_BYTES
    )


def _document(blocks: Iterable[str]) -> str:
    # Workflows often print a report to their log, where a line could be read as a command.
    lines = "\n\n".join(filter(None, blocks)).split("\n")
    return "\n".join(map(log_safe, lines)) + "\n"


def _unjudged(report: Report, budget: Budget) -> Iterator[str]:
    yield f"## ❌ {code(budget.cell(report.contract.name))}: FAILED, not judged"
    yield f"> [!CAUTION]\n> {NOT_JUDGED}"
    yield fenced([budget.sentence(str(report.error))], "text")
    yield f"The contract is {code(budget.sentence(report.contract.file))}."


def _judged(view: View) -> Iterator[str]:
    report = view.report
    name, verdict = code(report.contract.name), wording.verdict(report)
    yield f"## ✅ {name}: {verdict}" if report.passed else f"## ❌ {name}: FAILED, {verdict}"
    for title, lines in view.warnings.items():
        items = "\n".join(f"> - {prose(line)}" for line in lines)
        yield f"> [!WARNING]\n> **{title}**\n{items}"
    yield "\n".join(map(_headline, view.failures))
    yield view.failures_left_out
    if figures := wording.figures_text(report):
        yield f"{prose(figures)}. {view.unsettled}".rstrip()
    first_naming: dict[tuple[str, ...], str] = {}
    for failure in view.failures:
        ids = (str(failure.check.case_count), *(case.id for case in failure.cases))
        first = first_naming.setdefault(ids, failure.name) if failure.cases else failure.name
        yield _folded(f"Why {_tag(failure.name)} failed", _evidence(view, failure, first))
    yield _folded("All checks", _excerpt(view.checks))
    yield _folded("Baseline", [_facts(view.baseline), *_excerpt(view.changes)])
    yield _folded("Bins and thresholds", _calibration(view))
    yield _folded("Slices", _slices(view))
    yield _folded("What was measured", [_facts(view.measured)])


def _headline(failure: FailureView) -> str:
    lines = [f"- **{code(failure.name)}**: {prose(failure.message)}"]
    if failure.noise:
        lines.append(f"  - {prose(failure.noise)}")
    if failure.first_ids:
        lines.append(f"  - {failure.to_open} {', '.join(map(code, failure.first_ids))}")
    return "\n".join(lines)


def _evidence(view: View, failure: FailureView, first: str) -> Iterator[str]:
    """`first` is the first check whose table of cases is this one's."""
    if failure.details:
        yield fenced(failure.details, "diff")
    yield from _excerpt(failure.values)
    yield from _excerpt(failure.bins)
    if first != failure.name:
        yield f"The first cases are those under {code(first)}."
        return
    cases = wording.cases_table(failure.cases)
    yield from _excerpt(view.budget.excerpt(cases, "case", failure.check.case_count))


def _calibration(view: View) -> Iterator[str]:
    yield from _excerpt(view.bins)
    yield _facts(view.notes)
    if eligible := view.eligible_bins:
        yield from _excerpt(eligible, "Answers eligible for automation")
    yield from _excerpt(view.cutoffs, "At other thresholds")


def _slices(view: View) -> Iterator[str]:
    for by in view.slices:
        for check in by.checks:
            yield from _excerpt(view.values(check), code(view.budget.cell(check.name)))
            yield prose(view.small_values(check))
    yield view.slices_left_out


def _excerpt(excerpt: Excerpt, title: str = "") -> Iterator[str]:
    if excerpt.table.rows:
        yield title and f"**{title}**"
        yield table(excerpt.table)
        yield excerpt.left_out


def _facts(facts: Mapping[str, str]) -> str:
    return "\n".join(f"- **{name}**: {prose(fact)}" for name, fact in facts.items())


def _folded(summary: str, blocks: Iterable[str]) -> str:
    body = "\n\n".join(filter(None, blocks))
    return body and f"<details>\n<summary>{summary}</summary>\n\n{body}\n\n</details>"


def _tag(text: str) -> str:
    """Code inside HTML, where backticks mean nothing."""
    return f"<code>{escape(text)}</code>"
