"""Finds distributions, whether in one field or spread over a field for each option."""

import re
from collections.abc import Iterator

import numpy as np

from jev_calibration.arrays import Floats
from jev_calibration.cli.init.inquiry import Inquiry
from jev_calibration.cli.init.profile import MOSTLY, Profile
from jev_calibration.cli.init.survey import Survey
from jev_calibration.sources.batch import STAR, starred

_BREAK = re.compile(r"(?<=[\W_])(?=[^\W_])|(?<=[^\W_])(?=[\W_])|(?<=[a-z])(?=[A-Z\d])")
_MOST_COLUMNS = 1000


def distributions(survey: Survey, inquiry: Inquiry) -> list[Profile]:
    """Those in one field, and those spread over fields whose names differ by the option."""
    found = [field for field in survey if not field.scalar and field.total]
    inside = tuple(f"{field.name}." for field in found)
    columns = [field.name for field in survey if field.scale and not field.name.startswith(inside)]
    patterns = [pattern for name in columns[:_MOST_COLUMNS] for pattern in _patterns(name)]
    spreads: dict[frozenset[str], Profile] = {}
    # Of two patterns for the same fields, the longer leaves the bare options.
    for pattern in sorted(dict.fromkeys(patterns), key=len):
        members = frozenset(starred(pattern, survey.fields).values())
        if len(members) > 1 and members <= set(columns):
            spread = gathered(survey, pattern)
            if spread and _adds_up(spread):
                spreads[members] = spread
    found += spreads.values()
    if path := inquiry.path("probabilities"):
        named = gathered(survey, path if STAR in path else f"{path}.{STAR}")
        named = (
            named if named and not survey.get(path) else inquiry.settled("probabilities", survey)
        )
        return [named] if named else []
    return found


def members_of(distribution: Profile, survey: Survey) -> dict[str, str]:
    """The path of each option's probability."""
    if STAR in distribution.name:
        return starred(distribution.name, survey.fields)
    return {option: f"{distribution.name}.{option}" for option in distribution.options}


def top_probability(distribution: Profile) -> Floats:
    tops = [max(shares.values()) if shares else np.nan for shares in distribution.shares]
    return np.array([top / (distribution.total or 1) for top in tops], float)


def gathered(survey: Survey, pattern: str) -> Profile | None:
    members = starred(pattern, survey.fields)
    columns = [survey.fields[name].numbers.tolist() for name in members.values()]
    rows = [
        {option: share for option, share in zip(members, shares, strict=True) if share == share}
        for shares in zip(*columns, strict=True)
    ]
    name = pattern.removesuffix(f".{STAR}") if pattern.endswith(".probabilities.*") else pattern
    return Profile(name, [row or None for row in rows]) if members else None


def _patterns(name: str) -> Iterator[str]:
    parent, _, key = name.rpartition(".")
    start = f"{parent}." if parent else ""
    if parent:
        yield start + STAR
    for found in _BREAK.finditer(key):
        yield from (start + key[: found.start()] + STAR, start + STAR + key[found.start() :])


def _adds_up(spread: Profile) -> bool:
    """Unrelated scores may share a prefix too, but they do not add up to 1."""
    if not spread.total:
        return False
    sums = np.array([sum(shares.values()) for shares in spread.shares if shares]) / spread.total
    return bool((abs(sums - 1) <= 0.02 + 0.005 * len(spread.options)).mean() >= MOSTLY)
