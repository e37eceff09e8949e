"""Finds the states of some cases, to show them. None of the application's code is run."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from jev_calibration.contract.model import Contract
from jev_calibration.dataset.columns import DatasetColumns, objects_at, with_json_decoded
from jev_calibration.errors import RunError
from jev_calibration.loading import Readers, open_sources
from jev_calibration.runs.layout import Layout, labels_layout, run_layout
from jev_calibration.sources.batch import RowError
from jev_calibration.sources.ids import id_texts
from jev_calibration.sources.source import RowSource

_Pairs = Iterator[tuple[str, object]]
_IN_ROWS = [("state",), ("request", "state")]


def states_of(contract: Contract, ids: Iterable[str], readers: Readers = None) -> dict[str, object]:
    """The states of these cases as they are stored. A case that has none is left out."""
    wanted = dict.fromkeys(ids)
    found: dict[str, object] = {}
    for pairs in _places(contract, readers):
        if len(found) == len(wanted):
            break
        # States may be private, so a checkout can lack the dataset or hold only its LFS pointer.
        with suppress(RunError, RowError):
            found = {id: state for id, state in pairs if state is not None and id in wanted} | found
    return {id: found[id] for id in wanted if id in found}


def _places(contract: Contract, readers: Readers) -> Iterator[_Pairs]:
    if contract.decision and contract.decision.uses:
        for used in contract.decision.uses.values():
            yield from _places(used, readers)
        return
    yield _in_dataset(contract, readers)
    with suppress(RunError):
        sources = open_sources(contract, readers).all
        for source, layout in zip(sources, (run_layout, labels_layout), strict=False):
            yield _in_rows(source, layout(contract.run, contract.question))


def _in_dataset(contract: Contract, readers: Readers) -> _Pairs:
    if contract.dataset:
        columns = DatasetColumns(contract.dataset, contract.folder, readers)
        for _, batch in columns.batches():
            yield from zip(columns.ids(batch), columns.values(batch, "state"), strict=True)


def _in_rows(source: RowSource, layout: Layout) -> _Pairs:
    id_paths = layout.paths("id")
    for _, batch in source.batches([*id_paths, *_IN_ROWS]):
        if states := objects_at(batch, _IN_ROWS):
            ids = id_texts(batch.first(id_paths))
            yield from zip(ids, with_json_decoded(batch, states), strict=True)
