"""Where each field of a case may be in a row: its own name, a mapping, or another tool's format."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from jev_calibration.contract.question import Question
from jev_calibration.contract.sections import Labels, RunSource
from jev_calibration.runs.batch import KEY, LONE, VALUE, Keys
from jev_calibration.runs.source import spellings

_QUESTION = "{question}"

_FORMATS: dict[str, dict[str, Any]] = {
    "jevassert": {
        "fields": {"id": "case_id", "actual": "answers.{question}"},
        "labels": {"expected": "expect.{question}"},
    },
    "jev-eval": {
        "fields": {
            "id": "row",
            "actual": "answer",
            "expected": "gold",
            "legend": "question.criteria",
        },
        "question_at": "id",
    },
    "jevkit": {
        "fields": {
            "actual": "answers.{question}",
            "expected": "label.{question}",
            "legend": "request.questions.{question}.criteria",
            "pair_by": "request.state",
            "time": "ts",
        },
    },
}

_PARTS = {
    "choice": ("type", "choice", "confidence", "probability", "probabilities"),
    "score": (
        "type",
        "level",
        "choice",
        "score",
        "confidence",
        "probability",
        "probabilities",
        "legend",
    ),
    "noul": ("type", "noul", "probability"),
}
ANSWER_PARTS = {part for parts in _PARTS.values() for part in parts} | {"actual"}

_IN_KEYED_ROWS = {"id": [(KEY,)], "expected": [(VALUE,)]}

# Cloudflare nests a response under `result`, once or twice.
_ENVELOPES: tuple[Keys, ...] = ((), ("result",), ("result", "result"))


class Layout(Struct, frozen=True):
    question: Question
    mapped: dict[str, str]
    """What the contract itself maps. Some row must have each of these."""
    preset: dict[str, str]

    def paths(self, field: str) -> list[Keys]:
        """The places of a field, of which the first that a row has counts."""
        if field in self.mapped:
            return spellings(self.mapped[field])
        if field in self.preset:
            keys = self.preset[field].split(".")
            return [tuple(self._key if key == _QUESTION else key for key in keys)]
        if field == "model":
            return [(*response, "model") for response in self._responses()]
        return [*spellings(field), *_IN_KEYED_ROWS.get(field, ())]

    def places(self) -> list[dict[str, Keys]]:
        """Each place where a row may hold its answer, with the path of each part there."""
        holders = self.paths("actual")
        if "actual" not in self.preset:
            holders += [(*response, "answers", self._key) for response in self._responses()]
            if self.question.name and self.question.name not in ANSWER_PARTS:
                holders += [(*keys, self.question.name) for keys in self.paths("actual")]
        parts = [part for part in _PARTS[self.question.type] if not self._maps(part)]
        if self._maps("choice") and "level" in parts:
            parts.remove("level")
        places = [{part: (*holder, part) for part in parts} for holder in holders]
        if not self._maps("actual"):
            # A flat row's `type` is more often the kind of row than the kind of question.
            places.append({part: (part,) for part in parts if part != "type"})
        return places

    def mapped_parts(self) -> dict[str, list[Keys]]:
        return {part: self.paths(part) for part in _PARTS[self.question.type] if self._maps(part)}

    def gateway_confidence(self) -> list[Keys]:
        """Vercel's gateway keeps confidence beside the answers, alone or keyed by question."""
        holders = [*self.paths("actual"), ()]
        return [(*holder, "providerMetadata", "typesafe", "confidence") for holder in holders]

    def _responses(self) -> list[Keys]:
        holders = [*([] if "actual" in self.preset else self.paths("actual")), ()]
        return [(*holder, *envelope) for holder in holders for envelope in _ENVELOPES]

    def _maps(self, field: str) -> bool:
        return field in self.mapped or field in self.preset

    @property
    def _key(self) -> str:
        return self.question.name or LONE


def run_layout(run: RunSource, question: Question) -> Layout:
    mapped = {field: path for field, path in asdict(run.fields).items() if path}
    if "level" in mapped:
        mapped["choice"] = mapped.pop("level")
    return Layout(question, mapped, _FORMATS.get(run.format or "", {}).get("fields", {}))


def labels_layout(run: RunSource, labels: Labels, question: Question) -> Layout:
    fields = ("id", "expected", "split", "group")
    mapped = {field: path for field in fields if (path := getattr(labels, field))}
    return Layout(question, mapped, _FORMATS.get(run.format or "", {}).get("labels", {}))


def with_question_filter(run: RunSource, question: Question) -> RunSource:
    """Keep only this question's rows, in a format that has a row for each case and question."""
    field = _FORMATS.get(run.format or "", {}).get("question_at")
    return (
        replace(run, where={field: question.name} | run.where) if field and question.name else run
    )
