"""Finds the cases whose id or group is in two splits."""

import numpy as np

from jev_calibration.arrays import MISSING, Ints, straddling
from jev_calibration.errors import listing, quoted
from jev_calibration.runs.joining import Joined, split_key
from jev_calibration.runs.run import Case


def find_leaks(joined: Joined) -> list[Case]:
    notes: dict[int, str] = {}
    for rows in joined.same_ids:
        if len(splits := {joined.split.name(row) or "" for row in rows}) > 1:
            notes[rows[0]] = f"the id is in the splits {listing(sorted(splits))}"
    for row in _in_another_split_when_labelled(joined).tolist():
        notes.setdefault(row, "the run and the labels file put it in different splits")
    for row in _in_leaking_groups(joined).tolist():
        notes.setdefault(row, f"its group {quoted(joined.group.name(row))} is in several splits")
    leaks = {joined.ids.text(row): row for row in reversed(notes)}
    return [
        Case(id, "leaked", None, None, None, False, False, joined.origin.of(row), notes[row])
        for id, row in sorted(leaks.items())
    ]


def _in_another_split_when_labelled(joined: Joined) -> Ints:
    theirs = joined.labels.column("split") if joined.labels is not None else None
    if theirs is None or not theirs.names or not joined.rows.column("split").names:
        return np.empty(0, np.int64)
    places = {split_key(name): place for place, name in enumerate(joined.split.names)}
    labelled = theirs.translate([places.get(split_key(name), len(places)) for name in theirs.names])
    labelled = np.append(labelled, np.int32(MISSING))[joined.label_rows]
    return np.flatnonzero((labelled != MISSING) & (labelled != joined.split.codes))


def _in_leaking_groups(joined: Joined) -> Ints:
    group, split = joined.group, joined.split
    if not group.names or len(split.names) < 2:
        return np.empty(0, np.int64)
    rows = np.flatnonzero((group.codes != MISSING) & (split.codes != MISSING))
    return rows[straddling(group.codes[rows], split.codes[rows])]
