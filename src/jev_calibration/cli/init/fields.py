"""Recognises which of a run's fields is which, by their names and then by their values."""

from collections.abc import Iterable, Sequence

import numpy as np

from jev_calibration.arrays import HALF, ONE, Ints
from jev_calibration.cli.init.survey import Survey, last_key, undecided
from jev_calibration.contract.labels import loosely
from jev_calibration.contract.scalars import Primitive
from jev_calibration.errors import CalibrationError, listing
from jev_calibration.runs.options import NO_YES, UNKNOWN
from jev_calibration.sources.batch import KEY, POSITION, RowError, unpacked
from jev_calibration.sources.columns import MISSING, scores
from jev_calibration.text import fold

_SPELLINGS = {
    "id": "id case_id case i idx index uid uuid key row row_id example_id sample_id item_id ticket",
    "expected": "expected expect gold label truth ground_truth target y y_true true_label "
    "gold_label expected_label correct_label gold_answer expected_answer reference labels",
    "choice": "choice level pred predicted prediction answer actual y_pred pred_label "
    "predicted_label selected chosen got output jev_choice",
    "confidence": "confidence conf jev_confidence",
    "probability": "probability prob p p_top top_prob top_probability p_max max_prob p_choice",
    "probabilities": "probabilities probs distribution dist",
    "noul": "noul p_yes prob_yes yes_prob p_true probability prob p score",
    "error": "error err exception failure error_message error_msg",
    "model": "served_model resolved_model response_model model_version",
    "split": "split partition",
}
NAMES = {field: spellings.split() for field, spellings in _SPELLINGS.items()}
_PLAIN_NOULS = ("noul", "p_yes", "prob_yes", "yes_prob", "p_true")
_PREFIXES = {"expected": ("expected_", "gold_", "true_"), "choice": ("predicted_", "pred_")}


