"""The Markdown report, for a pull-request comment or a step summary."""

from collections.abc import Iterable, Iterator, Mapping
from html import escape

from jev_calibration.reports import wording
from jev_calibration.reports.digest import NOT_JUDGED, Digest, Failure
from jev_calibration.reports.markdown_text import code, fenced, prose, table
from jev_calibration.reports.room import Excerpt, Room, fitted
from jev_calibration.result import Result, Unjudged
from jev_calibration.text import inert

# GitHub refuses a comment over 65,536 characters. The rest is for a workflow's own heading.
MOST_BYTES = 60_000

_ROOM = Room(sections=20, cases=100, rows=50)


def render_markdown(result: Result | Unjudged) -> str:
    if isinstance(result, Unjudged):
        return _document(_unjudged(result, _ROOM))
    return fitted(lambda room: _document(_judged(Digest(result, room))), _ROOM, MOST_BYTES)


def _document(blocks: Iterable[str]) -> str:
    # Workflows often print a report to their log, where a line could be read as a command.
    lines = "\n\n".join(filter(None, blocks)).split("\n")
    return "\n".join(map(inert, lines)) + "\n"


def _unjudged(result: Unjudged, room: Room) -> Iterator[str]:
    yield f"## ❌ {code(room.cell(result.name))}: FAILED, not judged"
    yield f"> [!CAUTION]\n> {NOT_JUDGED}"
    yield fenced([room.sentence(result.error)], "text")
    yield f"The contract is {code(room.sentence(result.file))}."


def _judged(digest: Digest) -> Iterator[str]:
    result = digest.result
    name, verdict = code(result.contract.name), wording.verdict(result)
    yield f"## ✅ {name}: {verdict}" if result.passed else f"## ❌ {name}: FAILED, {verdict}"
    for title, lines in digest.warnings.items():
        items = "\n".join(f"> - {prose(line)}" for line in lines)
        yield f"> [!WARNING]\n> **{title}**\n{items}"
    yield "\n".join(map(_headline, digest.failures))
    yield digest.failures_left_out
    if figures := wording.figures_text(result):
        yield f"{prose(figures)}. {digest.unsettled}".rstrip()
    first_naming: dict[tuple[str, ...], str] = {}
    for failure in digest.failures:
        ids = (str(len(failure.check.offenders)), *(case.id for case in failure.cases))
        first = first_naming.setdefault(ids, failure.name) if failure.cases else failure.name
        yield _folded(f"Why {_tag(failure.name)} failed", _evidence(digest, failure, first))
    yield _folded("All checks", _excerpt(digest.checks))
    yield _folded("Baseline", [_facts(digest.baseline), *_excerpt(digest.changes)])
    yield _folded("Bins and thresholds", _calibration(digest))
    yield _folded("Slices", _slices(digest))
    yield _folded("What was measured", [_facts(digest.measured)])


def _headline(failure: Failure) -> str:
    lines = [f"- **{code(failure.name)}**: {prose(failure.message)}"]
    if failure.noise:
        lines.append(f"  - {prose(failure.noise)}")
    if failure.first_ids:
        lines.append(f"  - {failure.to_open} {', '.join(map(code, failure.first_ids))}")
    return "\n".join(lines)


def _evidence(digest: Digest, failure: Failure, first: str) -> Iterator[str]:
    """`first` is the first check whose table of cases is this one's."""
    if failure.details:
        yield fenced(failure.details, "diff")
    yield from _excerpt(failure.values)
    yield from _excerpt(failure.bins)
    if first != failure.name:
        yield f"The first cases are those under {code(first)}."
        return
    cases = wording.cases_table(failure.cases)
    yield from _excerpt(digest.room.excerpt(cases, "case", len(failure.check.offenders)))


def _calibration(digest: Digest) -> Iterator[str]:
    yield from _excerpt(digest.bins)
    yield _facts(digest.notes)
    if eligible := digest.eligible_bins:
        yield from _excerpt(eligible, "Answers eligible for automation")
    yield from _excerpt(digest.cutoffs, "At other thresholds")


def _slices(digest: Digest) -> Iterator[str]:
    for each in digest.slices:
        for check in each.checks:
            yield from _excerpt(digest.values(check), code(digest.room.cell(check.name)))
            yield prose(digest.small_values(check))
    yield digest.slices_left_out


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
