"""Drafts a contract for a run: picks its rows and its reading, and maps its fields."""

import re
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from jev_calibration.arrays import Flags
from jev_calibration.cli.init.choosing import choose
from jev_calibration.cli.init.files import Files
from jev_calibration.cli.init.inquiry import LABELS, Inquiry, PlainPoint, Point, mapping, the_only
from jev_calibration.cli.init.names import NO, Name, canonical, leading
from jev_calibration.cli.init.predictions import (
    FLAT_ROLES,
    SCORE_ROLES,
    Prediction,
    answer_objects,
    role_of,
    score_points,
)
from jev_calibration.cli.init.readings import Reading, Readings
from jev_calibration.cli.init.rows import SurveyedRows, joined_rows
from jev_calibration.cli.init.starter import Draft
from jev_calibration.cli.init.survey import MOSTLY, Profile, Survey, known, mean, trend
from jev_calibration.contract.model import is_alias
from jev_calibration.contract.sections import Primitive, is_off
from jev_calibration.errors import CalibrationError, listing, quoted
from jev_calibration.formats import FORMATS, NATIVE, QUESTION
from jev_calibration.runs.fields import (
    ANSWER_PARTS,
    failure_kind,
    if_failure,
    mark_text,
    unless_success,
)
from jev_calibration.sources.batch import POSITION, VALUE
from jev_calibration.text import counted

_RESPONSE = re.compile(r"(?:(.*?)\.)??(?:result\.){0,2}answers\.([^.]+)")
_MOST_LEVELS, _MOST_JOINS = 11, 4
_SLIGHT_FIT = 0.1


def draft_for_run(inquiry: Inquiry, files: Files) -> Draft:
    source, survey = files.open(inquiry.run, inquiry)
    format = _format_of(survey, inquiry)
    preset, run = FORMATS.get(format, NATIVE), asdict(source) | {"format": format, "fields": {}}
    if format and not preset.adapter:
        return _peer_draft(run, survey, inquiry, files)
    if preset.adapter:
        answers = preset.fields["actual"].partition(f".{QUESTION}")[0]
        inquiry = replace(inquiry, fields={"actual": [answers]} | inquiry.fields)
    cases = labels = SurveyedRows(survey, inquiry)
    cases.check_cases()
    if inquiry.labels:
        labels_source, labelled = files.open(inquiry.labels, inquiry, LABELS)
        (labels := SurveyedRows(labelled, inquiry, LABELS)).check_labelling()
        id, labels_id, reading = _read_joined(cases, labelled)
        gold = {"id": labels_id} | _gold_fields(reading, labels) | labels.case_fields()
        run["labels"] = asdict(labels_source) | _written(gold, inquiry, LABELS)
    else:
        id = own.name if (own := cases.id()) else POSITION
        reading = choose(Readings(survey, None, id, inquiry))
    found = reading.prediction
    _check_one_question(reading, cases)
    _check_steady_order(found.answer or found.main, survey)
    primitive = _primitive(reading, survey, inquiry)
    question, answer = _answer_fields(reading, primitive, survey, inquiry)
    yes = _yes_labels(reading, labels) if found.chance and not reading.verdict else []
    fields = {"id": id} | ({} if inquiry.labels else _gold_fields(reading, cases)) | answer
    fields |= cases.case_fields() | _dependence(reading, cases)
    fields |= {} if format else _marks(reading, survey, inquiry) | _call_fields(found, survey)
    for role in preset.fields.keys() - {"expected", "id" if inquiry.labels else ""}:
        fields.pop(role, None)
    criteria = [] if found.chance else list(reading.criteria)
    return {
        "question": {"name": question or inquiry.question, "type": primitive, "criteria": criteria},
        "outcome": {"any_of": yes},
        "run": run | {"fields": _written(fields, inquiry), "scale": _scale(found, inquiry)},
        "signal": None if found.signal else "none",
        "automation": _recorded_cut(found, inquiry),
    }


