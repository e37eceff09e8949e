"""A case's traits: its fields that have few values and say what kind of case it is.

Their values are shown in reports, so a field that may be the state, or part of it, is never one.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date

import numpy as np
from msgspec.structs import replace

from jev_calibration.arrays import MISSING
from jev_calibration.contract.labels import loosely
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import RunSource
from jev_calibration.runs.extract import Field, either
from jev_calibration.runs.layout import Layout, labels_layout, run_layout
from jev_calibration.runs.run import Run
from jev_calibration.sources.batch import Keys, RowError, spellings
from jev_calibration.sources.columns import Category, CategoryBuilder
from jev_calibration.sources.glimpse import glimpse
from jev_calibration.sources.ids import Ids, IdsBuilder, id_texts
from jev_calibration.sources.source import RowSource
from jev_calibration.text import as_text, fold, is_absent

_MOST_VALUES = 50
_MOST_FIELDS = 24
_LONGEST_BYTES = 48
# Whether a glimpse shows a rarer field would depend on the order of the rows.
_LEAST_SHARE = 0.02
_DESCRIPTIVE = ("model", "time", "meta", "contract_version", "dataset_version")
_TEXT = (
    "state|text|txt|body|message|msg|prompt|input|content|subject|title|description|summary|note"
    "|comment|question|query|request|response|utterance|sentence|transcript|document|email|ticket"
    "|review|snippet|excerpt|output|criteria|legend|instruction|usage|latency|token|spend"
)
_OUTCOME = (
    "expect|expected|acceptable|gold|golden|truth|true|correct|incorrect|corrected|wrong|error"
    "|edited|actual|answer|predicted|prediction|pred|confidence|probability|probabilities|prob"
    "|automated"
)
_RECORDED = "id|split|group|repeat|choice|noul|label|outcome|verdict|action"
_NO_TRAIT = re.compile(
    rf"(^|[._])({_TEXT})s?_?\d*($|\.)|(^|[._])({_OUTCOME})s?($|[._])|^({_RECORDED})($|\.)|^\$"
)
_SHARE = re.compile(r"0?[.,]\d+")


def read_traits(contract: Contract, sources: Sequence[RowSource], run: Run) -> dict[str, Category]:
    """The likely traits of a run's cases. `sources` are those that the contract opened."""
    reserved, traits = set(_state_paths(contract)), dict[str, Category]()
    if sampling := contract.sampling:
        reserved |= {path for path in (sampling.rate, sampling.weight) if path}
    for source, layout in zip(sources, _layouts(contract), strict=True):
        mapped = layout.preset | layout.mapped
        taken = reserved | {path for field, path in mapped.items() if field not in _DESCRIPTIVE}
        if any(file.suffix in source.readers for file in source.files):
            # A reader hook is called only once, so only what the slices had it read is known.
            sliced = (by.field for by in contract.slices if Field(by.field) in run.fields)
            traits |= {name: run.fields[Field(name)] for name in sliced if _may_be(name, taken)}
            continue
        if not (names := _likely_traits(source, layout, taken, len(run))):
            continue
        # Where the run is all of the source's rows, in order, their ids need not be read.
        whole = source is sources[0] and not contract.decision and _is_whole(run, layout)
        columns, ids = _read(source, names, layout.paths("id"), with_ids=not whole)
        for name, column in columns.items() if whole else _joined(columns, ids, run.ids):
            traits[name] = either(traits[name], column) if name in traits else column
    return traits


def as_traits(columns: dict[str, Category]) -> dict[str, Category]:
    """The columns that are traits, with spellings merged and only the values that they have."""
    traits = {}
    for name, column in sorted(columns.items(), key=lambda item: _precedence(item[0])):
        present = [value for value in column.present() if not is_absent(value)]
        common = np.count_nonzero(column.codes != MISSING) >= _LEAST_SHARE * len(column.codes)
        if common and 0 < len(present) <= _MOST_VALUES and _are_names(present):
            places = {value: place for place, value in enumerate(present)}
            codes = [places.get(value, MISSING) for value in column.names]
            merged = Category(np.arange(len(present)), present).merged(loosely)
            lookup = [MISSING if code == MISSING else merged.codes[code] for code in codes]
            traits[name] = Category.compact(column.translate(lookup), merged.names)
    return dict(list(traits.items())[:_MOST_FIELDS])


