"""Which cases already have an answer that still stands, and which must be asked."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from jev_calibration.cli.record.plan import Plan
from jev_calibration.cli.record.rows import Row, Slot
from jev_calibration.contract.model import is_alias
from jev_calibration.errors import listing

_FROM_THE_CALL = (
    "model",
    "requested_model",
    "actual",
    "error",
    "latency_ms",
    "usage",
    "request_hash",
)


class Progress:
    def __init__(
        self, plan: Plan, earlier: Sequence[Row], repeats: int | None, model: str | None
    ) -> None:
        """`earlier` goes from oldest to newest. `repeats` and `model` are the command's options."""
        self.plan = plan
        named = plan.contract.model
        self.pinned = None if named is None or is_alias(named) else named
        self.requested = model or named
        self.repeats = repeats or max((row.repeat or 1 for row in earlier), default=1)
        self._other_name = None if model == named else model
        self._hashes = {draft.id: draft.request_hash for draft in plan.drafts}
        rows = [row for row in earlier if self._stands(row, any_name=model is None)]
        models = (row.model for row in reversed(rows) if row.model and self.allows(row.model))
        self.model = next(models, None)
        """A run has one model: that of its newest answer."""
        self.failures = {row.slot: row for row in rows if row.error}
        self.answers = {
            row.slot: row for row in rows if row.actual and row.model and row.model == self.model
        }

    def _stands(self, row: Row, *, any_name: bool) -> bool:
        # Release 0.1.0 kept no latency, and did not say which name it had requested.
        any_name = any_name or row.latency_ms is None
        if row.id not in self._hashes or not (any_name or row.requested_model == self._other_name):
            return False
        return row.request_hash == self._hash(row.id, row.requested_model)

    def _hash(self, id: str, other_name: str | None) -> str:
        if other_name is None:
            return self._hashes[id]
        return hashlib.sha256(f"{self._hashes[id]} {other_name}".encode()).hexdigest()[:32]

    def allows(self, model: str) -> bool:
        """A gateway may answer with an alias. Then only the requested name pins the model."""
        if self.pinned in (None, model):
            return True
        return is_alias(model) and not is_alias(self.requested or "")

    def pending(self) -> list[Row]:
        """A row for each call to make, to which the call's outcome is added."""
        only = self.plan.only
        return [
            Row(
                id=id,
                repeat=repeat,
                requested_model=self._other_name,
                actual=None,
                request_hash=self._hash(id, self._other_name),
            )
            for id in self._hashes
            for repeat in range(1, self.repeats + 1)
            if (id, repeat) not in self.answers and (only is None or id in only)
        ]

    def add(self, row: Row) -> None:
        (self.failures if row.error else self.answers)[row.slot] = row

    def rows(self) -> list[Row]:
        """The run, once no case is left to ask."""
        rows = []
        for draft in self.plan.drafts:
            for repeat in range(1, self.repeats + 1):
                slot: Slot = draft.id, repeat
                if got := self.answers.get(slot) or self.failures.get(slot):
                    outcome = {field: getattr(got, field) for field in _FROM_THE_CALL}
                    number = repeat if self.repeats > 1 else None
                    rows.append(replace(draft, repeat=number, **outcome))
        return rows

    def drops_answers(self) -> bool:
        """Whether fewer repeats are wanted than were paid for."""
        return any(repeat > self.repeats for _, repeat in self.answers)


def reasons(failures: Iterable[Row]) -> str:
    counts = Counter(row.error for row in failures)
    return listing(f"{count:,} × {error}" for error, count in counts.most_common())
