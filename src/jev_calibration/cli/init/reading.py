"""Decides how a run should be read: its rows, format, question, fields and split."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from jev_calibration.cli.init.fields import NAMES, FieldFinder
from jev_calibration.cli.init.rows import TELLTALES, cases_only, one_question, refuse_repeats
from jev_calibration.cli.init.survey import Survey, last_key, row_places, undecided
from jev_calibration.contract.scalars import Primitive
from jev_calibration.contract.sections import Source
from jev_calibration.errors import CalibrationError, RunError, quoted
from jev_calibration.formats import FORMATS, QUESTION
from jev_calibration.loading import open_source
from jev_calibration.paths import Folder
from jev_calibration.runs.joining import split_key
from jev_calibration.sources.batch import KEY, POSITION, VALUE
from jev_calibration.sources.files import find_files

_HELD_OUT = {"test", "holdout", "eval", "evaluation"}
_RESPONSE = re.compile(r"(?:(.*?)\.)??(?:result\.){0,2}answers\.([^.]+)")


class Hints(Struct):
    """What the user has settled."""

    labels: str | None = None
    rows: str | None = None
    question: str | None = None
    type: Primitive | None = None
    split: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
    where: dict[str, str] = field(default_factory=dict)
    label_fields: dict[str, str] = field(default_factory=dict)


class Reading(Struct):
    question: dict[str, Any]
    run: dict[str, Any]
    split: str | None
    signal: str | None
    notes: list[str]


def recognise(path: str, hints: Hints, folder: Folder) -> Reading:
    notes: list[str] = []
    source = _source(path, hints.rows, dict(hints.where), folder, notes)
    survey = _survey(source, folder)
    for format, preset in FORMATS.items():
        # A format with a pack keeps gold there, so rows that hold gold are not in it.
        if preset.marks <= survey.columns.keys() and not (
            preset.pack and survey.named(NAMES["expected"])
        ):
            notes.append(
                f"the format is {format}, since rows have {', '.join(sorted(preset.marks))}"
            )
            return _peer_reading(source, format, survey, hints, folder, notes)
    cases, survey = cases_only(survey, notes)
    asked, survey = one_question(survey, hints.question, notes)
    source = replace(source, where=source.where | cases | asked)
    finder = FieldFinder(survey, hints.fields, notes)
    finder.pick("split", finder.named("split"))
    finder.case_id()
    refuse_repeats(survey, finder.fields)
    name, primitive = _answer_object(finder, hints) or (hints.question, None)
    labels, gold = None, None
    if hints.labels:
        labels, gold = _labels(hints.labels, hints.label_fields, name, finder, folder)
    else:
        gold = survey.distinct(finder.gold(name))
    primitive = primitive or finder.flat_answer(hints.type, gold, source.rows or "")
    finder.pick("error", finder.named("error")[:1])
    finder.pick("model", finder.named("model"), "the model that answered")
    confident = "confidence" in finder.fields or (
        survey.named(["confidence"]) != [] and "probability" not in finder.fields
    )
    mapped = {key: path for key, path in finder.fields.items() if path != key}
    run = {"path": source.path, "rows": source.rows, "where": source.where, "fields": mapped}
    split = _split(survey.distinct(finder.fields.get("split", "")), hints.split, notes)
    signal = None if confident or primitive == "noul" else "probability"
    return Reading(
        {"name": name, "type": primitive}, run | {"labels": labels}, split, signal, notes
    )


def _source(
    path: str, rows: str | None, where: dict[str, Any], folder: Folder, notes: list[str]
) -> Source:
    path = Path(os.path.relpath(path, folder.path)).as_posix()
    first = find_files(path, folder)[0]
    if rows is None and first.suffix == ".json":
        places = row_places(first, TELLTALES)
        if len(places) > 1:
            raise undecided(
                f"{first.name} holds several sets of rows",
                (f"--rows {quoted(each)}" for each in places),
            )
        if places and (rows := places[0] or None):
            notes.append(f"the rows are under `{rows}`, the only place that holds cases")
    return Source(path=path, rows=rows, where=where)


def _survey(source: Source, folder: Folder) -> Survey:
    rows = open_source(source, folder)
    survey = Survey.of(rows, (name for names in NAMES.values() for name in names))
    if not survey.rows:
        raise RunError("there are no rows to learn from. Record the run first.", rows.name)
    return survey


def _answer_object(finder: FieldFinder, hints: Hints) -> tuple[str | None, Primitive] | None:
    """The question's name and primitive, if rows hold answers as the API returns them."""
    objects = finder.answer_objects()
    if settled := finder.fields.get("actual"):
        objects = [name for name in objects if f"{name}.".startswith(f"{settled}.")]
    responses = {name: found for name in objects if (found := _RESPONSE.fullmatch(name))}
    if not objects:
        return None
    name = hints.question
    if responses:
        name = _question([found[2] for found in responses.values()], name, finder.notes)
        objects = [each for each, found in responses.items() if found[2] == name]
        holders = dict.fromkeys(responses[each][1] for each in objects)
        finder.pick("actual", list(filter(None, holders)), "which holds whole responses")
    else:
        objects = [each for each in objects if last_key(each) == name] or objects
        finder.pick("actual", objects, "which holds Jev's answer")
    primitive = hints.type or finder.primitive_of(objects[0])
    finder.notes.append(f"the question is a {primitive.title()}, by its answers")
    return name, primitive


