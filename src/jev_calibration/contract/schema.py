"""The JSON Schema of a contract, for editors."""

from collections.abc import Mapping
from math import isfinite
from typing import Any, get_args

import msgspec

from jev_calibration.contract.gates import Rule
from jev_calibration.contract.scalars import Decide
from jev_calibration.contract.sections import ContractFile
from jev_calibration.formats import FORMATS


def contract_schema(rules: Mapping[str, Rule]) -> dict[str, Any]:
    _, sections = msgspec.json.schema_components([ContractFile])
    sections = _as_typed(sections)
    gates = {
        "type": "object",
        "properties": {name: _gate(rule) for name, rule in rules.items() if rule.gated},
        "additionalProperties": {"$ref": "#/$defs/Limit"},
    }
    for holder in ("ContractFile", "SliceSection"):
        sections[holder]["properties"]["gates"] = gates
    sections["RunSource"]["properties"]["format"] = {"enum": list(FORMATS)}
    root = sections.pop("ContractFile")
    tolerances = {name: {"type": "number"} for name, rule in rules.items() if rule.compared}
    root["properties"]["regression"] = {"properties": tolerances, "additionalProperties": False}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": sections}


def _gate(rule: Rule) -> dict[str, Any]:
    ends = zip(("minimum", "maximum"), rule.span, strict=True)
    limit = {"type": "number"} | {key: end for key, end in ends if isfinite(end)}
    return {
        "type": "object",
        "properties": {rule.bound: limit, "decide": {"enum": list(get_args(Decide))}},
        "required": [rule.bound],
        "additionalProperties": False,
    }


def _as_typed(schema: Any) -> Any:
    """An editor's YAML reads `version: 3` as a number, so let text be written as one."""
    if isinstance(schema, list):
        return [_as_typed(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") == "string":
        return schema | {"type": ["string", "number", "boolean"]}
    return {key: _as_typed(part) for key, part in schema.items()}
