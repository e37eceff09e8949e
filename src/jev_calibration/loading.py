"""Opens the files that a contract names, and reads its run from them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jev_calibration.contract.document import read_document
from jev_calibration.contract.imports import ImportFailure, import_object
from jev_calibration.contract.model import Contract
from jev_calibration.contract.scalars import Signal
from jev_calibration.contract.sections import Labels, RunSource, Source
from jev_calibration.errors import RunError, quoted
from jev_calibration.formats import QUESTION
from jev_calibration.paths import Folder
from jev_calibration.runs.extract import Extract, Field, extract
from jev_calibration.runs.joining import Joined, Sources, Wanted
from jev_calibration.runs.layout import labels_layout
from jev_calibration.runs.population import Classifier
from jev_calibration.runs.run import Run
from jev_calibration.runs.sampling import with_sampling
from jev_calibration.sources.files import find_files
from jev_calibration.sources.source import RowReader, RowSource

Readers = Mapping[str, RowReader] | None

COSTS = Wanted(numbers=("latency_ms", "spend", "input_tokens"))


class Loaded(Struct, frozen=True):
    """A run, and for a decision the runs of the questions that it uses."""

    run: Run
    sources: Sequence[RowSource]
    stamps: Sequence[object]
    """Of the sources, from before they were read."""
    used: Mapping[str, Run] = {}

    def rereader(self, read: "Callable[[Wanted], Loaded]") -> Callable[[Wanted], Run]:
        """A way to read more fields of this very run, which fails if its files have changed."""

        def read_again(extra: Wanted) -> Run:
            again = read(extra)
            same = np.array_equal(again.run.score, self.run.score) and np.array_equal(
                again.run.wrong, self.run.wrong
            )
            if not same or [source.stamps() for source in again.sources] != self.stamps:
                raise RunError(
                    "has changed since it was judged. Evaluate it again.", self.sources[0].name
                )
            return again.run

        return read_again


def open_source(source: Source, folder: Folder, readers: Readers = None) -> RowSource:
    name, files = folder.file(source.path).name, find_files(source.path, folder)
    return RowSource(name, files, source.rows, source.where, readers or {})


def open_sources(
    contract: Contract, readers: Readers = None, rows: RowSource | None = None
) -> Sources:
    """`rows` stands in for the run's own files."""
    run, name = contract.run, contract.question.name
    rows = replace(rows, where=run.where) if rows else open_source(run, contract.folder, readers)
    if run.preset.question_at and name:
        rows.where = {run.preset.question_at: name, **rows.where}
    dataset = _dataset_to_cover(contract, readers)
    if not isinstance(run.labels, Labels):
        return Sources(rows, dataset=dataset)
    labels = open_source(run.labels, contract.folder, readers)
    return Sources(rows, labels, _pack_levels(contract, run.labels), dataset)


def _dataset_to_cover(contract: Contract, readers: Readers) -> RowSource | None:
    """A log is no recording of the dataset, and `superset` says that only a part was run."""
    labels = contract.run.labels
    if contract.dataset and not contract.monitor and not getattr(labels, "superset", False):
        # States may be private, so a checkout can be gated without them.
        with suppress(RunError):
            return open_source(contract.dataset, contract.folder, readers)
    return None


def load_run(contract: Contract, readers: Readers = None, *, extra: Wanted | None = None) -> Run:
    return load(contract, readers, extra=extra).run


def load(
    contract: Contract,
    readers: Readers = None,
    *,
    rows: RowSource | None = None,
    extra: Wanted | None = None,
    prefer: Signal | None = None,
) -> Loaded:
    """`extra` is read too. `prefer` is the signal to take if the contract states none."""
    needed = _wanted_by(contract)
    wanted = needed | extra if extra else needed
    if contract.has_rule:
        loaded = _load_decision(contract, readers, wanted)
    else:
        sources = open_sources(contract, readers, rows)
        stamps = [source.stamps() for source in sources.all]
        run = Classifier(contract, Joined(contract, sources, wanted), prefer).run()
        loaded = Loaded(run, sources.all, stamps)
    for field in needed.fields:
        if len(loaded.run) and not loaded.run.fields[field].names:
            advice = f"{_reader_of(contract, field)} by {quoted(field.path)}, which no row has."
            loaded.sources[0].require([], [("id",)], advice)
    return replace(loaded, run=with_sampling(contract, loaded.run))