def _precedence(name: str) -> tuple[bool, str]:
    return not name.startswith("meta."), name


def _layouts(contract: Contract) -> Iterator[Layout]:
    decision = contract.decision if contract.has_rule else None
    for asked in decision.uses.values() if decision else [contract]:
        yield run_layout(asked.run, asked.question)
        if asked.run.labels:
            yield labels_layout(asked.run, asked.question)
    if decision and decision.labels:
        yield labels_layout(RunSource(path="", labels=decision.labels), contract.question)


def _state_paths(contract: Contract) -> Iterator[str]:
    for asked in (contract, *(contract.decision.uses.values() if contract.decision else ())):
        for paths in (asked.dataset.state, asked.dataset.fields.state) if asked.dataset else ():
            for path in [paths] if isinstance(paths, str) else paths or ():
                yield from (path, f"meta.{path}")


def _may_be(name: str, taken: set[str]) -> bool:
    """Whether a field's name allows it to be a trait. `taken` are paths that have another use."""
    words = fold(re.sub(r"[ -]|(?<=[a-z])(?=[A-Z])", "_", name))
    inside = f"{fold(name)}.".startswith(tuple(f"{fold(path)}." for path in taken))
    return not (inside or _NO_TRAIT.search(words) or name.count(".") > 4)


def _likely_traits(source: RowSource, layout: Layout, taken: set[str], rows: int) -> list[str]:
    seen, names = glimpse(source, layout.paths("id"), rows), []
    for name in sorted((name for name in seen.names() if _may_be(name, taken)), key=_precedence):
        with suppress(RowError):
            values = seen.first(spellings(name)) or []
            if all(isinstance(value, str | int | float | date | None) for value in values):
                texts = set(filter(None, map(as_text, set(values))))
                # The judged cases may have fewer values than the whole source.
                if 0 < len(texts) <= 2 * _MOST_VALUES and _are_names(list(texts)):
                    names.append(name)
    return names[: 2 * _MOST_FIELDS]


def _are_names(values: Sequence[str]) -> bool:
    """Whether these name kinds of things, and are not free text, objects or scores."""
    if any(map(_is_free_text, values)):
        return False
    phrases = sum(len(value.split()) > 2 for value in values)
    shares = [value for value in values if value not in ("0", "1")]
    return 2 * phrases < len(values) and not (shares and all(map(_SHARE.fullmatch, shares)))


def _is_free_text(value: str) -> bool:
    """A long name, such as a country's, ends in a word that starts with a capital."""
    words = value.split()
    if len(words) > 5 or (len(words) > 3 and not words[-1].istitle()):
        return True
    marked = value[0] in "{[" or "@" in value or fold(value).endswith(("?", "!", "。"))
    return marked or len(value.encode()) > _LONGEST_BYTES


def _is_whole(run: Run, layout: Layout) -> bool:
    return bool(run.recorded.all()) and not run.provenance.other_splits and not layout.maps("asked")


def _read(
    source: RowSource, names: Sequence[str], id_paths: Sequence[Keys], *, with_ids: bool
) -> tuple[dict[str, Category], Ids]:
    paths = {name: spellings(name) for name in names}
    builders, ids = {name: CategoryBuilder() for name in names}, IdsBuilder()
    for _, batch in source.batches([*id_paths, *(keys for own in paths.values() for keys in own)]):
        if with_ids:
            ids.add(id_texts(batch.first(id_paths)))
        for name, builder in list(builders.items()):
            try:
                builder.add(batch.first(paths[name]), len(batch))
            except RowError:
                del builders[name]
    return {name: builder.build() for name, builder in builders.items()}, ids.build()


def _joined(columns: dict[str, Category], ids: Ids, cases: Ids) -> Iterator[tuple[str, Category]]:
    rows, same_ids = cases.find_in(ids), ids.repeats()
    again = [row for same in same_ids for row in same[1:]]
    first = [same[0] for same in same_ids for _ in same[1:]]
    for name, column in columns.items():
        # A field that differs between the rows of one id describes a call, and not the case.
        if np.array_equal(column.codes[again], column.codes[first]):
            yield name, replace(column, codes=np.append(column.codes, np.int32(MISSING))[rows])
