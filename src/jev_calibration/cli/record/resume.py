"""Which cases already have an answer that still stands, and which must be asked."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from jev_calibration.cli.record.dataset import DatasetCase
from jev_calibration.cli.record.rows import Row
from jev_calibration.contract.model import is_alias
from jev_calibration.errors import listing


class Progress:
    def __init__(
        self, cases: Sequence[DatasetCase], earlier: Iterable[Row], pinned: str | None
    ) -> None:
        """`earlier` goes from oldest to newest."""
        self.cases = cases
        self.pinned = pinned
        requests = {case.row.id: case.row.request_hash for case in cases}
        rows = [row for row in earlier if requests.get(row.id) == row.request_hash]
        models = (row.model for row in reversed(rows) if row.model and self.allows(row.model))
        self.model = next(models, None)
        """A run has one model: that of its newest answer."""
        self.failures = {row.id: row for row in rows if row.error}
        self.answers = {
            row.id: row for row in rows if row.actual and row.model and row.model == self.model
        }

    def allows(self, model: str) -> bool:
        """A gateway may answer with an alias, which says nothing against the pinned model."""
        return self.pinned in (None, model) or is_alias(model)

    def pending(self) -> list[DatasetCase]:
        """Shuffled by hash, so that like cases failing in a row do not look like an outage."""
        cases = (case for case in self.cases if case.row.id not in self.answers)
        return sorted(cases, key=lambda case: (case.row.id in self.failures, case.row.request_hash))

    def add(self, row: Row) -> None:
        (self.failures if row.error else self.answers)[row.id] = row

    def rows(self) -> list[Row]:
        """The run, once no case is left to ask."""
        rows = []
        for case in self.cases:
            got = self.answers.get(case.row.id) or self.failures[case.row.id]
            rows.append(replace(case.row, model=got.model, actual=got.actual, error=got.error))
        return rows


def reasons(failures: Iterable[Row]) -> str:
    counts = Counter(row.error for row in failures)
    return listing(f"{count:,} × {error}" for error, count in counts.most_common())
