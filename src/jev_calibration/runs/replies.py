"""A question's recorded answers, rebuilt as Jev's API returns them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jev_calibration.arrays import MISSING, ONE, Flags, Ints
from jev_calibration.runs.matching import legend_of
from jev_calibration.runs.population import Classifier

Reply = dict[str, Any]


class Replies:
    """Rows are those of the question's run. The contract's `outcome` plays no part here."""

    def __init__(self, classifier: Classifier) -> None:
        joined, selected, contract = classifier.joined, classifier.selected, classifier.contract
        self._type, self._labels = contract.question.type, selected.labels
        self.ids_of_all_splits = joined.ids
        self._rows = np.arange(len(joined))[joined.gated]
        self._probability, self._answer = selected.probability, selected.answer
        self._confidence = joined.padded(classifier.answers.confidence)
        means = classifier.answers.mean
        self._mean = None if means is None else joined.padded(means, np.nan)
        self._shares = selected.shares
        if self._type == "noul":
            selected = contract.outcome.project(selected, classifier.options.find)
        self.gold = contract.outcome.nearest(selected.answer, selected.gold)[self._rows]
        self.answered: Flags = selected.answer[self._rows] >= 0
        criteria = (
            contract.question.criteria
            or legend_of(contract, joined, classifier.answers)
            or self._labels
        )
        self._keys = (
            list(map(str, range(len(self._labels)))) if self._type == "score" else self._labels
        )
        self._legend = dict(zip(self._keys, criteria, strict=False))

    def recorded(self, rows: Ints) -> list[Reply]:
        rows = self._rows[rows]
        return self._built(
            self._answer[rows],
            self._probability[rows],
            self._confidence[rows],
            *self._distributions(rows),
        )

    def certain(self, rows: Ints) -> list[Reply]:
        """The gold labels, as answers that leave no doubt."""
        gold, certain = self.gold[rows], np.full(len(rows), ONE)
        table = (gold[:, None] == np.arange(len(self._labels))).astype(float)
        probability = gold * ONE if self._type == "noul" else certain
        return self._built(gold, probability, certain, table, gold.astype(float))

    def describe(self, row: int) -> str:
        if row == MISSING or not self.answered[row]:
            return "(no answer)"
        row = self._rows[row]
        if self._type == "noul":
            return f"{self._probability[row] / ONE:g}"
        scores = {"p": self._probability[row], "confidence": self._confidence[row]}
        known = ", ".join(
            f"{name} {value / ONE:g}" for name, value in scores.items() if value != MISSING
        )
        return f"{self._labels[self._answer[row]]} ({known})"

    def _distributions(self, rows: Ints) -> tuple[Any, Any]:
        """A row of probabilities for each of `rows`, NaN where it has none, and their means."""
        if self._type == "noul" or (shares := self._shares) is None:
            return None, None
        first, last = (
            np.searchsorted(shares.row, rows.astype(shares.row.dtype), side)
            for side in ("left", "right")
        )
        place = np.repeat(np.arange(len(rows)), last - first)
        entry = np.arange(len(place)) + (first - (np.cumsum(last - first) - (last - first)))[place]
        known = shares.option[entry] >= 0
        table = np.zeros((len(rows), len(self._labels)))
        table[place[known], shares.option[entry[known]]] = shares.billionths[entry[known]] / ONE
        # A row that kept only its answer's probability gives just that.
        bare = np.flatnonzero(~shares.given[rows])
        table[bare] = np.nan
        probability = self._probability[rows[bare]]
        table[bare, self._answer[rows[bare]]] = np.where(
            probability == MISSING, np.nan, probability / ONE
        )
        if self._mean is None:
            return table, None
        mean = np.where(
            shares.given[rows], (table @ np.arange(len(self._labels))).round(9), self._answer[rows]
        )
        return table, np.where(np.isnan(self._mean[rows]), mean, self._mean[rows])

    def _built(
        self, answer: Ints, probability: Ints, confidence: Ints, table: Any, mean: Any
    ) -> list[Reply]:
        if self._type == "noul":
            return [{"type": "noul", "noul": chance} for chance in (probability / ONE).tolist()]
        keys, labels, legend = self._keys, self._labels, self._legend
        distributions = [dict(zip(keys, row, strict=False)) for row in table.tolist()]
        for row in np.flatnonzero(np.isnan(table).any(axis=1)).tolist():
            distributions[row] = {
                key: share for key, share in distributions[row].items() if share == share
            }
        columns = zip(
            (answer if mean is None or self._type == "choice" else mean).tolist(),
            (confidence / ONE).tolist(),
            distributions,
            strict=True,
        )
        if self._type == "choice":
            replies = [
                {
                    "type": "choice",
                    "choice": labels[code],
                    "confidence": sure,
                    "probabilities": shares,
                }
                for code, sure, shares in columns
            ]
        else:
            replies = [
                {
                    "type": "score",
                    "score": score,
                    "confidence": sure,
                    "legend": legend,
                    "probabilities": shares,
                }
                for score, sure, shares in columns
            ]
        _drop_confidence(replies, np.flatnonzero(confidence == MISSING).tolist())
        return replies


def _drop_confidence(replies: Sequence[Reply], rows: Sequence[int]) -> None:
    """A rule that reads a confidence which was never recorded must fail, and not see a number."""
    for row in rows:
        del replies[row]["confidence"]
