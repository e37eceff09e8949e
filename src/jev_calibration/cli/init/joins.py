"""Finds what joins a run to a file of gold labels."""

from msgspec import Struct

from jev_calibration.cli.init.inquiry import Inquiry, Undecided, mapping
from jev_calibration.cli.init.names import best, last_key, suggests, words
from jev_calibration.cli.init.profile import MOSTLY, Labels, Profile
from jev_calibration.cli.init.survey import Survey
from jev_calibration.sources.batch import POSITION


class Join(Struct, frozen=True):
    run_id: str
    labels_id: str
    rows: list[int | None]
    """For each of the run's rows, its row in the labels file."""
    doubtful: bool


def find_join(run: Survey, run_id: Profile | None, labels: Survey, inquiry: Inquiry) -> Join:
    """By the values that the files share, else by the run's index, and only then by position."""
    ours = [run_id or _positions(run)]
    if not inquiry.path("id"):
        ours = [field for field in run if _may_be_key(field, run.rows / 100) or field is run_id]
    settled = inquiry.settled("labels.id", labels)
    theirs = [field for field in labels if _may_be_key(field, MOSTLY * labels.rows)]
    if inquiry.path("labels.id"):
        theirs = [settled or _positions(labels)]
        ours += [_positions(run)] * (run_id is None and not inquiry.path("id"))
    pairs = [(own, other) for own in ours for other in theirs]
    found = [pair for pair in pairs if _overlap(*pair) > (0 if inquiry.path("labels.id") else 0.5)]
    if not found and inquiry.path("labels.id"):
        inquiry.lacks("id", f"the ids that the labels file has in `{theirs[0].name}`")
        raise Undecided
    if found:
        own, other = best(found, lambda pair: _fit(*pair, run_id))[0]
    elif run_id is None and (run.rows == labels.rows or not run.whole):
        own, other = _positions(run), _positions(labels)
    elif run_id and run_id.numeric and _overlap(run_id, _positions(labels)) == 1:
        own, other = run_id, _positions(labels)
    else:
        inquiry.lacks("labels.id", "the run's ids, in the labels file")
        raise Undecided
    places = {text: row for row, text in enumerate(other.texts) if text}
    rows = [places.get(text or "") for text in own.texts]
    return Join(own.name, other.name, rows, own.numeric and own.name != other.name)


def check_alignment(join: Join, gold: Profile, answers: Labels, inquiry: Inquiry) -> None:
    """A join by position stands only if the answers fit gold better than they do a row away.

    Numbers may be shared by accident, so a join by those needs better than chance too.
    """
    if inquiry.path("labels.id"):
        return
    if join.labels_id != POSITION:
        if join.doubtful and len(set(answers) - {None}) > 1 and gold.kappa(answers) < 0.1:
            inquiry.ask(
                f"where `{join.run_id}` is `{join.labels_id}`, answers fit gold only by chance",
                [mapping("labels.id", path) for path in ("PATH", POSITION, join.labels_id)],
            )
        return
    shifted = ([*answers[1:], None], [None, *answers[:-1]])
    if gold.kappa(answers) < 0.2 or gold.agreement(answers) <= max(map(gold.agreement, shifted)):
        inquiry.ask(
            "the files share no id, and by position the answers do not fit the gold labels",
            [mapping("labels.id", "PATH"), mapping("labels.id", POSITION)],
        )


def _positions(survey: Survey) -> Profile:
    return Profile(POSITION, list(range(survey.rows)))


def _may_be_key(field: Profile, least: float) -> bool:
    return field.scalar and not field.prose and len(field.counts) >= max(least, 2)


def _overlap(own: Profile, other: Profile) -> float:
    common = len(own.counts.keys() & other.counts.keys())
    few = min(len(own.counts), len(other.counts))
    # A count or a level is among any numbered ids by accident.
    unlikely = not suggests(own.name, "id", "index") and 3 * len(own.counts) < own.filled
    return 0 if unlikely and own.name != other.name else common / max(few, 1)


def _fit(own: Profile, other: Profile, run_id: Profile | None) -> tuple[object, ...]:
    same_name = words(last_key(own.name)) == words(last_key(other.name))
    return (
        not own.numeric and _overlap(own, other) > MOSTLY,
        same_name and not suggests(own.name, "index"),
        own is run_id,
        suggests(other.name, "id"),
        _overlap(own, other),
    )