def _read_joined(cases: SurveyedRows, labels: Survey) -> tuple[str, str, Reading]:
    """Return the likeliest keys of the two files under which the rows fit, with that reading."""
    inquiry, role, joins = cases.inquiry, f"{LABELS}id", cases.joins(labels)[:_MOST_JOINS]
    if not joins and (named := inquiry.path(role)):
        raise Point(f"no field has the ids that the labels file has in `{named}`", mapping("id"))
    for own, other in joins:
        rows, rest = joined_rows(own, other), labels.without(other.name)
        shifted = (rest.only(rows[by:] + rows[:by]) for by in (0, -1, 1))
        tried = (Readings(cases.survey, aligned, own.name, inquiry) for aligned in shifted)
        readings = next(tried)
        # Texts are not shared by accident, but numbers are, so the answers have to bear them out.
        alike = own.name.key.words == other.name.key.words and own.name != POSITION
        varied = any(len(it.prediction.main.label_counts) > 1 for it in readings.ranked[:1])
        sole = not joins[1:] and (alike or not (varied or other.name == POSITION))
        if not own.numeric or sole or inquiry.path(role) or _fit(readings) > max(map(_fit, tried)):
            return own.name, other.name, choose(readings)
    ways = (mapping("id", own.name) + mapping(role, other.name) for own, other in joins)
    by = " or ".join("position" if own.name == POSITION else f"`{own.name}`" for _, own in joins)
    unfit = f", and by {by} the answers do not fit the gold labels" if joins else ""
    raise Point(f"the files share no sure id{unfit}", mapping(role), *ways)


def _fit(readings: Readings) -> float:
    """Return how well the best reading fits its gold. A verdict can only fit the scores."""
    for best in readings.ranked[:1]:
        signal = best.prediction.signal
        return abs(trend(signal.chances, best.right) if best.verdict and signal else best.fit)
    return 0


def _check_one_question(reading: Reading, cases: SurveyedRows) -> None:
    """Check that no rows are about other questions, since they are not this one's failed calls."""
    found, run = reading.prediction, cases.survey
    if found.holder:
        objects = {own.name: own.main.present for own in answer_objects(run)}
        others = np.logical_or.reduce([*objects.values()]) & ~found.main.present
        others &= ~reading.gold.present if cases.inquiry.labels else True
        # Where nearly all rows have this answer, the few that lack it are failures.
        if others.mean() >= 0.2:
            note = f"`where` leaves out {others.sum():,} rows of other questions"
            cases.leave_out(others, note, (own for own in run if own.name.within(*objects)))
    if not (reading.verdict or found.chance or reading.criteria):
        cases.check_one_question(reading.gold, found.main)


def _check_steady_order(said: Profile, run: Survey) -> None:
    """Refuse an answer that is picked by position from a list whose items change places."""
    for step in re.finditer(r"\.(\d+)(?=\.)", said.name):
        items, item = said.name[: step.start()], said.name[: step.end()]
        keys = (own for own in run if own.name.rpartition(".")[0] == item and own.categorical)
        for here in sorted(keys, key=lambda own: not own.name.key.suggests("id")):
            there = run.get(f"{items}.{int(step[1] == '0')}.{here.name.key}") or here
            swapped = here.share_in(there.label_counts) and not mean(here.matches(there))
            # In a ranking, whatever names the first item also names the answer.
            ranking = len({*zip(here.labels, said.labels, strict=True)}) == len({*here.labels})
            if swapped and not (ranking or here.binary):
                raise CalibrationError(
                    f"nothing was written. The items of `{items}` are not in the same order in "
                    f"every row, so `{item}` would mix {listing(here.counts, 5)}. Write them in "
                    f"one order, or in each item call its `{here.name.key}` `name`."
                )


