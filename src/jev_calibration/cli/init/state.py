"""Picks the columns that Jev is shown. One that could give the answer away stays out."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from jev_calibration.cli.init.inquiry import Inquiry, named_field
from jev_calibration.cli.init.names import leaning, suggests, words
from jev_calibration.cli.init.profile import FEW_VALUES, MOSTLY, Profile, canonical
from jev_calibration.cli.init.survey import Survey
from jev_calibration.errors import CalibrationError, listing, quoted

_MOST_META = 10
_DATE = re.compile(r"(?=.{,40}$).*\b(?:19|20)\d\d\b")


def state_and_meta(
    survey: Survey, golds: Sequence[Profile], used: Sequence[Profile], inquiry: Inquiry
) -> dict[str, str | list[str]]:
    """The state is the case's own text. Columns with few values are kept to slice by."""
    free = [
        column
        for column in survey
        if column not in used and not any(_overlap(column, gold) for gold in golds)
    ]
    state = [named_field(path, survey) for path in inquiry.fields.get("state", ())]
    for column in state:
        if any(_overlap(column, gold) for gold in golds):
            problem = f"{quoted(column.name)} is gold, so it cannot be part of the state."
            raise CalibrationError(problem)
    whole = [column for column in free if words(column.name) == {"state"} and not _few(column)]
    texts = [column for column in free if _is_named_text(column) or _holds_sentences(column)]
    state = state or whole or _own_texts(texts, golds)
    if not state and survey.children("state"):
        return {"state": "state"}
    if not state:
        inquiry.lacks("state", "the text that Jev is asked about")
    rest = [column for column in free if not any(_overlap(column, part) for part in state)]
    meta = [
        column.name
        for column in rest
        if _few(column)
        and not _is_later(column)
        and not any(_decides(column, gold) for gold in golds)
    ]
    names = [column.name for column in state]
    inquiry.notes.append(f"the state is {listing(f'`{name}`' for name in names)}")
    if left := [f"`{column.name}`" for column in rest if column.scalar]:
        inquiry.notes.append(
            f"Jev is not shown {listing(left)}. To send what production sends, give "
            "--field state=COLUMN for each column"
        )
    meta = inquiry.fields.get("meta") or (
        [] if survey.get("meta") or survey.children("meta") else meta[:_MOST_META]
    )
    return {"state": names[0] if len(names) == 1 else names} | ({"meta": meta} if meta else {})


def _own_texts(texts: Sequence[Profile], golds: Sequence[Profile]) -> list[Profile]:
    """A ticket may well name its topic, so only a column with no such name is tested for leaks."""
    texts = [column for column in texts if not _is_later(column)]
    named = [column for column in texts if _is_named_text(column)]
    full = [column for column in texts if column.present.mean() >= MOSTLY]
    if not named:
        named = sorted(full, key=lambda column: sum(map(len, column.counts)))[-1:]
    clean = [column for column in full if not any(_mentions(column, gold) for gold in golds)]
    return [column for column in texts if column in named or column in clean]


def _overlap(first: Profile, second: Profile) -> bool:
    shorter, longer = sorted((f"{first.name}.", f"{second.name}."), key=len)
    return longer.startswith(shorter)


def _few(column: Profile) -> bool:
    few = 1 < len(column.counts) <= min(FEW_VALUES, column.filled / 5)
    return column.scalar and few and max(map(len, column.counts)) <= 40


def _is_named_text(column: Profile) -> bool:
    textual = column.prose or not (column.numeric or _few(column) or _holds_objects(column))
    return suggests(column.name, "text") and textual and not suggests(column.name, "id", "when")


def _holds_sentences(column: Profile) -> bool:
    """A date has several words too when its month is spelt out."""
    return column.prose and sum(map(bool, map(_DATE.match, column.counts))) < MOSTLY * len(
        column.counts
    )


def _holds_objects(column: Profile) -> bool:
    return dict in set(map(type, column.cells))


def _is_later(column: Profile) -> bool:
    return suggests(column.name, "later") or leaning(column.name) != 0


def _mentions(column: Profile, gold: Profile) -> bool:
    """Whether the text spells out the label in most rows."""
    pairs = [
        (text, label)
        for text, label in zip(column.texts, gold.labels, strict=True)
        if text and label
    ]
    spelt = sum(label in canonical(text[:500]) for text, label in pairs)
    return not gold.coded and 2 * spelt > len(pairs)


def _decides(column: Profile, gold: Profile) -> bool:
    """Whether the column's value all but settles the label, as a queue's name does."""
    labels: dict[str | None, Counter[str | None]] = defaultdict(Counter)
    for text, label in zip(column.texts, gold.labels, strict=True):
        labels[text][label] += 1
    misses = sum(own.total() - max(own.values()) for own in labels.values())
    return 10 * misses < len(gold.labels) - max(Counter(gold.labels).values())
