"""Hashes of what a run rests on. They change with the content, and not with how it is saved."""

import codecs
import hashlib
from collections.abc import Iterable

import msgspec
import numpy as np

from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Labels
from jev_calibration.loading import open_source
from jev_calibration.paths import File, Folder
from jev_calibration.runs.extract import Field, extract
from jev_calibration.runs.layout import labels_layout
from jev_calibration.runs.run import Run
from jev_calibration.sources.files import byte_blocks, find_files
from jev_calibration.text import as_text

_ENCODER = msgspec.json.Encoder(enc_hook=str)
_CARRIED = ("expected", "acceptable", "split", "group", "time", "meta")


def digest(value: object) -> str:
    return f"sha256:{hashlib.sha256(_ENCODER.encode(value)).hexdigest()}"


def file_digests(pattern: str, folder: Folder) -> dict[str, str]:
    beside = Folder(folder.path, folder.path)
    return {beside.name_of(file.path): _of_file(file) for file in find_files(pattern, folder)}


def _of_file(file: File) -> str:
    """Of the text, whatever its line ends, byte-order mark or compression."""
    hashed = hashlib.sha256()
    held_line_ends = None
    for block in byte_blocks(file):
        if file.suffix == ".parquet":
            hashed.update(block)
            continue
        if held_line_ends is None:
            block, held_line_ends = block.removeprefix(codecs.BOM_UTF8), 0
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        # Line ends count only once more text follows them.
        if text := block.rstrip(b"\n"):
            hashed.update(b"\n" * held_line_ends)
            hashed.update(text)
            held_line_ends = 0
        held_line_ends += len(block) - len(text)
    return f"sha256:{hashed.hexdigest()}"


def label_digests(contract: Contract, run: Run, fields: Iterable[str]) -> dict[str, str]:
    """Of the labels file's ids, and of each of these fields as this question reads it."""
    assert isinstance(contract.run.labels, Labels)
    labels = extract(
        open_source(contract.run.labels, contract.folder),
        labels_layout(contract.run, contract.question),
        [Field(path) for path in fields if path != "id"],
        known=[*contract.question.described, *run.answer.names],
    )
    ids = labels.ids.texts()
    order = sorted(range(len(ids)), key=ids.__getitem__)
    digests = {"id": digest(sorted(ids))}
    for field, column in labels.columns.items():
        names = np.array([*column.names, None], object)
        digests[field.path] = _of_column(
            (ids[row] for row in order), names[column.codes[order]].tolist()
        )
    return digests


def dataset_digests(contract: Contract) -> tuple[str, dict[str, str]]:
    """Of the states as they are built, and of each field that is carried into the run."""
    from jev_calibration.dataset import read_cases

    cases, states = read_cases(contract), hashlib.sha256()
    for case in cases:
        states.update(b"%b%b\n" % (_ENCODER.encode(case.id), case.state))
    ids = [case.id for case in cases]
    carried = {
        field: _of_column(ids, (as_text(getattr(case, field)) for case in cases))
        for field in _CARRIED
    }
    return f"sha256:{states.hexdigest()}", carried


def action_digests(run: Run) -> dict[str, str]:
    """For each action, of the cases for which it is the right one."""
    rows = {name: (run.gold == code).any(axis=0) for code, name in enumerate(run.expected.names)}
    return {
        action: digest(sorted(run.ids[rows[action]].texts()))
        for action in sorted(rows)
        if rows[action].any()
    }


def _of_column(ids: Iterable[str], values: Iterable[str | None]) -> str:
    """Blank cells are left out, so a column that is absent stays the same as cases are added."""
    return digest([pair for pair in zip(ids, values, strict=True) if pair[1] is not None])