class FieldFinder:
    """Fills `fields` in, keeping what the user settled, and explains each choice in `notes`."""

    def __init__(
        self, survey: Survey, settled: dict[str, str], notes: list[str], prefix: str = ""
    ) -> None:
        """`prefix` is what --field puts before the names of this file's fields."""
        self.prefix = prefix
        self.survey = survey
        self.fields = dict(settled)
        self.notes = notes

    def pick(self, field: str, candidates: Sequence[str], why: str = "by its name") -> str | None:
        """Candidates with the same values are one reading; others are for the user to settle."""
        if field not in self.fields:
            free = [name for name in candidates if name not in self.fields.values()]
            readings = {tuple(self.survey.texts(name)): name for name in reversed(free)}
            if len(readings) > 1:
                raise undecided(
                    f"{field} could be {' or '.join(reversed(readings.values()))}, and they differ",
                    (
                        f"--field {self.prefix}{field}={name}"
                        for name in reversed(readings.values())
                    ),
                )
            for name in readings.values():
                self.fields[field] = name
                self.notes.append(f"{field} is `{name}`, {why}")
        return self.fields.get(field)

    def named(self, field: str) -> list[str]:
        """The fields of plain values that have one of this field's names, or start like one."""
        survey = self.survey
        found = survey.named(NAMES[field])
        if field == "choice":
            found += [
                f"{name}.{key}"
                for name in found
                for key in survey.children(name)
                if key in ("label", "value")
            ]
        found = [name for name in found if name in survey.columns and survey.is_scalar(name)]
        return found or self._prefixed(field)

    def _prefixed(self, field: str) -> list[str]:
        starts = _PREFIXES.get(field, ())
        return [name for name in self.survey.columns if last_key(name).startswith(starts)]

    def gold(self, question: str | None) -> str:
        candidates = []
        for name in self.survey.named(NAMES["expected"]) or self._prefixed("expected"):
            keys = self.survey.children(name)
            if question in keys or len(keys) == 1:
                candidates.append(f"{name}.{question if question in keys else keys[0]}")
            elif keys:
                raise undecided(
                    f"`{name}` has gold for several questions",
                    (f"--question {key}" for key in keys),
                )
            else:
                candidates.append(name)
        if not candidates and len(answers := self.named("choice")) > 1:
            # Beside a prediction, `actual` is what really happened.
            candidates = [name for name in answers if last_key(name) == "actual"]
        if len(candidates) > 1 and not self.answer_objects() and not self.named("choice"):
            # Beside a plainer name for gold, and with no other answer, `label` is the answer.
            self.pick("choice", [name for name in candidates if last_key(name) == "label"])
        return self.pick("expected", candidates) or self.missing(
            "expected", "a gold label", " or --labels FILE"
        )

    def case_id(self) -> None:
        splits = self.survey.texts(self.fields.get("split", "split"))
        named = self.named("id") or [
            name
            for name in self.survey.columns
            if last_key(name).endswith("_id") and "request" not in name
        ]
        # A field of sentences is the state, which must not reach a report as an id.
        named = [
            name
            for name in named
            if not any(each.count(" ") > 1 for each in self.survey.distinct(name))
        ]
        unique = [
            name
            for name in named
            if len(set(zip(self.survey.texts(name), splits, strict=True))) == self.survey.rows
        ]
        plain = [name for name in named if last_key(name) in ("id", "case_id")]
        if KEY in self.survey.columns and not plain:
            self.notes.append("id is each row's key")
        elif not self.pick(
            "id", [name for name in plain if name in unique][:1] or plain[:1] or unique
        ):
            self.fields["id"] = POSITION
            self.notes.append("id is the row's position, since no field looks like an id")

    def answer_objects(self) -> list[str]:
        """The objects that look like Jev's answer as the API returns it."""
        found = []
        for name in self.survey.columns:
            keys = set(self.survey.children(name))
            types = set(self.survey.distinct(f"{name}.type")) if "type" in keys else set()
            if (
                keys & {"choice", "noul"}
                or types & {"score", "boolean"}
                or {"score", "probabilities"} <= keys
            ):
                found.append(name)
        return found

    def primitive_of(self, answer: str) -> Primitive:
        keys = self.survey.children(answer)
        if "choice" in keys and self.survey.distinct(f"{answer}.type") != ["score"]:
            return "choice"
        return (
            "noul"
            if "noul" in keys or "boolean" in self.survey.distinct(f"{answer}.type")
            else "score"
        )

    def flat_answer(self, stated: Primitive | None, gold: Iterable[str], hint: str) -> Primitive:
        """Map the parts of an answer that is spread over the row."""
        choice = None if stated == "noul" else self.pick("choice", self.named("choice"))
        yes_no = all(loosely(label) in NO_YES for label in gold)
        nouls = [name for name in self.named("noul") if self._is_p_yes(name, choice)]
        if yes_no and choice is None and not nouls:
            nouls = [name for name in self.survey.columns if self._is_fractional(name)]
        if (
            stated == "noul"
            or "noul" in self.fields
            or (stated is None and yes_no and (nouls or not choice))
        ):
            self.fields.pop("choice", None)
            plain = [name for name in nouls if last_key(name) in _PLAIN_NOULS]
            if not self.pick(
                "noul", plain or nouls, "a chance of yes beside gold that is yes or no"
            ):
                self.missing("noul", "the chance of yes, in this yes-or-no question")
            return "noul"
        spread = {name.partition(".")[0] for name in self.survey.columns if "." in name}
        self.pick(
            "probabilities",
            self.survey.named(NAMES["probabilities"]) or sorted(spread & {*NAMES["probabilities"]}),
        )
        self._signals(choice)
        levelled = self._looks_like_score(choice, hint)
        if choice is None and not (levelled or stated == "score"):
            self.missing("choice", "Jev's answer")
        if stated is None and not levelled:
            self.notes.append(
                "the question is a Choice (if it is a Score, the figures are the same)"
            )
        return stated or ("score" if levelled else "choice")

    def _signals(self, choice: str | None) -> None:
        candidates = self.named("confidence")
        for name in candidates:
            if last_key(name) == "conf" and self._is_selected_probability(name, choice):
                self.pick("probability", [name], "since it equals the answer's probability")
        confidence = self.pick(
            "confidence", [n for n in candidates if last_key(n) != "conf"] or candidates
        )
        self.pick("probability", self.named("probability"))
        if (
            confidence
            and last_key(confidence) == "conf"
            and not {"probability", "probabilities"} & {*self.fields}
        ):
            self.notes.append(
                f"`{confidence}` may instead be the answer's probability; the figures are the same"
            )
        if not {"confidence", "probability", "probabilities"} & {*self.fields}:
            self.pick("confidence", self.survey.named(["score"]), "the only score there is")
        if not {"confidence", "probability", "probabilities"} & {*self.fields}:
            self.missing("confidence", "a score")

    def _looks_like_score(self, choice: str | None, hint: str) -> bool:
        types = [
            fold(each)
            for name in self.survey.named(["type", "primitive"])
            for each in self.survey.distinct(name)
        ]
        signs = {
            "its type says so": types == ["score"],
            "its answer is a level": choice is not None and last_key(choice) == "level",
            "it has a score and a distribution": choice is None
            and "score" in self.survey.columns
            and "probabilities" in self.fields,
            f"its rows are under `{hint}`": "score"
            in "".join(c if c.isalpha() else " " for c in fold(hint)).split(),
        }
        self.notes += [
            f"the question is a Score, since {why}" for why, seen in signs.items() if seen
        ][:1]
        return any(signs.values())

    def _is_p_yes(self, name: str, choice: str | None) -> bool:
        """P(yes) parts the answers at some threshold. The selected one's probability does not."""
        chance = self._scores(name)
        if chance is None or choice is None or last_key(name) in _PLAIN_NOULS:
            return chance is not None
        texts = self.survey.texts(choice)
        said = np.array([NO_YES.get(loosely(text or ""), UNKNOWN) for text in texts])
        no, yes = (chance[(said == answer) & (chance != MISSING)] for answer in (0, 1))
        if len(no) and len(yes):
            return bool(no.max() <= yes.min())
        return bool((no <= HALF).all() and (yes >= HALF).all())

    def _is_selected_probability(self, name: str, choice: str | None) -> bool:
        distributions = self.survey.columns.get(self.fields.get("probabilities", ""))
        if not distributions or choice is None:
            return False
        rows = zip(
            unpacked(distributions),
            self.survey.texts(choice),
            self.survey.columns[name],
            strict=True,
        )
        return all(
            str(each.get(label)) == str(score)
            for each, label, score in rows
            if isinstance(each, dict) and label
        )

    def _is_fractional(self, name: str) -> bool:
        chance = self._scores(name)
        return chance is not None and bool(((chance > 0) & (chance < ONE)).any())

    def _scores(self, name: str) -> Ints | None:
        try:
            return scores(self.survey.columns[name], name, np.zeros(self.survey.rows, bool))
        except RowError:
            return None

    def missing(self, field: str, what: str, otherwise: str = "") -> str:
        names = listing(name for name in self.survey.columns if not name.startswith("$"))
        option = f"--field {self.prefix}{field}=PATH{'' if self.prefix else otherwise}"
        problem = (
            f"no field{' of the labels file' * bool(self.prefix)} looks like {what}. Name it with "
            f"{option}."
        )
        raise CalibrationError(f"{problem} The fields are: {names}.")