def _wanted_by(contract: Contract) -> Wanted:
    fields = [Field(by.field, by.window) for by in contract.slices]
    fields = [field for field in fields if field.path not in ("answer", "expected")]
    numbers = ["latency_ms"] * contract.measures("latency")
    numbers += ["spend", "input_tokens"] * contract.measures("spend")
    if contract.monitor:
        fields.append(Field(contract.monitor.field, "day"))
    if sampling := contract.sampling:
        fields += map(Field, sampling.within)
        numbers += filter(None, (sampling.rate, sampling.weight))
    return Wanted() | Wanted(tuple(fields), tuple(numbers))


def _reader_of(contract: Contract, field: Field) -> str:
    if contract.monitor and field.path == contract.monitor.field:
        return "the monitor is"
    return (
        "sampling is"
        if contract.sampling and field.path in contract.sampling.within
        else "a slice is"
    )


def _load_decision(contract: Contract, readers: Readers, wanted: Wanted) -> Loaded:
    from jev_calibration.runs.decision import META, decide
    from jev_calibration.runs.replies import Replies
    from jev_calibration.runs.rule import Rule

    assert contract.decision
    place = contract.document.child("decision", "rule")
    try:
        rule = Rule(contract, import_object(str(contract.decision.rule), place.folder))
    except ImportFailure as error:
        raise place.error(str(error)) from None
    asked, parts = wanted | Wanted((META,) * rule.takes_meta, shares=True), {}
    opened: list[RowSource] = []
    stamps: list[object] = []
    for name, used in contract.decision.uses.items():
        sources = open_sources(used, readers)
        opened += sources.all
        stamps += (source.stamps() for source in sources.all)
        own = Wanted(
            numbers=_wanted_by(used).numbers,
            fields=tuple(map(Field, used.sampling.within if used.sampling else ())),
        )
        classifier = Classifier(used, Joined(used, sources, asked | own))
        parts[name] = with_sampling(used, classifier.run()), Replies(classifier)
    labels = None
    if contract.decision.labels:
        opened.append(open_source(contract.decision.labels, contract.folder, readers))
        stamps.append(opened[-1].stamps())
        labels = _right_actions(contract, opened[-1], wanted)
    run = decide(contract, rule, parts, wanted, labels)
    return Loaded(run, opened, stamps, {name: run for name, (run, _) in parts.items()})


def _right_actions(contract: Contract, source: RowSource, wanted: Wanted) -> Extract:
    assert contract.decision
    layout = labels_layout(
        RunSource(path=source.name, labels=contract.decision.labels), contract.question
    )
    fields = [Field("expected"), Field("split"), *wanted.fields]
    labels = extract(source, layout, fields, wanted.numbers)
    labels.refuse_repeats()
    if not labels.column("expected").names and contract.needs_labels:
        problem = (
            "no row has the right action at 'expected'. Map `expected` under `decision.labels`."
        )
        raise RunError(problem, source.name)
    return labels


def _pack_levels(contract: Contract, labels: Labels) -> list[str] | None:
    pack, question = contract.run.preset.pack, contract.question
    if pack is None or question.type != "score":
        return None
    file = contract.folder.file((contract.folder.path / labels.path).with_name(pack.file))
    if not file.path.is_file():
        return None
    node = read_document(file)
    for key in pack.levels.split("."):
        node = node.child(
            question.name or str(next(iter(node.value), "")) if key == QUESTION else key
        )
    return [str(level.value) for level in node.value] if isinstance(node.value, list) else None
