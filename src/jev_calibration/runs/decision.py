"""Applies the application's own rule to the recorded answers of several questions."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import msgspec
import numpy as np
from msgspec.structs import replace

from jev_calibration.arrays import MISSING, ONE, Flags, Floats, Ints
from jev_calibration.contract.consistency import named_labels
from jev_calibration.contract.labels import loosely
from jev_calibration.contract.model import Contract
from jev_calibration.errors import listing, quoted
from jev_calibration.runs.extract import Extract, Field, Origin, either
from jev_calibration.runs.gold import labels_of
from jev_calibration.runs.joining import Wanted, split_key
from jev_calibration.runs.matching import check_named, stacked
from jev_calibration.runs.options import choice_options
from jev_calibration.runs.reading import mismatched_labels
from jev_calibration.runs.replies import Replies
from jev_calibration.runs.rule import Rule
from jev_calibration.runs.run import ANSWERED, LABELLED, Kind, Provenance, Run, of_kind
from jev_calibration.runs.sheet_ids import restored
from jev_calibration.sources.columns import Category, CategoryBuilder
from jev_calibration.sources.ids import Ids
from jev_calibration.stats.tally import Design

META = Field("meta", whole=True)

# Few enough that the answers which are built for the rule stay in the processor's cache.
_CHUNK = 1024


def decide(
    contract: Contract,
    rule: Rule,
    parts: Mapping[str, tuple[Run, Replies]],
    wanted: Wanted,
    labels: Extract | None,
) -> Run:
    """A run whose answers are the rule's actions. `labels` may give the right ones."""
    return _Decider(contract, rule, parts, labels).run(wanted)