def _question(names: list[str], chosen: str | None, notes: list[str]) -> str:
    names = list(dict.fromkeys(names))
    if not names:
        raise CalibrationError("no row has an answer, so there is nothing to learn from.")
    if chosen is None and len(names) == 1:
        notes.append(f"the question is `{names[0]}`, the only one that was answered")
        return names[0]
    if chosen is None or chosen not in names:
        raise undecided(
            "the rows answer several questions"
            if chosen is None
            else f"no row answers {quoted(chosen)}",
            (f"--question {name}" for name in names),
        )
    return chosen


def _peer_reading(
    source: Source, format: str, survey: Survey, hints: Hints, folder: Folder, notes: list[str]
) -> Reading:
    preset, labels = FORMATS[format], hints.labels
    holder, _, _ = preset.fields["actual"].partition(f".{QUESTION}")
    if at := preset.question_at:
        name = _question(survey.distinct(at), hints.question, notes)
        survey = survey.only([row for row, text in enumerate(survey.texts(at)) if text == name])
    else:
        name = _question(survey.children(holder), hints.question, notes)
    answer = preset.fields["actual"].replace(QUESTION, name)
    if (pack := preset.pack) and labels is None:
        beside = (folder.path / source.path).parent
        found = (path for up in ("", "*/", "../") for path in sorted(beside.glob(up + pack.file)))
        packs = [path.with_name(pack.cases) for path in found]
        if len(packs) != 1:
            options = [folder.name_of(path) for path in packs] or [f"PACK/{pack.cases}"]
            problem = f"{format} keeps gold in a pack's cases file"
            raise undecided(problem, (f"--labels {option}" for option in options))
        labels = folder.name_of(packs[0])
        notes.append(f"gold is in {labels}, the only pack nearby")
    primitive = hints.type or FieldFinder(survey, {}, notes).primitive_of(answer)
    run = {
        "path": source.path,
        "where": source.where,
        "format": format,
        "fields": hints.fields,
        "labels": labels and {"path": folder.name_of(folder.path / labels)},
    }
    return Reading({"name": name, "type": primitive}, run, hints.split, None, notes)


def _labels(
    path: str, settled: dict[str, str], question: str | None, run: FieldFinder, folder: Folder
) -> tuple[dict[str, Any], list[str]]:
    """How to read a labels file, and the gold labels in it."""
    source = _source(path, None, {}, folder, run.notes)
    survey, notes = _survey(source, folder), list[str]()
    if VALUE in survey.columns:
        return {"path": source.path}, survey.distinct(VALUE)
    finder = FieldFinder(survey, settled, notes, "labels.")
    ids = set(run.survey.distinct(run.fields.get("id", KEY)))
    shared = [
        name
        for name in survey.columns
        if 2 * len(ids.intersection(survey.distinct(name))) > min(len(ids), survey.rows)
    ]
    finder.pick("id", [name for name in shared if name != KEY], "which holds the run's ids")
    finder.case_id()
    if finder.fields.get("id") == POSITION and ids and "id" not in settled:
        finder.missing("id", "the run's ids")
    others = [name for name in survey.columns if name != finder.fields.get("id")]
    if not survey.named(NAMES["expected"]) and len(others) == 1:
        finder.pick("expected", others, "the only other column")
    gold = survey.distinct(finder.gold(question))
    run.notes += [f"in the labels file, {note}" for note in notes]
    return {"path": source.path, "rows": source.rows} | finder.fields, gold


def _split(splits: list[str], chosen: str | None, notes: list[str]) -> str | None:
    if chosen or not splits or "heldout" in map(split_key, splits):
        return chosen
    likely = [each for each in splits if split_key(each) in _HELD_OUT] or splits
    if len(likely) > 1:
        raise undecided("no split is called heldout", (f"--split {each}" for each in likely))
    notes.append(f"the gated split is `{likely[0]}`, the only one that looks held out")
    return likely[0]