def _primitive(reading: Reading, run: Survey, inquiry: Inquiry) -> Primitive:
    """Return the type that the user or the rows state, and ask if numbers may be levels."""
    if (found := reading.prediction).chance:
        _check_chance(reading, inquiry)
        return "noul"
    if stated := inquiry.type or found.primitive:
        return stated
    kinds = {canonical(text) for field in run.named("kind") for text in field.counts}
    kinds &= {"noul", "score", "choice"}
    names = Name(" ".join([found.answer.name.key if found.answer else "", *inquiry.rows]))
    levelled = names.words & {"level", "score"} or inquiry.path("level") or kinds == {"score"}
    if levelled or _is_renumbered(reading):
        return "score"
    labels = {*found.options, *reading.gold.label_counts}
    doubtful = not (reading.criteria or reading.verdict or kinds == {"choice"})
    if doubtful and all(map(str.isdecimal, labels)):
        low, high = min(map(int, labels)), max(map(int, labels))
        if 2 < len(labels) <= high - low + 1 <= _MOST_LEVELS:
            problem = f"the answers {low} to {high} may be a Score's levels, or a Choice's options"
            raise Point(problem, ("--type", "choice"), ("--type", "score"))
    return "choice"


def _is_renumbered(reading: Reading) -> bool:
    """Whether the answers count levels from 0, and gold counts them from 1."""
    return list(reading.criteria[:1]) == ["1"] and NO in reading.prediction.options


def _answer_fields(
    reading: Reading, primitive: Primitive, run: Survey, inquiry: Inquiry
) -> tuple[str | None, dict[str, str]]:
    """Map the prediction. Return too the question's name, if its answer is kept under that."""
    found = reading.prediction
    if found.holder and (response := _RESPONSE.fullmatch(found.holder)):
        alone = response[2] == "0" and not run.get(f"{found.holder.removesuffix('0')}1")
        return None if alone else response[2], {"actual": response[1]} if response[1] else {}
    if found.holder:
        return None, {"actual": found.holder}
    if found.chance:
        # The chance may be inside an answer that says that it is a Choice's.
        inside = found.name.within(*(own.name for own in answer_objects(run)))
        fields = {"noul": str(found.name)} | ({"type": "off"} if inside else {})
    else:
        fields = (
            {"choice": found.answer.name} if found.answer and not _is_renumbered(reading) else {}
        )
        fields |= _score_fields(reading, run, inquiry)
        if found.answer is reading.gold and found.signal and found.name != "correct":
            # No answer is on record, and the gate reads none from the field that judges it.
            fields["choice"] = found.signal.name
    # The gate would read these by their names alone.
    unused = set(ANSWER_PARTS[primitive]) - {"type", "score", "legend", *fields}
    unused -= {"level"} if "choice" in fields else set()
    return None, fields | {part: "off" for part in sorted(unused) if run.get(part)}


