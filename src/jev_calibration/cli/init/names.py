"""What a field's name suggests. Names only choose among fields whose values fit."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeVar

from jev_calibration.text import fold

_Candidate = TypeVar("_Candidate")

_HINTS = {
    "id": "id ids uid uuid key",
    "index": "i idx index row position",
    "call": "request response trace span generation run session hash",
    "gold": "gold golden expected expect truth true gt target reference human outcome votes",
    "label": "label labels y class",
    "answer": "pred preds predicted prediction choice chosen selected picked got output jev "
    "verdict decision guess model llm assigned",
    "either": "answer level actual response result value",
    "correct": "correct right hit match matched ok pass passed",
    "acceptable": "acceptable accept accepted alt alts alternative alternatives also",
    "confidence": "conf confidence certainty",
    "probability": "p prob probs proba probability probabilities chance noul likelihood dist "
    "distribution ptop pmax",
    "score": "score scores",
    "yes": "yes true noul pos positive",
    "no": "no not false neg negative",
    "error": "error err exception failure",
    "status": "status ok success",
    "repeat": "run draw rep repeat repetition replicate trial seed round iteration pass sample",
    "arm": "model engine backend classifier arm question qid",
    "split": "split partition",
}
_CASE_HINTS = {
    "text": "text body message messages subject title description content input prompt query "
    "question utterance ticket email transcript",
    "when": "date time at created no number address",
    "later": "resolution resolved closed closing solution reply response answer agent assignee "
    "note notes comments remarks rationale reason explanation justification why reviewer annotator "
    "labeller labeler routed final internal action",
}
_WORDS = {role: frozenset(text.split()) for role, text in (_HINTS | _CASE_HINTS).items()}
_ROLE_WORDS = {word for role in _HINTS for word in _WORDS[role]} - {"jev", "llm"}
_ROLE_WORDS |= {"raw", "is", "of", "top"}
SURELY_GOLD = 3
SCORE_ROLES = ("confidence", "probability", "score")

_LEANINGS = {"gold": SURELY_GOLD, "label": 1, "answer": -2}
_WORD = re.compile(r"[^\W\d_]+|\d+")

LIKELY_NAMES = sorted(
    {"id", "state", "text"}.union(
        *(_WORDS[role] for role in ("gold", "label", "answer", "confidence", "probability"))
    )
    # As a cell's value, one of these would make a row of data pass for the header.
    - {"true", "y", "human", "model", "llm", "jev", "assigned"}
)
"""These find the header under a title, and the sheet in a workbook."""


@lru_cache(maxsize=4096)
def words(name: str) -> frozenset[str]:
    return frozenset(_WORD.findall(fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def last_key(name: str) -> str:
    return name.rpartition(".")[2]


def suggests(name: str, *roles: str) -> bool:
    return any(not _WORDS[role].isdisjoint(words(name)) for role in roles)


def only_suggests(name: str, *roles: str) -> bool:
    """Whether the last key has no other word."""
    return words(last_key(name)) <= frozenset().union(*(_WORDS[role] for role in roles))


def leaning(name: str) -> int:
    """Above 0 for a name like gold's, and below 0 for one like an answer's."""
    return sum(weight for role, weight in _LEANINGS.items() if suggests(name, role))


def is_answer_name(name: str) -> bool:
    return leaning(name) < 0 or (leaning(name) == 0 and suggests(last_key(name), "either"))


def is_score_name(name: str) -> bool:
    return suggests(name, *SCORE_ROLES) or is_confidence(name)


def is_confidence(name: str) -> bool:
    """The stem also fits other languages' word for it."""
    return suggests(name, "confidence") or any(
        word.startswith(("confid", "confia", "konfid")) for word in words(name)
    )


def subject(name: str) -> frozenset[str]:
    """The words that say which question or model a field belongs to."""
    return words(name) - _ROLE_WORDS


def shared(first: str, second: str) -> int:
    return len(subject(first) & subject(second))


def kinship(first: str, second: str) -> float:
    """From 0 to 1. `pred` and `conf` are kin, and so are `team_pred` and `team_conf`."""
    either = subject(first) | subject(second)
    return shared(first, second) / len(either) if either else 1.0


def best(
    candidates: Iterable[_Candidate], rank: Callable[[_Candidate], object]
) -> list[_Candidate]:
    """All of the candidates that tie for the highest rank."""
    ranked = [(rank(candidate), candidate) for candidate in candidates]
    highest = max((value for value, _ in ranked), default=None)  # type: ignore[type-var]
    return [candidate for value, candidate in ranked if value == highest]
