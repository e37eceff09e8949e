"""Checks the limits that a contract or a test sets against what each metric allows."""

from collections.abc import Mapping
from typing import Literal, Protocol

from msgspec.structs import asdict

from jev_calibration.contract.document import Node
from jev_calibration.contract.model import Bound, Gate
from jev_calibration.contract.sections import Automation, Decide, Limit, Regression
from jev_calibration.errors import ContractError, quoted, suggestion

STANDING = (Gate("cases", "min", 30), Gate("excluded_rate", "max", 0.05))
_DEFAULT_REGRESSION = Regression(accuracy=0, overconfidence=0, brier=0, automation_error=0)
_AUTOMATION_REGRESSIONS = ("automation_error", "coverage")


class Rule(Protocol):
    """What a contract needs to know of a metric."""

    @property
    def bound(self) -> Bound: ...
    @property
    def span(self) -> tuple[float, float]: ...
    @property
    def needs(self) -> Literal["automation", "cost"] | None: ...


class GateReader:
    def __init__(
        self,
        rules: Mapping[str, Rule],
        automation: Automation | None,
        file: str | None,
        *,
        strict: bool = True,
    ) -> None:
        """Without `strict`, a gate that only a pytest hook knows is taken on trust."""
        self.rules = rules
        self.automation = automation
        self.file = file
        self.strict = strict

    def gates(self, limits: Mapping[str, Limit], decide: Decide, node: Node) -> list[Gate]:
        return [self._gate(name, limit, decide, node) for name, limit in limits.items()]

    def regression(self, section: Regression | None, node: Node) -> tuple[Gate, ...]:
        gates = []
        for name, tolerance in asdict(section or _DEFAULT_REGRESSION).items():
            line = node.line_of(*(("regression", name) if section else ("baseline",)))
            if tolerance is None:
                continue
            if name in _AUTOMATION_REGRESSIONS and self.automation is None:
                if section is None:
                    continue
                raise ContractError(
                    f"regression.{name} needs an `automation` section.", self.file, line
                )
            gates.append(Gate(name, "max", tolerance, "significant", line))
        if not gates:
            problem = "regression names no figure. Name one, or remove it to get the defaults."
            raise ContractError(problem, self.file, node.line_of("regression"))
        return (*gates, Gate("cases", "max", 0, line=node.line_of("baseline")))

    def _gate(self, name: str, limit: Limit, decide: Decide, node: Node) -> Gate:
        line = node.line_of(name)
        rule = self.rules.get(name)
        if rule is None and self.strict:
            problem = f"unknown gate {quoted(name)}. {suggestion(name, self.rules)}"
            raise ContractError(problem, self.file, line)
        bound = rule.bound if rule else "max" if limit.min is None else "min"
        value, other = (limit.max, limit.min) if bound == "max" else (limit.min, limit.max)
        if value is None or other is not None:
            problem = f"{name} takes one limit, `{bound}`. Write `{name}: {{{bound}: ...}}`."
            raise ContractError(problem, self.file, line)
        if rule:
            self._check_fit(name, rule, value, node.line_of(name, bound))
        if any(name == gate.metric for gate in STANDING):
            decide = "measured"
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