def _score_fields(reading: Reading, run: Survey, inquiry: Inquiry) -> dict[str, str]:
    if not (found := reading.prediction).signal and not inquiry.is_off("confidence"):
        shares = (own for own in run if own.fractional and own.scale == 1)
        named = [own.name for own in shares if own.name.key.weight("score") > 0]
        rising = [own.name for own in _rising(reading, run)]
        if len(rising) == 1:
            note = f"`{rising[0]}` is taken for the score, since it rises with right answers"
            raise PlainPoint(note, mapping("confidence", rising[0]))
        numbers = any(own.fractional or own.name.of_score for own in run)
        paths = [*named, *rising, *(["PATH", "off"] if numbers else ["off", "PATH"])]
        problem = f"no field looks like a score for `{found.name}`, and `off` says that it has none"
        raise Point(problem, *(mapping("confidence", path) for path in paths))
    top = spread = found.distribution
    fields = {"probabilities": spread.name.removesuffix(".*")} if spread else {}
    if told := {role: own.name for role in SCORE_ROLES if (own := inquiry.settled(role, run))}:
        return {**fields, **told}
    scores = [own for own in found.scores if found.signal and own.scale == found.signal.scale]
    # One in the object that holds the answer comes before any other, whatever their names.
    scores = [own for own in scores if own.name.within(found.name.rpartition(".")[0])] or scores
    scores = [own for own in scores if own.name.suggests(*SCORE_ROLES)] or ([] if top else scores)
    for role in SCORE_ROLES if not top else [] if top.scale == "log" else ["confidence"]:
        fitting = [score for score in scores if role_of(score) == role]
        # A confidence that only repeats the probability gives way to one that does not.
        fresh = [own for own in fitting if not top or mean(abs(own.chances - top.chances))]
        if best := leading(fresh or fitting, lambda own: score_points(own, found.name), 0.4):
            top = the_only(role, best)
            fields[role] = top.name
    for score in (own for own in found.scores if not spread or own.scale != spread.scale):
        if score.name in fields.values():
            _check_score(score, reading, run)
        else:
            way = mapping(role_of(score), score.name)
            way += mapping("probabilities", "off") if spread else ()
            inquiry.passed_over[way] = f"`{score.name}` also fits as the score"
    return fields


def _rising(reading: Reading, run: Survey) -> list[Profile]:
    """Return the numbers that rise with right answers, unless they are named for something else."""
    found = reading.prediction
    shares = (own for own in run if own.fractional and own.scale == 1 and not own.name.of_score)
    unnamed = (own for own in shares if canonical(own.name.key) not in found.options)
    return [own for own in (*found.scores, *unnamed) if trend(own.chances, reading.right) > 0]


def _check_score(score: Profile, reading: Reading, run: Survey) -> None:
    """Ask about a score that is no higher for right answers, if there is more reason to doubt it.

    The reasons are another number that is higher for them, or a name such as `ocr_confidence`.
    """
    answer, rising = reading.prediction.name, _rising(reading, run)
    foreign = score.name.key.subject and not score.name.kinship(answer)
    if score not in rising and (rising or foreign):
        ways = [mapping(role_of(own), own.name) for own in (*rising, *reading.prediction.scores)]
        problem = f"`{score.name}` may not be the score: it is no higher where `{answer}` is right"
        raise Point(problem, *ways, *([] if rising else [mapping("confidence", "off")]))


def _scale(found: Prediction, inquiry: Inquiry) -> float | str | None:
    scale = inquiry.scale or (found.signal.scale if found.signal else None)
    spread = found.distribution
    if inquiry.scale or scale != "sum" or not (spread and spread.shares):
        return None if scale == 1 else scale
    # Where Jev's own distribution does not add up, the row is at fault and not the scale.
    if found.holder:
        return None
    problem = f"`{spread.name}` does not add up to 1"
    complete = len(spread.options) == len(spread.shares.value)
    if complete and (np.median(spread.shares.total) < 0.5 or inquiry.path("probabilities")):
        raise PlainPoint(f"{problem}, so `scale: sum` divides it by its sum", ("--scale", "sum"))
    raise Point(f"{problem}, so divide it by its sum or not", ("--scale", "sum"), ("--scale", "1"))


