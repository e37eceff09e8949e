"""All that is known of other tools' recordings. To support another tool, add it to FORMATS.

In a path, `{question}` stands for the question's name.
"""

from msgspec import Struct

QUESTION = "{question}"

ENVELOPES: tuple[tuple[str, ...], ...] = ((), ("result",), ("result", "result"))
"""Where a response may be. Cloudflare nests it under `result`, once or twice."""

GATEWAY_CONFIDENCE = ("providerMetadata", "typesafe", "confidence")
"""Vercel's gateway keeps confidence beside the answers, alone or keyed by question."""

IN_RESPONSES: dict[str, list[tuple[str, ...]]] = {
    "model": [("model",)],
    "spend": [
        ("usage", "cost"),
        ("provider_metadata", "gateway", "cost"),
        ("providerMetadata", "gateway", "cost"),
    ],
    "input_tokens": [("usage", "input_tokens"), ("usage", "inputTokens")],
}
"""Where Jev's API and the gateways keep these fields in a response."""

TYPE_NAMES = {"boolean": "noul"}
"""What gateways call Jev's primitives."""


class Pack(Struct, frozen=True):
    """A YAML file that describes the questions, in the same folder as the gold labels."""

    file: str
    cases: str
    levels: str
    """The path in `file` of a Score's levels."""


class Format(Struct, frozen=True, kw_only=True):
    marks: frozenset[str] = frozenset()
    """The fields by which `init` recognises the format."""
    fields: dict[str, str] = {}
    """A format that maps `asked` is a log: only rows that have it count, and of those with one
    `pair_by`, the last."""
    label_fields: dict[str, str] = {}
    question_at: str | None = None
    """The field that names the question, if there is a row for each case and question."""
    pack: Pack | None = None


NATIVE = Format()

FORMATS = {
    "jev-eval": Format(
        marks=frozenset({"row", "question_hash", "question"}),
        fields={
            "id": "row",
            "actual": "answer",
            "expected": "gold",
            "legend": "question.criteria",
            "pair_by": "state_hash",
        },
        question_at="id",
    ),
    "jevkit": Format(
        marks=frozenset({"v", "request.questions", "answers"}),
        fields={
            "actual": "answers.{question}",
            "expected": "label.{question}",
            "legend": "request.questions.{question}.criteria",
            "pair_by": "request.state",
            "time": "ts",
            "asked": "request.questions.{question}.type",
        },
    ),
    "jevassert": Format(
        marks=frozenset({"case_id", "answers"}),
        fields={"id": "case_id", "actual": "answers.{question}"},
        label_fields={"expected": "expect.{question}"},
        pack=Pack("pack.yaml", "cases.jsonl", "questions.{question}.levels"),
    ),
}
