"""The text of a first contract."""

import json
import re
from math import ceil, pi, sqrt
from typing import Any

from jev_calibration.cli.init.reading import Reading
from jev_calibration.contract.sections import Binning
from jev_calibration.stats.beta import z_score
from jev_calibration.stats.binning import default_bin_count
from jev_calibration.stats.bounds import ALPHA
from jev_calibration.text import counted

SCHEMA_FILE = "jev-calibration.schema.json"

_USUAL_LIMIT = 0.05
_PLAIN = re.compile(r"(?!null$)[\w$][\w./$-]*", re.IGNORECASE)


def resolvable_limits(cases: int) -> dict[str, float]:
    """Limits that noise alone rarely breaks. They depend on the number of cases and nothing else.

    They take each case to be as noisy as a case can be, with a standard deviation of a half.
    """
    bins, spread = default_bin_count(cases, Binning().min_cases), 0.5 / sqrt(max(cases, 1))
    noise = {
        "ece": spread * (sqrt(2 / pi * bins) + z_score(ALPHA) * sqrt(1 - 2 / pi)),
        "ordering": spread * sqrt(2 * bins) * z_score(ALPHA),
    }
    return {
        gate: min(max(ceil(100 * each) / 100, _USUAL_LIMIT), 1.0) for gate, each in noise.items()
    }


def starter_text(
    name: str,
    reading: Reading,
    cases: int,
    *,
    version: str = "1",
    model: str | None = None,
    ordered: bool = True,
) -> str:
    limits, noul = resolvable_limits(cases), reading.question["type"] == "noul"
    least = Binning().min_cases
    ordering = f"  ordering: {{max: {limits['ordering']}}}"
    lines = [
        f"# yaml-language-server: $schema={SCHEMA_FILE}",
        *_entries({"name": name}),
        f"version: {_flow(version)}  # raise it when the question or the model changes",
        *_entries({"model": model}),
        "question:  # add `import: app.questions:NAME` to gate the wording that production sends",
        *_entries(reading.question, "  "),
        "run:",
        *_entries(reading.run, "  "),
        *_entries({"split": reading.split, "signal": reading.signal}),
        "# Say when your application acts without a person, then turn on automation_gap.",
        f"# automation: {'{yes_at: 0.9, no_at: 0.1}' if noul else '{threshold: 0.9}'}",
        f"gates:  # what {counted(cases, 'case')} can resolve; tighten them as the run grows",
        f"  ece: {{max: {limits['ece']}}}",
        ordering if ordered else f"  # {ordering.strip()}  # needs two bins of {least} cases",
        "  # automation_gap: {max: 0.10}",
    ]
    return "\n".join(lines) + "\n"


def _entries(mapping: dict[str, Any], indent: str = "") -> list[str]:
    return [f"{indent}{key}: {_flow(value)}" for key, value in mapping.items() if value]


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (
            f"{_flow(key)}: {_flow(each)}" for key, each in value.items() if each or key != "rows"
        )
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if value is not None and _PLAIN.fullmatch(value):
        return str(value)
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