def _check_chance(reading: Reading, inquiry: Inquiry) -> None:
    """Ask about a number that does not behave as the chance of yes does."""
    found, gold, chance = reading.prediction, reading.gold, reading.prediction.main
    if inquiry.path("noul") or inquiry.yes or found.holder:
        return
    name, ways = chance.name.key, [mapping("noul"), mapping("noul", chance.name)]
    named = found.named or name.suggests("answer")
    signs = (named, gold.name.weight("gold"), abs(reading.fit) > _SLIGHT_FIT)
    if sum(map(bool, signs)) < 2 and not (found.side or name.subject & gold.name.subject):
        problem = f"little says that `{chance.name}` is a model's chance of `{gold.name}`"
        raise Point(problem, *ways[::-1])
    if not gold.binary:
        return
    says_no = name.suggests("no") or NO in map(canonical, name.words)
    named_no = says_no and not gold.name.suggests("no")
    too_high = reading.verdict or mean(chance.chances) - mean(gold.flags()) > 0.15
    sure = known(chance.chances).min() >= 0.5 and (too_high or name.suggests("confidence"))
    if found.side == NO or (not found.side and (named_no or reading.fit < 0)):
        doubt = "by its name, the answers or the gold, it is the chance of no"
        ways = ways if reading.verdict else [("--yes", gold.spelling(NO)), *ways]
    elif not found.side and not chance.fractional and chance.scale == 1:
        doubt = "it is only ever 0 or 1"
    elif not found.side and sure and not name.suggests("yes"):
        doubt = "it is never under a half, like the probability of whichever answer was given"
    else:
        return
    raise Point(f"`{chance.name}` may not be the chance of yes: {doubt}", *ways)


def _yes_labels(reading: Reading, rows: SurveyedRows) -> list[str]:
    """Return the gold labels that mean yes, and settle those that are neither yes nor no."""
    gold, found, yes = reading.gold, reading.prediction, reading.yes
    if rows.inquiry.yes:
        return rows.inquiry.yes
    answered = sorted(gold.commonest(3), key=lambda label: label not in found.options)
    sides = [yes, NO] if gold.binary else list(dict.fromkeys([yes, *answered]))[:2]
    ways = [("--yes", gold.spelling(label)) for label in sides]
    if not (gold.binary or yes in (found.side, "positive") or found.name.mentions(yes)):
        raise Point(f"the gold in `{gold.name}` is in words, and nothing says which is yes", *ways)
    if (strays := gold.label_counts.keys() - sides) and gold.scalar:
        kept = sorted({text or "" for text in gold.texts if canonical(text or "") not in strays})
        if strays == {"0.5"} and not rows.prefix:
            note = f"`where` leaves out {counted(gold.label_counts['0.5'], 'tie')} in `{gold.name}`"
            raise PlainPoint(note, rows.keeping(gold, *kept))
        problem = f"some of `{gold.name}` is neither yes nor no. `--yes` counts all else as no"
        # A label that is as common as the others is a class of its own, and no labeller's doubt.
        settling = [rows.keeping(gold, *kept), ways[0]]
        raise Point(problem, *(settling if gold.share_in(sides) > 0.75 else settling[::-1]))
    return [] if gold.binary else [gold.spelling(yes)]


def _recorded_cut(found: Prediction, inquiry: Inquiry) -> dict[str, float] | None:
    """Return the lowest chance of a recorded yes and the highest of a no, unless 0.5 parts them."""
    if not (found.answer and found.side):
        return None
    said, chances = found.answer.flags(found.side), found.main.chances
    no_at = float(known(chances[said == 0]).max(initial=0))
    yes_at = float(known(chances[said == 1]).min(initial=1))
    if no_at < 0.5 <= yes_at:
        return None
    cut = f"but at {yes_at:g}" if no_at < yes_at else "but accuracy is that of such a cut"
    inquiry.notes.append(f"`{found.answer.name}` is not `{found.name}` cut at 0.5, {cut}")
    return {"yes_at": yes_at, "no_at": no_at} if no_at < yes_at else None


def _gold_fields(reading: Reading, rows: SurveyedRows) -> dict[str, str]:
    gold, found, inquiry = reading.gold, reading.prediction, rows.inquiry
    if reading.verdict:
        return {"correct": gold.name} | ({"expected": "off"} if rows.survey.get("expected") else {})
    for field in (
        own for own in rows.survey.named("acceptable") if own.share_in(gold.label_counts)
    ):
        way = mapping(f"{rows.prefix}acceptable", field.name)
        inquiry.passed_over[way] = f"`{field.name}` may list more labels that are right"
    if list in gold.kinds and not found.chance and len(gold.codes) > 1:
        inquiry.notes.append(f"an answer is right if it is any of those that `{gold.name}` lists")
    options, sets = set(found.options), dict(zip(gold.texts, gold.label_sets, strict=True))
    strays = [text for text in gold.counts if sets[text] and options.isdisjoint(sets[text])]
    if strays and found.distribution and not reading.criteria:
        way = rows.keeping(gold, *sorted(gold.counts.keys() - strays))
        inquiry.passed_over[way] = f"gold that is no option ({listing(strays, 5)}) can be left out"
    return {"expected": gold.name}


