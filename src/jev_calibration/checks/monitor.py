"""The checks that watch a growing log, one window of time after another."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from msgspec.structs import replace

from jev_calibration.arrays import MISSING, ONE, Ints, starts
from jev_calibration.checks.check import Check, SliceValue
from jev_calibration.checks.verdict import Risk, beyond, evidence_of, not_judged
from jev_calibration.contract.labels import loosely
from jev_calibration.contract.model import Gate
from jev_calibration.errors import quoted
from jev_calibration.figures import figure, limit_figure
from jev_calibration.metrics.metric import Metric
from jev_calibration.metrics.offenders import Offenders
from jev_calibration.metrics.sample import NO_VALUE, Sample
from jev_calibration.runs.extract import Field
from jev_calibration.runs.sampling import MATERIAL
from jev_calibration.sources.columns import Category, window_text
from jev_calibration.stats.bounds import Estimate, design_effect
from jev_calibration.stats.sequential import Spread, Watch, first_alarm, largest_shift
from jev_calibration.stats.tally import Tally, confidence
from jev_calibration.stats.terms import Terms
from jev_calibration.text import counted

_MOST_UNLABELLED_WINDOWS = 4
"""Labels take a while to come. After this many windows with none, nothing is being watched."""


class Timeline:
    """A log's windows in order, from the contract's `since`."""

    def __init__(self, sample: Sample) -> None:
        monitor = sample.contract.monitor
        assert monitor
        self.sample, self.noun = sample, monitor.window
        days, since = sample.run.column(Field(monitor.field, "day")), str(monitor.since or "")
        named = [window_text(monitor.window)(day) if day >= since else "" for day in days.names]
        windows = dict(sample.split(Category(days.codes, named).merged(str)))  # type: ignore[arg-type]
        undated = len(windows[NO_VALUE].rows) if NO_VALUE in windows else 0
        self.windows = {name: windows[name] for name in sorted(windows.keys() - {NO_VALUE, ""})}
        self.lack = None
        if undated > MATERIAL * len(sample.rows):
            self.lack = (
                f"{undated:,} of {counted(len(sample.rows), 'row')} have no `{monitor.field}`"
            )
        elif not self.windows:
            self.lack = f"no row is dated {since} or later"

    def span(self, names: Sequence[str]) -> Sample:
        rows = np.sort(np.concatenate([self.windows[name].rows for name in names]))
        return Sample(self.sample.contract, self.sample.run, rows)


def judge_monitor(gate: Gate, metric: Metric, timeline: Timeline, sharing: int) -> Check:
    """`sharing` is the number of such checks, which share the risk of a false alarm."""
    if timeline.lack:
        return not_judged(gate, timeline.lack, metric.unit)
    assert metric.terms
    names, samples = list(timeline.windows), list(timeline.windows.values())
    terms = [metric.terms(sample, **gate.options) for sample in samples]
    claims = [_claimed_error(gate, sample, own) for sample, own in zip(samples, terms, strict=True)]
    limit = gate.limit if gate.bound == "max" else 1 - gate.limit
    watches = [
        Watch(
            Tally.of_events(own.values == (gate.bound == "max"), own.design[own.rows]),
            min(limit + claim, 1),
        )
        for own, claim in zip(terms, claims, strict=True)
    ]
    alarm = first_alarm(watches, sharing, _inflation(terms))
    bad = range(alarm.began, len(names)) if alarm else ()
    values = [
        _window_value(gate, name, own, claim, passed=index not in bad)
        for index, (name, own, claim) in enumerate(zip(names, terms, claims, strict=True))
    ]
    if not alarm and (lack := _too_few(timeline, metric, terms)):
        return replace(not_judged(gate, lack, metric.unit), values=values)
    watched = slice(alarm.began, alarm.raised + 1) if alarm else slice(None)
    whole = _joined(terms[watched])
    overall = _window_value(
        gate, "", whole, _claimed_error(gate, timeline.sample, whole), passed=not alarm
    )
    shown = (
        f"{metric.title or gate.metric.replace('_', ' ')} is "
        f"{figure(overall.value or 0, metric.unit, gate.limit)}"
    )
    shown += " points" * (metric.unit == "points")
    rule = (
        f"the {'limit' if gate.bound == 'max' else 'minimum'} is "
        f"{limit_figure(gate.limit, metric.unit)}"
    )
    message = f"no alarm in {counted(len(names), timeline.noun)}, over which {shown}; {rule}"
    offenders = Offenders()
    if alarm:
        message = (
            f"the trouble began in {names[alarm.began]}, and was beyond noise by "
            f"{names[alarm.raised]}: "
            f"over that time {shown}; {rule}. Once it is mended, start again with `since`"
        )
        since = _joined(terms[alarm.began :])
        offenders = Offenders.by_confidence(
            timeline.sample.run, since.rows[since.values == (gate.bound == "max")]
        )
    return Check.of(
        gate,
        not alarm,
        message,
        value=overall.value,
        unit=metric.unit,
        evidence="breach" if alarm else None,
        began=names[alarm.began] if alarm else None,
        values=values,
        offenders=offenders,
    )


def judge_drift(gate: Gate, timeline: Timeline, reference: Sample | str) -> Check:
    """`reference` is the traffic that is normal, or why it could not be read."""
    if isinstance(reference, str) or not len(reference.answered) or timeline.lack:
        lack = reference if isinstance(reference, str) else "it has no answered row"
        return not_judged(gate, timeline.lack or f"the reference cannot be used: {lack}", "points")
    normal, values, shifts = _spread(reference), [], {}
    for name, sample in timeline.windows.items():
        size = None
        if len(sample.answered):
            shifts[name] = largest_shift(normal, _spread(sample))
            size = shifts[name].size
        passed = size is None or not beyond(size, gate)
        values.append(
            SliceValue(
                name,
                len(sample.answered),
                passed,
                False,
                size,
                None,
                None if passed else "breach",
                Offenders(),
            )
        )
    if not shifts:
        return not_judged(gate, "no window has an answered row", "points")
    began = next((value.name for value in values if not value.passed), None)
    name, worst = max(shifts.items(), key=lambda item: item[1].size)
    subject = (
        "the scores" if worst.answer is None else f"the share of the answer {quoted(worst.answer)}"
    )
    message = (
        f"{subject} shifted by {figure(worst.measured, 'points')} points in {name}, of which "
        f"{figure(worst.size, 'points', gate.limit)} are beyond noise; the limit is "
        f"{limit_figure(gate.limit, 'points')}"
    )
    if began:
        message = (
            f"the drift began in {began}: {message}. That says the traffic changed, not that "
            "answers are wrong"
        )
    evidence = "breach" if began else None
    return Check.of(
        gate,
        not began,
        message,
        value=worst.size,
        unit="points",
        evidence=evidence,
        began=began,
        values=values,
    )


def _claimed_error(gate: Gate, sample: Sample, terms: Terms) -> float:
    """`automation_gap` allows the error that the scores themselves claim, and then its limit."""
    if gate.metric != "automation_gap" or not len(terms):
        return 0.0
    claim = confidence(sample.known_scores(terms.rows), sample.run.asserted[terms.rows])
    return 1 - float(replace(terms, values=claim.astype(np.int64), ceiling=ONE).mean().value / ONE)


def _window_value(gate: Gate, name: str, terms: Terms, claim: float, *, passed: bool) -> SliceValue:
    if not len(terms):
        return SliceValue(name, 0, passed, True, None, None, None, Offenders())
    share: Estimate = terms.mean()
    low, high = Risk().interval(share.bounds, gate)
    interval = low - claim, high - claim
    value = float(share.value - Fraction(claim))
    return SliceValue(
        name, len(terms), passed, False, value, interval, evidence_of(interval, gate), Offenders()
    )


def _too_few(timeline: Timeline, metric: Metric, terms: Sequence[Terms]) -> str | None:
    least, cases = timeline.sample.contract.bins.min_cases, sum(map(len, terms))
    kind = "labelled case" if metric.labelled else "case"
    if cases < least:
        return f"{counted(cases, kind)} count toward it, and it takes {least:,} (`min_cases`)"
    if len(terms) > _MOST_UNLABELLED_WINDOWS and not any(
        map(len, terms[-_MOST_UNLABELLED_WINDOWS:])
    ):
        return (
            f"no {kind} of the last {_MOST_UNLABELLED_WINDOWS} {timeline.noun}s counts toward it. "
            "Label a sample of them"
        )
    return None


def _joined(terms: Sequence[Terms]) -> Terms:
    rows, values = (
        np.concatenate(parts)
        for parts in zip(*((own.rows, own.values) for own in terms), strict=True)
    )
    return replace(terms[0], rows=rows, values=values)


def _inflation(terms: Sequence[Terms]) -> float:
    """The design effect of groups, within windows."""
    whole = _joined(terms)
    design = whole.design[whole.rows]
    if design.group is None or not len(whole):
        return 1.0
    residual = np.concatenate([own.values - own.values.mean() for own in terms if len(own)])
    if design.weight is not None:
        residual *= design.weight / design.weight.max()
    return design_effect(residual, np.ones(len(whole), np.int64), design.group)


def _spread(sample: Sample) -> Spread:
    run, rows = sample.run, sample.answered
    design = run.traffic[rows]
    tally = Tally.of(sample.known_scores(rows), run.automated[rows] & False, False, design)
    first: Ints = starts(tally.score)
    below = np.cumsum(np.add.reduceat(tally.mass, first)) / tally.total()
    shares = (
        np.bincount(run.answer.codes[rows] - MISSING, design.weight, len(run.answer.names) + 1)[1:]
        / tally.total()
    )
    answers = {
        loosely(name): share
        for name, share in zip(run.answer.names, shares.tolist(), strict=True)
        if share
    }
    return Spread(tally.score[first], below, answers, design.effective(len(rows)))
