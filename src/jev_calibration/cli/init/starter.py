"""The text of a first contract."""

import json
import re
from typing import Any

from msgspec import Struct

from jev_calibration.cli.init.limits import NO_AT, YES_AT, Limits

SCHEMA_FILE = "jev-calibration.schema.json"

_NEEDS = {
    "ordering": "needs scores that fill two bins",
    "auroc": "needs more cases of both yes and no",
    "automation_gap": "needs `automation`",
    "automation_error": "needs `automation`, and the share of errors that you accept",
}
_PLAIN = re.compile(r"(?!null$)[\w$][\w./$-]*", re.IGNORECASE)


class Draft(Struct, kw_only=True):
    """A contract's sections, other than its limits."""

    question: dict[str, Any]
    run: dict[str, Any] | str
    dataset: dict[str, Any] | None = None
    split: str | None = None
    yes: list[str] = []
    version: str = "1"
    model: str | None = None
    signal: str | None = None
    trigger: str = "confidence"
    """The signal that the application would compare with a threshold."""


def starter_text(name: str, draft: Draft, limits: Limits) -> str:
    tie = "  # add `import: app.questions:NAME` to gate the wording that production sends"
    sections = {"run": draft.run, "dataset": draft.dataset}
    lines = [
        f"# yaml-language-server: $schema={SCHEMA_FILE}",
        *_entries({"name": name}),
        f"version: {_flow(draft.version)}  # raise it when the question or the model changes",
        *_entries({"model": draft.model}),
        "question:" + tie * ("import" not in draft.question),
        *_entries(draft.question, "  "),
        *_entries({"outcome": draft.yes and {"any_of": draft.yes}}),
    ]
    for key, section in sections.items():
        nested = isinstance(section, dict)
        lines += [f"{key}:", *_entries(section, "  ")] if nested else _entries({key: section})  # type: ignore[arg-type]
    lines += _entries({"split": draft.split, "signal": draft.signal})
    region = f"yes_at: {YES_AT}, no_at: {NO_AT}" if limits.yes_or_no else "threshold: 0.9"
    automation = f"automation: {{signal: {draft.trigger}, {region}}}"
    if "automation_gap" in limits.gates:
        lines += ["# Set these to where your application acts without a person.", automation]
    else:
        lines += [
            "# Say when your application acts without a person, then turn on its gates.",
            f"# {automation}",
        ]
    lines += [
        f"gates:  # {limits.basis}",
        *_entries(limits.gates, "  "),
        *(f"  # {name}: {_flow(limit)}  # {_NEEDS[name]}" for name, limit in limits.later.items()),
    ]
    return "\n".join(lines) + "\n"


def _entries(mapping: dict[str, Any], indent: str = "") -> list[str]:
    return [f"{indent}{key}: {_flow(value)}" for key, value in mapping.items() if value]


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (
            f"{_flow(key)}: {_flow(inner)}"
            for key, inner in value.items()
            if inner or key != "rows"
        )
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