def _dependence(reading: Reading, cases: SurveyedRows) -> dict[str, str]:
    """Find what shows that rows are not independent: trials, or identical states."""
    run, inquiry = cases.survey, cases.inquiry
    if inquiry.path("repeat") or inquiry.path("group") or run.get("group") or reading.verdict:
        return {}
    cases.check_trials(reading.gold)
    texts = [own for own in run.named("text") if not own.name.suggests("answer", "later")]
    text = max(texts, key=lambda field: len(field.counts), default=None)
    repeated = text and text.prose and len(text.counts) < text.filled and not run.get("state")
    return {"state": text.name} if text and repeated else {}


def _call_fields(found: Prediction, run: Survey) -> dict[str, str]:
    """Map what the rows say of their calls: which model answered, and how fast."""

    def is_version(field: Profile) -> bool:
        named = "model" in field.name.key.words and field.name.only_suggests("served")
        return named and not (
            field.numeric or field in found.parts or any(map(is_alias, field.counts))
        )

    # The version that answered is kept nearest to the answer, and is spelt most fully.
    models = [field for field in run if field.counts and is_version(field)]
    models.sort(key=lambda own: -len(max(own.counts).split()[0]))
    models.sort(key=lambda own: -len({*found.name.split(".")} & {*own.name.split(".")[:-1]}))
    latencies = [own for own in run if own.name.words == {"latency", "ms"} and own.numeric]
    return {
        role: own[0].name for role, own in (("model", models), ("latency_ms", latencies)) if own
    }


def _marks(reading: Reading, run: Survey, inquiry: Inquiry) -> dict[str, str]:
    """Map the fields that mark failed calls, and turn off those that are only named so."""
    name, fields = reading.prediction.name, dict[str, str]()
    scores = (own for own in run.named(*SCORE_ROLES) if own.scale and not own.binary)
    other_models = {word for score in scores for word in score.name.subject} - name.subject
    free = run.without(reading.gold.name, reading.prediction.main.name)
    for role in (own for own in ("status", "error") if not inquiry.path(own)):
        named = [own for own in free.named(role) if other_models.isdisjoint(own.name.subject)]
        # Where the status says ok, an error inside a list is that of an earlier attempt.
        named = [
            own for own in named if not ("status" in fields and re.search(r"\.\d+\b", own.name))
        ]
        named.sort(key=lambda own: (-own.name.kinship(name), own.name != role, -own.filled))
        if chosen := next((own for own in named if _marks_failures(own, role, reading)), None):
            fields[role] = chosen.name
        elif (plain := run.get(role)) and _marked(plain, role).any():
            fields[role] = "off"
            inquiry.notes.append(f"`{role}` is set on whole answers, so it marks no failed calls")
    return fields


def _marked(field: Profile, role: str) -> Flags:
    spell = mark_text if role == "error" else unless_success
    return np.array([spell(value) is not None for value in field.values])


