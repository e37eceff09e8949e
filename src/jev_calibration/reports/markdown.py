"""The Markdown report, for a pull-request comment or a step summary."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from html import escape

from jev_calibration.reports import plain_words, tabulation, wording
from jev_calibration.reports.budget import Budget, Excerpt, render_within
from jev_calibration.reports.markdown_text import code, fenced, prose, table
from jev_calibration.reports.model import ListedCase, Report
from jev_calibration.reports.view import (
    EXCUSED,
    LOOSENED,
    NOT_JUDGED,
    RELABELLED,
    FailureView,
    View,
)
from jev_calibration.text import counted, log_safe

# GitHub refuses a comment over 65,536 characters. The rest is for a workflow's own heading.
MOST_BYTES = 60_000

_BUDGET = Budget(sections=20, cases=100, rows=50)
_FIRST_CASES = 5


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
    yield from _causes(view)
    yield "\n".join(map(_headline, view.failures))
    yield view.failures_left_out
    yield from _warnings(view)
    if figures := wording.figures_text(report):
        yield f"{prose(figures)}. {plain_words.glossary(report)} {view.unsettled}".rstrip()
    yield _facts(view.premises)
    first, rest = view.named_cases[:_FIRST_CASES], view.named_cases[_FIRST_CASES:]
    if first:
        order = ", starting with" if report.listing.named > len(first) else ""
        yield f"**{counted(report.listing.named, 'case')} to open{order}:**"
        yield from _cases(view, first)
    yield _folded("More cases", [*_cases(view, rest), view.cases_left_out])
    for failure in view.failures:
        yield _folded(f"Why {_tag(failure.name)} failed", _evidence(failure))
    yield _folded("All checks", _excerpt(view.checks))
    yield _folded("Baseline", _baseline(view))
    yield _folded("Bins and thresholds" if report.bins else "Clues", _calibration(view))
    yield _folded("Slices", _slices(view))
    yield _folded("Monitors", _monitors(view))
    yield _folded("What was measured", [_facts(view.measured)])


def _causes(view: View) -> Iterator[str]:
    for place, cause in enumerate(view.causes):
        title = "Also" if place else "Likeliest cause"
        yield f"**{title}:** {prose(cause.finding, phrases=False)}"
        yield f"**Try next:** {prose(cause.remedy)} {code(cause.command)}".rstrip()


def _headline(failure: FailureView) -> str:
    title = f"- **{code(failure.name)}** ({failure.certainty}): {failure.headline}."
    notes = (f"{failure.message} {failure.term}", failure.noise)
    return "\n".join([title, *(f"  - {prose(note)}" for note in notes if note)])


def _warnings(view: View) -> Iterator[str]:
    """What can turn a run green with no better answers, so it is shown even on a pass."""
    relabelled = view.changed_cases.get("gold_changed")
    warnings = {
        LOOSENED: list(map(prose, view.loosened)),
        RELABELLED: [_ids(relabelled)] if relabelled else [],
        EXCUSED: [f"{name}: {prose(note)}" for name, note in view.caveats.items()],
    }
    for title, lines in warnings.items():
        if lines:
            yield "\n".join([f"> [!WARNING]\n> **{title}**", *(f"> - {line}" for line in lines)])


def _ids(change: wording.Change, but: Collection[str] = ()) -> str:
    ids = [code(id) for id in change.first_ids if id not in but]
    rest = ["..."] * (change.count > len(ids))
    return f"{change.count:,}" + f": {', '.join(ids + rest)}" * bool(ids)


def _cases(view: View, listed: Sequence[ListedCase]) -> Iterator[str]:
    for cases in tabulation.by_columns(listed):
        table = tabulation.listed_table(cases)
        if len(view.failed) > 1:
            table = table.with_column("named by", [", ".join(entry.named_by) for entry in cases])
        yield from _excerpt(view.budget.excerpt(table, "case", len(cases)))


def _evidence(failure: FailureView) -> Iterator[str]:
    if failure.details:
        yield fenced(failure.details, "diff")
    yield from _excerpt(failure.values)
    yield from _excerpt(failure.bins)


def _baseline(view: View) -> Iterator[str]:
    listed = {entry.case.id for entry in view.named_cases}
    changes = (f"- **{own.title}**: {_ids(own, listed)}" for own in view.changed_cases.values())
    yield "\n".join(filter(None, [_facts(view.baseline), *changes]))
    yield from _excerpt(view.changes)


def _monitors(view: View) -> Iterator[str]:
    """The windows of one that failed are under its failure."""
    for check in view.monitors:
        if check.passed:
            yield from _excerpt(view.values(check), code(view.budget.cell(check.name)))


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
