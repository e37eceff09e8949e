"""Checks Jev's answer against the question, which the SDK does not do.

A server may echo the key or the state anywhere, so what is kept is rebuilt from numbers and the
question's own labels, and no problem quotes the response.
"""

from functools import reduce
from operator import getitem
from typing import Any

from typesafe_sdk import Answer, ChoiceAnswer, NoulAnswer, ScoreAnswer, SystemOneResponse

from jev_calibration.contract.question import Question
from jev_calibration.formats import IN_RESPONSES
from jev_calibration.runs.options import UNKNOWN, Options


class MalformedError(Exception):
    """The text says what is wrong with the answer."""


class AnswerChecker:
    def __init__(self, question: Question) -> None:
        self._type = question.type
        labels = question.options or []
        if question.type == "score":
            labels = [str(level) for level in range(len(labels))]
        self._options = Options.of(labels)

    def actual(self, answer: Answer | None) -> dict[str, Any]:
        """The answer as a row holds it."""
        if answer is None:
            raise MalformedError("no answer to the question")
        match self._type, answer:
            case "noul", NoulAnswer(noul=noul):
                return {"type": "noul", "noul": _share(noul)}
            case "choice", ChoiceAnswer(choice=choice, confidence=confidence, probabilities=given):
                probabilities = self._distribution(given)
                label = self._options.labels[self._place(choice)]
                if label not in probabilities:
                    raise MalformedError("the choice is not in its distribution")
                selected: dict[str, Any] = {"choice": label}
            case "score", ScoreAnswer(score=score, confidence=confidence, probabilities=levels):
                probabilities = self._distribution({str(level): p for level, p in levels.items()})
                if not 0 <= score <= len(self._options.labels) - 1:
                    raise MalformedError("the mean score is outside the levels")
                selected = {"score": score}
            case _:
                raise MalformedError(f"not a {self._type} answer")
        return {
            "type": self._type,
            **selected,
            "confidence": _share(confidence),
            "probabilities": probabilities,
        }

    def _distribution(self, given: dict[str, float]) -> dict[str, float]:
        """In the order of the options, whatever order the server chose."""
        shares = {self._place(label): _share(p) for label, p in given.items()}
        if not any(shares.values()):
            raise MalformedError("empty distribution")
        return {self._options.labels[place]: shares[place] for place in sorted(shares)}

    def _place(self, label: str) -> int:
        if (place := self._options.find(label)) == UNKNOWN:
            raise MalformedError("unknown option")
        return place


def usage_share(response: SystemOneResponse, questions: int) -> dict[str, int | float] | None:
    """One question's even share of the tokens, and of the cost if a gateway names one."""
    body = response.raw_http_response.json()
    costs = (_amount_at(body, keys) for keys in IN_RESPONSES["spend"])
    amounts = {
        "input_tokens": _amount_at(body, ("usage", "input_tokens")),
        "output_tokens": _amount_at(body, ("usage", "output_tokens")),
        "cost": next((cost for cost in costs if cost is not None), None),
    }
    shares = {name: amount / questions for name, amount in amounts.items() if amount is not None}
    return {name: int(part) if part.is_integer() else part for name, part in shares.items()} or None


def _amount_at(body: Any, keys: tuple[str, ...]) -> float | None:
    """Vercel writes its cost as text."""
    try:
        amount = float(reduce(getitem, keys, body))
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    return amount if 0 <= amount < 1e15 else None


def _share(value: float) -> float:
    if not 0 <= value <= 1:
        raise MalformedError("a score is outside 0 to 1")
    return value
