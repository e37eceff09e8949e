"""Where a dataset keeps each field of a case, and how a batch of rows yields it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict

from jev_calibration.contract.model import Contract
from jev_calibration.contract.sections import Dataset, is_off
from jev_calibration.errors import RunError, quoted
from jev_calibration.loading import Readers, open_source
from jev_calibration.paths import Folder
from jev_calibration.runs.gold import GOLD, GoldSpeller
from jev_calibration.sources.batch import (
    KEY,
    Batch,
    Column,
    Keys,
    RowError,
    coalesce,
    parse_json,
    spellings,
    unpacked,
)
from jev_calibration.sources.grid import Grid
from jev_calibration.sources.ids import id_texts
from jev_calibration.sources.literals import literal_as_json
from jev_calibration.sources.table import Table
from jev_calibration.text import fold


def mapping_of(dataset: Dataset) -> dict[str, list[str]]:
    """The columns of each field: those that the contract maps, else the field's own name."""
    mapping = {}
    for field, written in asdict(dataset.fields).items():
        if isinstance(written, list):
            mapping[field] = written
        else:
            mapping[field] = [] if written and is_off(written) else [written or field]
    return mapping


def gold_within(state: Dataset, gold: Dataset) -> str | None:
    """A gold column of one reading of a file that is, or overlaps, the state of another."""
    labels = mapping_of(gold)
    for label in (path for field in GOLD for path in labels[field]):
        for part in mapping_of(state)["state"]:
            shorter, longer = sorted((f"{fold(label)}.", f"{fold(part)}."), key=len)
            if longer.startswith(shorter):
                return label
    return None


class DatasetColumns:
    def __init__(self, dataset: Dataset, folder: Folder, readers: Readers = None) -> None:
        self.source = open_source(dataset, folder, readers)
        self._fields = dataset.fields
        self._mapping = mapping_of(dataset)
        self._paths = {path: spellings(path) for paths in self._mapping.values() for path in paths}
        self._id_paths = [keys for path in self._mapping["id"] for keys in spellings(path)]
        self._id_paths += [(KEY,)] * (dataset.fields.id is None)
        self._wanted = [*self._id_paths, *(keys for way in self._paths.values() for keys in way)]
        self._seen: set[str] = set()

    def batches(self) -> Iterator[tuple[str, Batch]]:
        """Each batch, with the name of its file."""
        for index, batch in self.source.batches(self._wanted):
            yield self.source.files[index].name, batch

    def require(self, field: str) -> None:
        """Fail if the file has no such column, as opposed to a blank cell in some rows."""
        for path in self._mapping[field]:
            if path not in self._seen:
                remedy = f"Map `{field}` to its column under `dataset.fields`"
                remedy += ", or to $position to number the rows" * (field == "id")
                self.source.require(
                    [path], self._wanted, f"there is no {quoted(path)} column. {remedy}."
                )

    def require_mapped(self) -> None:
        for field, written in asdict(self._fields).items():
            if written and field != "id":
                self.require(field)

    def ids(self, batch: Batch) -> list[str]:
        if not self._id_paths:
            raise RunError("`id` cannot be off. Map it to a column or $position.", self.source.name)
        if (values := batch.first(self._id_paths)) is None:
            self.require("id")
        try:
            return id_texts(values)
        except RowError as error:
            problem = "this row has no `id` that is text or a number. Give it one"
            raise RowError(error.row, f"{problem}, or leave it out with `where`.") from None

    def values(self, batch: Batch, field: str) -> Column:
        if isinstance(getattr(self._fields, field), list):
            return self._gathered(batch, self._mapping[field])
        columns = (self._column(batch, path) for path in self._mapping[field])
        values = coalesce(columns) or [None] * len(batch)
        if field == "state":
            return with_json_decoded(batch, values)
        return unpacked(values) if field == "meta" else values

    def gold(self, batch: Batch, field: str, contract: Contract) -> Column:
        """Only this question's, where the dataset has labels for several."""
        speller = GoldSpeller(contract.question, lambda: contract.question.options or ())
        if keys := speller.own_column(batch, [(path,) for path in self._mapping[field]]):
            self._seen.add(keys[0])
            return batch.column(keys) or [None] * len(batch)
        return speller.own(self.values(batch, field))

    def _gathered(self, batch: Batch, paths: list[str]) -> Column:
        blank = [None] * len(batch)
        columns = [with_json_decoded(batch, self._column(batch, path) or blank) for path in paths]
        rows = zip(*columns, strict=True) if columns else [()] * len(batch)
        return [
            None if cells.count(None) == len(cells) else dict(zip(paths, cells, strict=True))
            for cells in rows
        ]

    def _column(self, batch: Batch, path: str) -> Column | None:
        if values := objects_at(batch, self._paths[path]):
            self._seen.add(path)
        return values


def objects_at(batch: Batch, paths: Iterable[Keys]) -> Column | None:
    """A table may spread an object over columns, such as state.subject or meta.language."""
    return coalesce(
        batch.distribution(keys) if isinstance(batch, Table) else batch.column(keys)
        for keys in paths
    )


def with_json_decoded(batch: Batch, values: Column) -> Column:
    """A CSV file or a sheet can hold an object only as text."""
    return list(map(_decoded, values)) if isinstance(batch, Grid) else values


def _decoded(cell: Any) -> Any:
    if type(cell) is str and cell.startswith(("{", "[")):
        # Text such as "[URGENT] Call me" only starts like JSON.
        with suppress(ValueError, RecursionError):
            return parse_json(cell)
        if cell.startswith(("{'", "[{", "['")):
            with suppress(ValueError, RecursionError):
                return parse_json(literal_as_json(cell))
    return cell
