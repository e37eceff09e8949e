"""What names say of a field's role, and how candidates are ranked by their points."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Literal, TypeVar

from jev_calibration.runs.fields import NO_YES
from jev_calibration.text import fold, loosely

NO, YES = "0", "1"
CLOSE = 1.5
"""A candidate that trails the best by fewer points than this is for the user to rule out."""

_GROUPS = {
    "gold": "gold golden expected expect truth true gt target reference human outcome votes "
    "annotation annotations",
    "label": "label labels y class",
    "answer": "pred preds predicted prediction predictions choice chosen selected picked got "
    "output jev verdict decision guess model llm assigned",
    "either": "answer level actual response result value",
    "correct": "correct right hit match matched ok pass passed",
    "acceptable": "acceptable accept accepted alt alts alternative alternatives also",
    "confidence": "conf confidence certainty",
    "probability": "p prob probs proba probability probabilities chance noul likelihood dist "
    "distribution ptop pmax logprob logprobs",
    "score": "score scores",
    "yes": "yes true noul pos positive",
    "no": "no not false neg negative",
    "error": "error errors err exception failure failures",
    "status": "status ok success",
    "id": "id ids uid uuid key qid case",
    "index": "i idx index row position",
    "call": "request response trace span generation run session hash",
    "repeat": "run draw rep repeat repetition replicate trial seed round iteration pass sample",
    "arm": "model engine backend classifier arm question qid",
    "split": "split partition",
    "filler": "raw is of top",
}
_ROLE_WORDS = set(" ".join(_GROUPS.values()).split()) - {"jev", "llm"}
_GROUPS |= {
    "served": "model name id served resolved response version raw",
    "kind": "kind type event record primitive",
    "text": "text body message messages subject title description content input prompt query "
    "question utterance ticket email transcript",
    "when": "date time at created no number address",
    "later": "resolution resolved closed closing solution reply response answer agent assignee "
    "note notes comments remarks rationale reason explanation justification why reviewer annotator "
    "labeller labeler routed final internal action",
}
_WORDS = {group: frozenset(text.split()) for group, text in _GROUPS.items()}
_THINGS = {"true", "target", "outcome"}
"""These words of gold may be in an answer's name too, as in `predicted_outcome`."""
_WORD = re.compile(r"[^\W\d_]+|\d+")
_POSITION = re.compile(r"\.\d+(?=\.|$)")
# These stems stand for all their forms, in other languages too.
_STEMS = re.compile(r"(confi[da]|konfid)[^\W\d_]*|(predic)[^\W\d_]*")

_Candidate = TypeVar("_Candidate")
Role = Literal["gold", "answer", "score", "chance", "verdict"]
_WEIGHTS: dict[Role, dict[str, float]] = {
    "gold": {"gold": 4, "answer": -3, "acceptable": -3, "label": 3, "correct": 3, "either": 1},
    "answer": {"gold": -4, "answer": 2, "correct": -3, "either": 1, "label": 0.5},
    "score": {"confidence": 3, "gold": -3, "correct": -3, "yes": -3, "probability": 3, "score": 2},
    "chance": {"yes": 4, "gold": -1, "probability": 3, "score": 2, "confidence": 2, "answer": 1},
    "verdict": {"gold": -3, "label": -3, "correct": 2},
}
"""The points of a name in each role. The first group that has one of its words counts."""

_LIKELY = ("gold", "label", "answer", "confidence", "probability")
LIKELY_NAMES = sorted({"id", "state", "text"}.union(*map(_WORDS.__getitem__, _LIKELY)))
"""These find the header under a title, and the sheet in a workbook."""


class Name(str):
    """A field's path, a question's name or a label, seen as words."""

    @cached_property
    def words(self) -> frozenset[str]:
        spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self))
        stemmed = _STEMS.sub(lambda own: "conf" if own[1] else "pred", spaced)
        return frozenset(_WORD.findall(stemmed))

    @cached_property
    def groups(self) -> set[str]:
        """The groups that it has a word of.

        `llm_outcome` and `reviewer_decision` could be either side's, but a prediction is a model's.
        """
        groups = {group for group, words in _WORDS.items() if words & self.words}
        if "answer" in groups and self.words & _WORDS["gold"] <= _THINGS:
            torn = ("gold" in groups or self.subject & _WORDS["later"]) and "pred" not in self.words
            return (groups - {"gold", "answer"}) | {"either" if torn else "answer"}
        return groups

    @cached_property
    def key(self) -> "Name":
        """The last key of the path."""
        return Name(self.rpartition(".")[2])

    @cached_property
    def subject(self) -> frozenset[str]:
        """The words that say which question or model a field belongs to."""
        return Name(_POSITION.sub("", self)).words - _ROLE_WORDS

    @property
    def of_gold(self) -> bool:
        return self.weight("gold") > 1

    @property
    def of_score(self) -> bool:
        return self.suggests("score", "probability", "confidence")

    @property
    def of_logits(self) -> bool:
        return not self.words.isdisjoint(("logit", "logits"))

    def suggests(self, *groups: str) -> bool:
        return not self.groups.isdisjoint(groups)

    def only_suggests(self, group: str) -> bool:
        """Whether the last key has words of this group, and no others."""
        return bool(self.key.words) and self.key.words <= _WORDS[group]

    def weight(self, role: Role) -> float:
        """Return the points that it earns in a role, which are negative if it says otherwise."""
        # An object that is named for a check, such as `match`, may hold what was checked.
        groups = (own for own in _WEIGHTS[role] if own != "correct" or self.key.suggests(own))
        return next((_WEIGHTS[role][group] for group in groups if self.suggests(group)), 0)

    def less(self, other: "Name") -> "Name":
        """Return the words that tell this name from another."""
        return Name(" ".join(self.words - other.words))

    def is_gold_of(self, other: "Name") -> bool:
        """Whether only their roles part two names, as `actual_choice` and `predicted_choice`."""
        own, theirs = self.less(other), other.less(self)
        return own.weight("gold") > 0 and theirs.weight("answer") > 1 and not own.subject

    def kinship(self, other: "Name") -> float:
        """Return from 0 to 1 how alike two subjects are: 1 for `team_pred` and `team_conf`."""
        either = self.subject | other.subject
        return len(self.subject & other.subject) / len(either) if either else 1.0

    def mentions(self, label: str) -> bool:
        """Whether it is named for a label, as `p_spam` is."""
        own = Name(label)
        return bool(own.words) and own.words <= self.words and not own.of_score

    def within(self, *paths: str) -> bool:
        """Whether it is one of these paths, or inside one."""
        return f"{self}.".startswith(tuple(f"{path}." for path in paths))


@lru_cache(maxsize=2**16)
def canonical(label: str) -> str:
    """Return one spelling for a label. Yes and no are 1 and 0, however they were written."""
    return str(NO_YES.get(loosely(label), loosely(label)))


def positions(count: int, first: int = 0) -> list[str]:
    return [str(first + place) for place in range(count)]


def distinct(among: Iterable[_Candidate], key: Callable[[_Candidate], object]) -> list[_Candidate]:
    """Return the first of the candidates that have each key."""
    firsts: dict[object, _Candidate] = {}
    for candidate in among:
        firsts.setdefault(key(candidate), candidate)
    return list(firsts.values())


def leading(
    among: Iterable[_Candidate], points: Callable[[_Candidate], float], within: float = CLOSE
) -> list[_Candidate]:
    """Return the candidate with the most points and those close to it, the best first."""
    ranked = sorted(((points(own), own) for own in among), key=lambda pair: -pair[0])
    return [own for score, own in ranked if ranked[0][0] - score < within]