def _marks_failures(field: Profile, role: str, reading: Reading) -> bool:
    """Whether a field marks failed calls. If it may, but would drop whole answers, ask."""
    main, marked = reading.prediction.main, _marked(field, role)
    if field.fractional or marked.all() or (role == "status" and not field.scalar):
        return False
    answered = main.present & (scored := reading.prediction.signal or main).present
    if not (dropped := marked & answered).any():
        return bool(marked.any()) or role == "status"
    texts = [str(field.values[row]) for row in np.flatnonzero(dropped)]
    stand_in, *others = set(scored.chances[dropped].tolist())
    unusual = stand_in not in scored.chances[answered & ~marked] and len(texts) > 1
    if (not others and (stand_in == 0 or unusual)) or all(map(failure_kind, texts)):
        return True
    # It may count something, as `past_failures` does, or say which answers are wrong.
    counts, wrong = field.numeric and not field.binary, answered & (reading.right == 0)
    if counts or (dropped & wrong).sum() > MOSTLY * max(len(texts), wrong.sum()):
        return False
    if role == "status" and not field.binary:
        # A ticket has a status too, and it may be done, but only a call is ok.
        return any(map(if_failure, texts)) or Name(" ".join(field.counts)).suggests("status")
    problem = f"`{field.name}` may mark failed calls, but it marks {counted(len(texts), 'answer')}"
    raise Point(problem, mapping(role, "off"), mapping(role, field.name))


def _written(fields: dict[str, str], inquiry: Inquiry, prefix: str = "") -> dict[str, str]:
    """Add the fields that the user named, and leave out those that the gate finds unaided."""
    for role, (*_, path) in inquiry.fields.items():
        # The reading has already put the parts of the answer where they belong.
        placed = role in (*FLAT_ROLES, "actual", f"{LABELS}rows") and not is_off(path)
        if role.startswith(LABELS) == bool(prefix) and not placed:
            fields = fields | {role.removeprefix(prefix): path}
    # Mapping a mark of failure vouches for it.
    unaided = {("expected", VALUE), *((role, role) for role in fields.keys() - {"status", "error"})}
    return dict(pair for pair in fields.items() if pair not in unaided)


def _format_of(run: Survey, inquiry: Inquiry) -> str:
    has_gold = any(Name(name.partition(".")[0]).of_gold for name in run.fields)
    for format, preset in FORMATS.items():
        # A format with a pack keeps gold there, so rows that hold gold are not in it.
        if preset.marks <= run.fields.keys() and not (preset.pack and has_gold):
            inquiry.notes.append(f"the format is {format}, by {listing(sorted(preset.marks))}")
            return format
    return ""


def _peer_draft(section: dict[str, Any], run: Survey, inquiry: Inquiry, files: Files) -> Draft:
    """Draft a contract for another tool's recording, whose fields are all known."""
    preset, folder = FORMATS[section["format"]], files.folder
    answers = run.require(preset.fields["actual"].partition(f".{QUESTION}")[0])
    names = sorted(asked.counts) if (asked := run.get(preset.question_at)) else answers.inner_keys()
    if (name := inquiry.question or " ".join(names)) not in names:
        ways = [("--question", own) for own in names or ["PATH"]]
        raise Point(f"the rows answer {listing(names) or 'no question'}", *ways)
    if (pack := preset.pack) and not inquiry.labels:
        beside = (folder.path / section["path"]).parent
        packs = (path for up in ("", "*/", "../") for path in sorted(beside.glob(up + pack.file)))
        ways = [("--labels", folder.name_of(path.with_name(pack.cases))) for path in packs]
        problem = f"this format keeps gold in a pack's {quoted(pack.cases)}"
        raise (PlainPoint if len(ways) == 1 else Point)(problem, *ways or [("--labels", "FILE")])
    run = run.only([row for row, text in enumerate(asked.texts) if text == name]) if asked else run
    holder = preset.fields["actual"].replace(QUESTION, name)
    types = (own.primitive for own in answer_objects(run) if own.name == holder)
    labels = inquiry.labels and {"path": folder.name_of(folder.path / inquiry.labels)}
    return {
        "question": {"name": name, "type": inquiry.type or next(types, None) or "choice"},
        "run": section
        | {"fields": {own: inquiry.path(own) for own in inquiry.fields}, "labels": labels},
    }
