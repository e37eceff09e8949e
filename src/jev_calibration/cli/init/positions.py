"""Where answers or gold are positions among the options, finds the order that they refer to."""

from collections import Counter
from collections.abc import Sequence

from jev_calibration.cli.init.predictions import Prediction
from jev_calibration.cli.init.profile import Labels, Profile, canonical
from jev_calibration.cli.init.survey import Survey


def possible_orders(prediction: Prediction, gold: Profile, run: Survey) -> list[list[str]]:
    """The likeliest first. An empty one takes the labels as they are."""
    options = prediction.distribution.options if prediction.distribution else []
    if options and not any(map(str.isdecimal, options)):
        return [options] if gold.coded and not gold.binary else [[], options]
    if not options or options != _numbers(len(options)):
        return [[]]
    from_one, answers = _numbers(len(options), 1), prediction.labels
    shifted = gold.agreement(in_terms_of(gold, answers, from_one))
    if gold.coded and "0" not in gold.label_counts and shifted > gold.agreement(answers):
        return [from_one]
    return [*(listed for listed in map(_constant_list, run) if len(listed) == len(options)), []]


def in_terms_of(gold: Profile, answers: Labels, criteria: Sequence[str]) -> Labels:
    """The answers as positions if gold is positions, and else as labels."""
    labels, seen = list(map(canonical, criteria)), gold.label_counts
    from_one = "0" not in seen and str(len(labels)) in seen and not any(map(str.isdecimal, labels))
    positions = _numbers(len(labels), int(from_one))
    by_position = gold.share_in(labels) < gold.share_in(positions)
    old, new = (labels, positions) if by_position else (positions, labels)
    renamed: dict[str | None, str] = dict(zip(old, new, strict=True))
    return [renamed.get(answer, answer) for answer in answers]


def usual_gold(answers: Labels, gold: Profile) -> dict[str, str]:
    """The gold label that each answer mostly comes with, if they each have a different one."""
    together = Counter(zip(answers, gold.labels, strict=True)).most_common()
    usual = {answer: label for (answer, label), _ in reversed(together) if answer and label}
    return usual if len(set(usual.values())) == len(usual) > 1 else {}


def suggested_criteria(answers: Labels, gold: Profile) -> list[str]:
    """For answers that are positions, the gold label of each."""
    usual = usual_gold(answers, gold)
    positions = _numbers(len(usual))
    return [gold.spelling(usual[place]) for place in positions] if {*usual} == {*positions} else []


def _numbers(count: int, first: int = 0) -> list[str]:
    return [str(first + place) for place in range(count)]


def _constant_list(field: Profile) -> list[str]:
    """The texts that every row lists, as a list or as a legend."""
    if field.scalar or len(field.counts) != 1:
        return []
    cell = next(filter(None, field.cells))
    listed = list(cell.values()) if isinstance(cell, dict) and "0" in cell else cell
    return listed if isinstance(listed, list) and {*map(type, listed)} == {str} else []