class _Decider:
    def __init__(
        self,
        contract: Contract,
        rule: Rule,
        parts: Mapping[str, tuple[Run, Replies]],
        labels: Extract | None,
    ) -> None:
        self.contract, self.rule, self.labels = contract, rule, labels
        self.runs = {name: run for name, (run, _) in parts.items()}
        self.replies = {name: replies for name, (_, replies) in parts.items()}
        self.ids, self.keys, self.origin = _union(list(self.runs.values()))
        self.recorded, self.label_rows = len(self.ids), None
        if labels is not None:
            ids = restored(labels.ids, self.ids) if contract.sampling else labels.ids
            self._add_unrecorded(replace(labels, ids=ids))
            self.label_rows = self.ids.find_in(ids)
        self.rows = {name: self.keys.find_in(run.pair_keys) for name, run in self.runs.items()}

    def _add_unrecorded(self, labels: Extract) -> None:
        """A case with a right action and no row has failed, unless it is in another split."""
        decision = self.contract.decision
        assert decision
        if decision.labels is None or decision.labels.superset:
            return
        splits = {split_key(used.split) for used in decision.uses.values()}
        absent = ~labels.column("split").among(lambda name: split_key(name) not in splits)
        for replies in self.replies.values():
            absent &= labels.ids.find_in(replies.ids_of_all_splits) == MISSING
        if len(rowless := np.flatnonzero(absent)):
            self.ids = Ids.joined([self.ids, labels.ids[rowless]])
            self.keys = Ids.joined([self.keys, labels.ids[rowless]])
            self.origin = self.origin.followed_by(labels.origin[rowless])

    def run(self, wanted: Wanted) -> Run:
        contract, count = self.contract, len(self.ids)
        kind, note = self._kinds()
        actions = CategoryBuilder()
        answered = np.flatnonzero(of_kind(kind, *ANSWERED))
        meta = self._field(META) if self.rule.takes_meta else None
        taken = Category(self._actions(actions, answered, meta), actions.names)
        given = self._given_gold(actions.names)
        if given is None:
            labelled = np.flatnonzero(of_kind(kind, *LABELLED) & self._have_gold())
            given = [Category(self._right_actions(actions, labelled, meta), actions.names)]
        options = choice_options(
            None,
            (),
            taken.present(),
            sorted({name for column in given for name in column.present()}),
        )
        check_named(contract, named_labels(contract), options)
        answer, *gold = (
            column.translate(list(map(options.find, column.names))) for column in (taken, *given)
        )
        expected = contract.outcome.nearest(answer, right := stacked(gold))
        unlabelled = of_kind(kind, Kind.valid, Kind.unlabelled) & (expected == MISSING)
        kind[of_kind(kind, Kind.unlabelled)], kind[unlabelled] = Kind.valid, Kind.unlabelled
        note = either(note, Category(np.where(unlabelled, 0, MISSING), ["no gold label"]))
        assert contract.automation
        automated = of_kind(kind, *ANSWERED) & contract.automation.eligible(answer, options.find)
        wrong = (
            automated
            & of_kind(kind, *LABELLED)
            & ((answer != expected) | of_kind(kind, Kind.edited))
        )
        design = Design.of(self._codes(lambda run: run.design.group))
        certain = np.broadcast_to(np.int32(ONE), count)
        run = Run(
            ids=self.ids,
            pair_keys=self.keys,
            origin=self.origin,
            kind=kind,
            note=note,
            score=certain,
            other_score=np.broadcast_to(np.int32(MISSING), count),
            trigger=certain,
            answer=Category(answer, options.labels),
            expected=Category(expected, options.labels),
            gold=right,
            outcome=~wrong,
            asserted=contract.outcome.asserted(answer),
            wrong=wrong,
            eligible=automated,
            automated=automated,
            repeated=self._codes(lambda run: run.repeated),
            design=design,
            traffic=design,
            recorded=np.arange(count) < self.recorded,
            models=self._first(lambda run: run.models).merged(str),
            contract_versions=Category(np.broadcast_to(np.int32(MISSING), count), []),
            fields={field: self._field(field) for field in wanted.fields},
            numbers={name: self._numbers(name) for name in wanted.numbers},
            provenance=self._provenance(),
            explain=self._explain,
        )
        misreadings = mismatched_labels(contract, run)
        if self.labels is None and len(options.labels) == 1 and contract.needs_labels:
            misreadings.append(
                f"the rule returns {quoted(options.labels[0])} for every answer and every gold "
                "label, so no action could be wrong. Check that it reads the answers by the "
                f"questions' names ({listing(self.runs)})"
            )
        return replace(run, provenance=replace(run.provenance, misreadings=misreadings))

    def _kinds(self) -> tuple[Ints, Category]:
        """A case is as bad as its worst answer. Gold is looked at later."""
        kind = np.zeros(len(self.ids), np.int8)
        note = Category(np.full(len(kind), MISSING, np.int32), [])
        for worst in (Kind.failed, Kind.invalid, Kind.edited):
            for name, run in self.runs.items():
                rows = self.rows[name]
                found = (np.append(run.kind, np.int8(Kind.failed))[rows] == worst.value) & (
                    kind == 0
                )
                if worst == Kind.invalid:
                    found |= (
                        (kind == 0)
                        & ~np.append(self.replies[name].answered, False)[rows]
                        & (rows != MISSING)
                    )
                if found.any():
                    kind[found] = worst
                    texts = [
                        f"{name}: {text}" for text in (*run.note.names, "the run has no row for it")
                    ]
                    codes = np.append(run.note.codes, [len(texts) - 1])[rows]
                    note = either(note, Category(np.where(found, codes, MISSING), texts))
        return kind, note

    def _have_gold(self) -> Flags:
        known = [
            np.append(self.replies[name].gold, [MISSING])[rows] >= 0
            for name, rows in self.rows.items()
        ]
        return np.logical_and.reduce(known)  # type: ignore[no-any-return]

    def _actions(
        self, actions: CategoryBuilder, rows: Ints, meta: Category | None, *, gold: bool = False
    ) -> Ints:
        codes, names = np.full(len(self.ids), MISSING, np.int32), list(self.runs)
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            columns = [
                (replies.certain if gold else replies.recorded)(self.rows[name][chunk])
                for name, replies in self.replies.items()
            ]
            arguments = [
                [dict(zip(names, own, strict=False)) for own in zip(*columns, strict=True)]
            ]
            if meta is not None:
                texts = [*meta.names, "{}"]
                arguments.append(
                    [msgspec.json.decode(texts[code]) for code in meta.codes[chunk].tolist()]
                )
            codes[chunk] = actions.encode(
                self.rule(self.ids, chunk, *arguments, gold=gold), len(chunk)
            )
        return codes

    def _right_actions(self, actions: CategoryBuilder, rows: Ints, meta: Category | None) -> Ints:
        """The rule is called once for each different set of gold labels and `meta`."""
        columns = [self.replies[name].gold[own[rows]] for name, own in self.rows.items()]
        key = np.zeros(len(rows), np.int64)
        for column in columns + ([] if meta is None else [meta.codes[rows] - MISSING]):
            if key.max(initial=0) > 2**31:
                key = np.unique(key, return_inverse=True)[1]
            key = key * (int(column.max(initial=0)) + 1) + column
        _, first, same = np.unique(key, return_index=True, return_inverse=True)
        codes = self._actions(actions, rows[first], meta, gold=True)
        codes[rows] = codes[rows[first]][same]
        return codes

    def _given_gold(self, actions: Sequence[str]) -> list[Category] | None:
        if self.labels is None:
            return None
        column = self._from_labels(self.labels.column("expected"))
        labels = labels_of(column.names, actions)
        places = range(max(map(len, labels), default=1) or 1)
        picks = (
            [own[min(place, len(own) - 1)] if own else "" for own in labels] for place in places
        )
        return [
            Category(
                np.where(
                    column.among(lambda name: bool(labels_of([name], actions)[0])),
                    column.codes,
                    MISSING,
                ),
                names,
            )
            for names in picks
        ]

    def _from_labels(self, column: Category) -> Category:
        return Category(np.append(column.codes, [MISSING])[self.label_rows], column.names)

    def _first(self, column_of: Callable[[Run], Category]) -> Category:
        """Each case's value in the first of the runs that has one."""
        columns = (
            Category(
                np.append(column_of(run).codes, [MISSING])[self.rows[name]], column_of(run).names
            )
            for name, run in self.runs.items()
        )
        return reduce(either, columns)

    def _field(self, field: Field) -> Category:
        column = self._first(lambda run: run.fields[field])
        if self.labels is not None and field in self.labels.columns:
            column = either(column, self._from_labels(self.labels.columns[field]))
        return column if field.whole else column.merged(loosely)

    def _codes(self, codes_of: Callable[[Run], Ints | None]) -> Ints | None:
        """The groups of the first run that has any. A case that it lacks is alone."""
        for name, run in self.runs.items():
            if (codes := codes_of(run)) is not None:
                rows = self.rows[name]
                return np.where(
                    rows == MISSING, codes.max() + 1 + np.arange(len(rows)), codes[rows]
                )
        return None

    def _numbers(self, name: str) -> Floats:
        """The questions are asked side by side, and each is paid for."""
        if self.labels is not None and not np.isnan(self.labels.numbers[name]).all():
            return np.append(self.labels.numbers[name], [np.nan])[self.label_rows]
        columns = [
            np.append(run.numbers[name], [np.nan])[self.rows[key]] for key, run in self.runs.items()
        ]
        return reduce(np.add if name in ("spend", "input_tokens") else np.fmax, columns)

    def _explain(self, row: int) -> str:
        described = (
            f"{name} {self.replies[name].describe(rows[row])}" for name, rows in self.rows.items()
        )
        return "; ".join(described)

    def _provenance(self) -> Provenance:
        own = [run.provenance for run in self.runs.values()]
        fields = {name: run.origin.file.names[0] for name, run in self.runs.items()}
        found = self.labels.found if self.labels is not None else {}
        source = (
            "`decision.labels`"
            if self.labels is not None
            else "what the rule returns for the gold labels"
        )
        return Provenance(
            split=own[0].split,
            other_splits=own[0].other_splits,
            fields=fields | {f"labels.{name}": path for name, path in found.items()},
            assumptions=[f"the right action is {source}"],
            dataset_versions=sorted({version for part in own for version in part.dataset_versions}),
        )


def _union(runs: Sequence[Run]) -> tuple[Ids, Ids, Origin]:
    """The ids, keys and places of the cases that any of the runs has."""
    ids, keys, origin = runs[0].ids, runs[0].pair_keys, runs[0].origin
    for run in runs[1:]:
        if len(extra := np.flatnonzero(run.pair_keys.find_in(keys) == MISSING)):
            ids, keys = Ids.joined([ids, run.ids[extra]]), Ids.joined([keys, run.pair_keys[extra]])
            origin = origin.followed_by(run.origin[extra])
    return ids, keys, origin
