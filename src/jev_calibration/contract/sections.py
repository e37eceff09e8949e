"""The sections of a contract file, exactly as they are written. The JSON Schema comes from here."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from jev_calibration import limits
from jev_calibration.contract.automation import Automation
from jev_calibration.contract.scalars import (
    Decide,
    FieldPath,
    Name,
    Primitive,
    Reference,
    Section,
    Signal,
    Text,
    Window,
)
from jev_calibration.formats import FORMATS, NATIVE, Format

_BinCount = Annotated[
    int, Meta(title=f"a whole number from 1 to {limits.BINS}", ge=1, le=limits.BINS)
]


class QuestionSection(Section, frozen=True, kw_only=True):
    """The question that Jev is asked: imported from the application, or written here."""

    name: Text | None = None
    import_: Reference | None = field(default=None, name="import")
    type: Primitive | None = None
    instructions: Any = None
    criteria: list[str | dict[str, Any] | list[Any]] | dict[str, Any] | None = None


class Fields(Section, frozen=True, kw_only=True):
    """Where each of a case's fields is in a row. Unmapped fields keep their own names."""

    id: FieldPath | None = None
    expected: FieldPath | None = None
    actual: FieldPath | None = None
    type: FieldPath | None = None
    choice: FieldPath | None = None
    level: FieldPath | None = None
    score: FieldPath | None = None
    noul: FieldPath | None = None
    confidence: FieldPath | None = None
    probability: FieldPath | None = None
    probabilities: FieldPath | None = None
    legend: FieldPath | None = None
    error: FieldPath | None = None
    edited: FieldPath | None = None
    split: FieldPath | None = None
    group: FieldPath | None = None
    time: FieldPath | None = None
    model: FieldPath | None = None
    contract_version: FieldPath | None = None
    dataset_version: FieldPath | None = None
    pair_by: FieldPath | None = None


class Source(Section, frozen=True, kw_only=True):
    path: Text
    rows: Text | None = None
    where: dict[str, str | list[str] | None] = {}


class Labels(Source, frozen=True, kw_only=True):
    """Gold labels kept apart from the run, and joined to it by id."""

    id: FieldPath | None = None
    expected: FieldPath | None = None
    split: FieldPath | None = None
    group: FieldPath | None = None


class RunSource(Source, frozen=True, kw_only=True):
    """A recorded run, and how to read it."""

    fields: Fields = Fields()
    labels: Text | Labels | None = None
    format: Text | None = None

    @property
    def preset(self) -> Format:
        return FORMATS.get(self.format or "", NATIVE)


class Baseline(Section, frozen=True, kw_only=True):
    """An earlier run, read with the mapping of `run`."""

    path: Text
    dataset_version: Text | None = None


class Dataset(Source, frozen=True, kw_only=True):
    """The cases to record, and the application's function that turns a case into Jev's state."""

    state: Reference | None = None


class Binning(Section, frozen=True, kw_only=True):
    """How scores are put into bins."""

    method: Literal["equal_count", "equal_width"] = "equal_count"
    count: _BinCount | None = None
    min_cases: Annotated[int, Meta(title="a whole number from 1 up", ge=1, le=10**9)] = 20
    closed: Literal["left", "right"] = "left"


class Limit(Section, frozen=True, kw_only=True):
    max: float | None = None
    min: float | None = None
    decide: Decide | None = None


class SliceSection(Section, frozen=True, kw_only=True):
    """Gates that each value of a field must keep."""

    field: FieldPath
    window: Window | None = None
    decide: Decide | None = None
    gates: dict[str, Limit]


class ContractFile(Section, frozen=True, kw_only=True):
    """A calibration contract for pytest-jev-calibration."""

    name: Name
    version: Text
    model: Text | None = None
    provider: Text | None = None
    state_version: Text | None = None
    dataset_version: Text | None = None
    question: QuestionSection
    run: Text | RunSource
    split: Text = "heldout"
    signal: Signal | None = None
    bins: Binning = Binning()
    automation: Automation | None = None
    decide: Decide = "measured"
    gates: dict[str, Limit] = {}
    slices: dict[str, SliceSection] = {}
    baseline: Text | Baseline | None = None
    regression: dict[str, float] | None = None
    dataset: Text | Dataset | None = None
