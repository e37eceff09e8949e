"""Checks the limits that a contract or a test sets against what each metric allows."""

from collections.abc import Mapping
from math import inf
from typing import Literal

from msgspec import Struct

from jev_calibration.contract.automation import Automation
from jev_calibration.contract.document import Node
from jev_calibration.contract.model import Gate
from jev_calibration.contract.scalars import Bound, Decide
from jev_calibration.contract.sections import Limit
from jev_calibration.errors import ContractError, quoted, suggestion

INTEGRITY_CHECKS = {"contract": "version", "leakage": "split"}
"""The standing checks that measure nothing, each with the key whose line it points at."""


class Rule(Struct, frozen=True, kw_only=True):
    """What a contract needs to know of a metric."""

    bound: Bound = "max"
    span: tuple[float, float] = (-inf, inf)
    """The limits that make sense."""
    needs: Literal["automation", "cost"] | None = None
    standing: float | None = None
    """The limit that every contract has unless it sets another."""
    gated: bool = True
    compared: Literal["by default", "if listed"] | None = None
    """When it has a regression check."""


class GateReader(Struct, frozen=True):
    rules: Mapping[str, Rule]
    automation: Automation | None
    file: str | None
    strict: bool = True
    """Without it, a gate that only a pytest hook knows is taken on trust."""

    def gates(self, limits: Mapping[str, Limit], decide: Decide, node: Node) -> list[Gate]:
        return [self._gate(name, limit, decide, node) for name, limit in limits.items()]

    def with_standing(self, limits: Mapping[str, Limit], decide: Decide, root: Node) -> list[Gate]:
        """The standing checks, with any limits that replace theirs, and then the other gates."""
        gates = [
            Gate(name, "max", 0, line=root.line_of(key), kind="standing")
            for name, key in INTEGRITY_CHECKS.items()
        ]
        for name, rule in self.rules.items():
            if rule.standing is not None:
                gates.append(Gate(name, rule.bound, rule.standing, kind="standing"))
        gates += self.gates(limits, decide, root.child("gates"))
        return list({gate.name: gate for gate in gates}.values())

    def regression(self, tolerances: Mapping[str, float] | None, root: Node) -> list[Gate]:
        known = {name: rule for name, rule in self.rules.items() if rule.compared}
        default = root.line_of("baseline")
        lines = {name: root.line_of("regression", name) for name in tolerances or ()}
        if tolerances is None:
            tolerances = {
                name: 0
                for name, rule in known.items()
                if rule.compared == "by default" and (self.automation or not rule.needs)
            }
        if not tolerances:
            problem = "regression names no figure. Name one, or remove it to get the defaults."
            raise ContractError(problem, self.file, root.line_of("regression"))
        for name, line in lines.items():
            if name not in known:
                problem = f"unknown key {quoted(f'regression.{name}')}. {suggestion(name, known)}"
                raise ContractError(problem, self.file, line)
            self._check_fit(f"regression.{name}", known[name], tolerances[name], line)
        gates = [
            Gate(name, "max", tolerance, "significant", lines.get(name, default), "regression")
            for name, tolerance in tolerances.items()
        ]
        return [*gates, Gate("cases", "max", 0, line=default, kind="regression")]

    def _gate(self, name: str, limit: Limit, decide: Decide, node: Node) -> Gate:
        line = node.line_of(name)
        known = {name: rule for name, rule in self.rules.items() if rule.gated}
        if (rule := known.get(name)) is None and self.strict:
            problem = f"unknown gate {quoted(name)}. {suggestion(name, known)}"
            raise ContractError(problem, self.file, line)
        bound = rule.bound if rule else "max" if limit.min is None else "min"
        value, other = (limit.max, limit.min) if bound == "max" else (limit.min, limit.max)
        if value is None or other is not None:
            problem = f"{name} takes one limit, `{bound}`. Write `{name}: {{{bound}: ...}}`."
            raise ContractError(problem, self.file, line)
        if rule:
            self._check_fit(name, rule, value, node.line_of(name, bound))
        if rule and rule.standing is not None:
            return Gate(name, bound, value, limit.decide or "measured", line, "standing")
        return Gate(name, bound, value, limit.decide or decide, line)

    def _check_fit(self, name: str, rule: Rule, value: float, line: int) -> None:
        least, most = rule.span
        if not least <= value <= most:
            advice = " Write 5% as 0.05." if most == 1 and value > 1 else ""
            problem = f"the limit of {name} must be from {least:g} to {most:g}, not {value:g}."
            raise ContractError(problem + advice, self.file, line)
        if rule.needs and self.automation is None:
            problem = (
                f"{name} needs an `automation` section, such as `automation: {{threshold: 0.9}}`."
            )
            raise ContractError(problem, self.file, line)
        if rule.needs == "cost" and self.automation and self.automation.cost is None:
            problem = f"{name} needs `cost: {{error: ..., review: ...}}` under `automation`."
            raise ContractError(problem, self.file, line)
