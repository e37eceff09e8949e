"""Opens the files that a contract names."""

from collections.abc import Mapping

from jev_calibration.contract.document import read_document
from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Labels, Source
from jev_calibration.formats import QUESTION
from jev_calibration.paths import Folder
from jev_calibration.runs.joining import Sources
from jev_calibration.runs.population import read_run
from jev_calibration.runs.run import Run
from jev_calibration.sources.files import find_files
from jev_calibration.sources.source import RowReader, RowSource

Readers = Mapping[str, RowReader] | None


def open_source(source: Source, folder: Folder, readers: Readers = None) -> RowSource:
    name, files = folder.file(source.path).name, find_files(source.path, folder)
    return RowSource(name, files, source.rows, source.where, readers or {})


def open_sources(
    contract: Contract, readers: Readers = None, rows: RowSource | None = None
) -> Sources:
    """`rows` stands in for the run's own files."""
    run, name = contract.run, contract.question.name
    rows = rows or open_source(run, contract.folder, readers)
    if run.preset.question_at and name:
        rows.where = {run.preset.question_at: name, **rows.where}
    if not isinstance(run.labels, Labels):
        return Sources(rows)
    labels = open_source(run.labels, contract.folder, readers)
    return Sources(rows, labels, _pack_levels(contract, run.labels))


def load_run(contract: Contract, readers: Readers = None) -> Run:
    return read_run(contract, open_sources(contract, readers))


def _pack_levels(contract: Contract, labels: Labels) -> list[str] | None:
    pack, question = contract.run.preset.pack, contract.question
    if pack is None or question.type != "score":
        return None
    file = contract.folder.file((contract.folder.path / labels.path).with_name(pack.file))
    if not file.path.is_file():
        return None
    node = read_document(file.path, file.name)
    for key in pack.levels.split("."):
        node = node.child(
            question.name or str(next(iter(node.value), "")) if key == QUESTION else key
        )
    return [str(level.value) for level in node.value] if isinstance(node.value, list) else None
