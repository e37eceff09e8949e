"""Where each field of a case may be in a row: its own name, a mapping, or another tool's format."""

from msgspec import Struct
from msgspec.structs import asdict

from jev_calibration.contract.question import Question
from jev_calibration.contract.sections import Dataset, RunSource, is_off
from jev_calibration.formats import ENVELOPES, GATEWAY_CONFIDENCE, IN_RESPONSES, QUESTION
from jev_calibration.sources.batch import KEY, LONE, VALUE, Keys, spellings

_SCORES = ("confidence", "probability", "probabilities")
_PARTS = {
    "choice": ("type", "choice", *_SCORES),
    "score": ("type", "level", "choice", "score", *_SCORES, "legend"),
    "noul": ("type", "noul", "probability"),
}
ANSWER_PARTS = {part for parts in _PARTS.values() for part in parts} | {"actual"}

_IN_KEYED_ROWS = {"id": [(KEY,)], "expected": [(VALUE,)]}


class Layout(Struct, frozen=True):
    question: Question
    mapped: dict[str, str]
    """What the contract itself maps. Some row must have each of these."""
    preset: dict[str, str]
    ignored: frozenset[str]

    def paths(self, field: str) -> list[Keys]:
        """The places of a field, of which the first that a row has counts."""
        if field in self.ignored:
            return []
        if field in self.mapped:
            return spellings(self.mapped[field])
        if field in self.preset:
            keys = self.preset[field].split(".")
            return [tuple(self._key if key == QUESTION else key for key in keys)]
        in_responses = [
            (*response, *keys)
            for keys in IN_RESPONSES.get(field, ())
            for response in self._responses()
        ]
        if field == "model":
            return in_responses
        return [*spellings(field), *_IN_KEYED_ROWS.get(field, ()), *in_responses]

    def places(self) -> list[dict[str, Keys]]:
        """Each place where a row may hold its answer, with the path of each part there."""
        holders = self.paths("actual")
        if "actual" not in self.preset:
            holders += [(*response, "answers", self._key) for response in self._responses()]
            if self.question.name and self.question.name not in ANSWER_PARTS:
                holders += [(*keys, self.question.name) for keys in self.paths("actual")]
        parts = [
            part
            for part in _PARTS[self.question.type]
            if not self.maps(part) and part not in self.ignored
        ]
        if self.maps("choice") and "level" in parts:
            parts.remove("level")
        places = [{part: (*holder, part) for part in parts} for holder in holders]
        if self.question.acts:
            places.insert(0, {"choice": ("action",)} if "choice" in parts else {})
        if not self.maps("actual"):
            # A flat row's `type` is more often the kind of row than the kind of question.
            places.append({part: (part,) for part in parts if part != "type"})
        return places

    def mapped_parts(self) -> dict[str, list[Keys]]:
        return {part: self.paths(part) for part in _PARTS[self.question.type] if self.maps(part)}

    def gateway_confidence(self) -> list[Keys]:
        return [(*holder, *GATEWAY_CONFIDENCE) for holder in (*self.paths("actual"), ())]

    def _responses(self) -> list[Keys]:
        holders = [*([] if "actual" in self.preset else self.paths("actual")), ()]
        return [(*holder, *envelope) for holder in holders for envelope in ENVELOPES]

    def maps(self, field: str) -> bool:
        return field in self.mapped or field in self.preset

    @property
    def _key(self) -> str:
        return self.question.name or LONE


def run_layout(run: RunSource, question: Question) -> Layout:
    written = {field: path for field, path in asdict(run.fields).items() if path}
    for synonym in ("level", "action"):
        if run.maps(synonym):
            written["choice"] = written.pop(synonym)
    return _layout(question, written, run.preset.fields)


def labels_layout(run: RunSource, question: Question) -> Layout:
    fields = ("id", "expected", "acceptable", "correct", "split", "group")
    written = {field: path for field in fields if (path := getattr(run.labels, field))}
    # A field that the run turns off is off in its labels too, unless they map it.
    off = {field: "off" for field in fields[2:] if is_off(getattr(run.fields, field) or "")}
    return _layout(question, off | written, run.preset.label_fields)


def dataset_layout(dataset: Dataset, question: Question) -> Layout:
    """Only what tells which cases a run should have."""
    written = {field: path for field in ("id", "split") if (path := getattr(dataset.fields, field))}
    return _layout(question, written, {})


def _layout(question: Question, written: dict[str, str], preset: dict[str, str]) -> Layout:
    off = frozenset(field for field, path in written.items() if is_off(path))
    mapped, preset = (
        {field: paths[field] for field in paths if field not in off} for paths in (written, preset)
    )
    return Layout(question, mapped, preset, off)
