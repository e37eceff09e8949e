"""Calls the application's own function, and says which case made it fail."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from enum import Enum
from pathlib import Path
from typing import Any

from jev_calibration.arrays import Ints
from jev_calibration.contract.model import Contract
from jev_calibration.errors import quoted
from jev_calibration.sources.ids import Ids

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Rule:
    def __init__(self, contract: Contract, function: Callable[..., object]) -> None:
        assert contract.decision
        self._contract, self._function, self._name = contract, function, contract.decision.rule
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            problem = f"{self._name} is not a function. Name the one that returns the action."
            raise contract.error(problem, "decision", "rule") from None
        second = [parameter for parameter in parameters if parameter.kind in _POSITIONAL][1:2]
        # A second parameter with a default of its own, such as a threshold, is not for `meta`.
        self.takes_meta = any(
            parameter.name == "meta" or parameter.default in (parameter.empty, None)
            for parameter in second
        )

    def __call__(
        self, ids: Ids, rows: Ints, *arguments: Sequence[Any], gold: bool = False
    ) -> list[str]:
        actions: list[Any] = []
        try:
            for action in map(self._function, *arguments):
                actions.append(action)
        except (Exception, SystemExit) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            cause = f"{type(error).__name__} ({quoted(str(error))})"
            given = "the gold labels of case" if gold else "case"
            problem = (
                f"{self._name} raised {cause} at {place} for {given} "
                f"{quoted(ids.text(rows[len(actions)]))}."
            )
            raise self._contract.error(
                f"{problem} Mend the rule or the case.", "decision", "rule"
            ) from None
        if set(map(type, actions)) == {str} and all(actions):
            return actions
        for row, action in zip(rows, actions, strict=True):
            if not isinstance(action, str | Enum) or action == "":
                problem = (
                    f"{self._name} returned {quoted(action)} for case {quoted(ids.text(row))}."
                )
                raise self._contract.error(
                    f"{problem} Return the action as text or an enum.", "decision", "rule"
                )
        return list(map(_action_text, actions))


def _action_text(action: str | Enum) -> str:
    if not isinstance(action, Enum):
        return str(action)
    return action.value if isinstance(action.value, str) else action.name
