"""`init` on rows as people record them. In each run 36 of 40 answers are right, at 0.9."""

import csv
import json
import shlex
from pathlib import Path

import pytest
from init_support import figures, from_rows, judged, next_arguments, refused
from support import write_rows

pytestmark = pytest.mark.usefixtures("folder")

OPTIONS = ["news", "sport", "tech"]
CALIBRATED = (40, 0.9, 0)


def choices(make, count=40):
    """`make` is given the place, the gold label and the answer."""
    answers = [OPTIONS[place % 3] for place in range(count)]
    return [
        make(place, answer if place % 10 else OPTIONS[(place + 1) % 3], answer)
        for place, answer in enumerate(answers)
    ]


def nouls(make):
    """`make` is given the place, whether gold is yes, and the chance of yes."""
    chances = [0.9] * 20 + [0.1] * 20
    return [
        make(place, (chance > 0.5) == bool(place % 10), chance)
        for place, chance in enumerate(chances)
    ]


def shares(answer):
    return {option: 0.9 if option == answer else 0.05 for option in OPTIONS}


def plain(place, gold, answer):
    return {"id": place, "gold": gold, "pred": answer, "conf": 0.9}


def write_csv(path, rows):
    with Path(path).open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


CHOICES = {
    "suffixes": lambda i, gold, pred: {"gold": gold, "jev_pred": pred, "jev_conf": 0.9},
    "prefixes": lambda i, gold, pred: {"team": gold, "team__choice": pred, "team__confidence": 0.9},
    "another language": lambda i, gold, pred: {
        "wahr": gold,
        "antwort": pred,
        "verteilung": shares(pred),
    },
    "label is the answer": lambda i, gold, pred: {"label": pred, "expected": gold, "score": 0.9},
    "a baseline beside": lambda i, gold, pred: plain(i, gold, pred) | {"baseline_pred": "news"},
    "costs in range": lambda i, gold, pred: plain(i, gold, pred) | {"cost": 0.01, "secs": 0.7},
    "the outcome beside": lambda i, gold, pred: plain(i, gold, pred) | {"score": int(gold == pred)},
    "gold's probability": lambda i, gold, pred: (
        plain(i, gold, pred) | {"p_gold": shares(pred)[gold]}
    ),
    "out of 100": lambda i, gold, pred: plain(i, gold, pred) | {"conf": 90},
    "spelt apart": lambda i, gold, pred: plain(i, f"{gold.title()} Desk", f"{pred}_desk"),
    "columns": lambda i, gold, pred: (
        {"label": gold} | {f"{option}_prob": share for option, share in shares(pred).items()}
    ),
    "columns and an index": lambda i, gold, pred: (
        {"label": OPTIONS.index(gold)}
        | {f"p_{option}": share for option, share in shares(pred).items()}
    ),
    "a list and its keys": lambda i, gold, pred: {
        "keys": OPTIONS,
        "label": OPTIONS.index(gold),
        "p": list(shares(pred).values()),
    },
    "the likeliest few": lambda i, gold, pred: {"gold": gold, "top1": pred, "p1": 0.9, "p2": 0.1},
    "a copy of the response": lambda i, gold, pred: {
        "gold": gold,
        "answers": {"q": {"choice": pred, "probabilities": shares(pred)}},
        "body": {"answers": {"q": {"choice": pred, "probabilities": shares(pred)}}},
    },
    "in a list": lambda i, gold, pred: {"gold": gold, "rounds": [{"pred": pred, "conf": 0.9}]},
    "gold as a list": lambda i, gold, pred: plain(i, [gold, "other"], pred),
    "an alternative beside": lambda i, gold, pred: (
        plain(i, gold, pred) | {"alternative_label": OPTIONS[i // 2 % 3]}
    ),
    "the top probability": lambda i, gold, pred: plain(i, gold, pred) | {"conf": 0.85, "ptop": 0.9},
    "votes": lambda i, gold, pred: {
        "human": {gold: 0.7, "other": 0.3},
        "choice": pred,
        "probs": shares(pred),
    },
    "correct and no gold": lambda i, gold, pred: {
        "pred": pred,
        "conf": 0.9,
        "is_correct": gold == pred,
    },
    "correct settles gold": lambda i, gold, pred: (
        plain(i, gold, pred) | {"label": "news", "correct": gold == pred}
    ),
    "error marks the wrong": lambda i, gold, pred: plain(i, gold, pred) | {"error": gold != pred},
    "ok marks the right": lambda i, gold, pred: plain(i, gold, pred) | {"ok": gold == pred},
    "no error": lambda i, gold, pred: plain(i, gold, pred) | {"error": "NA"},
    "a ticket's status": lambda i, gold, pred: (
        plain(i, gold, pred) | {"status": "done" if i % 4 else "open"}
    ),
    "keys with dots": lambda i, gold, pred: {
        "attributes": {"gold.label": gold, "output.value": pred, "output.confidence": 0.9}
    },
    "a level from 0 and gold from 1": lambda i, gold, pred: {
        "gold": OPTIONS.index(gold) + 1,
        "level": OPTIONS.index(pred),
        "probs": list(shares(pred).values()),
    },
    "columns and an index from 1": lambda i, gold, pred: (
        {"label": OPTIONS.index(gold) + 1}
        | {f"p_{option}": share for option, share in shares(pred).items()}
    ),
    "levels from 1": lambda i, gold, pred: {
        "gold": OPTIONS.index(gold) + 1,
        "jev": {"type": "score", "probabilities": dict(enumerate(shares(pred).values()))},
    },
}


@pytest.mark.parametrize("shape", CHOICES)
def test_a_choice_needs_no_option(shape):
    result = from_rows(choices(CHOICES[shape]))
    assert (figures(result), result.population.failed) == (CALIBRATED, 0)
    assert result.contract.outcome.kind == "right"


NOULS = {
    "both sides": lambda i, yes, p: {"label": yes, "p_no": round(1 - p, 1), "p_yes": p},
    "two teams": lambda i, yes, p: {
        "team1": "ab"[i % 2],
        "team2": "ba"[i % 2],
        "prob1": p,
        "prob1_outcome": int(yes),
        "prob2": round(1 - p, 1),
        "prob2_outcome": int(not yes),
    },
    "the larger side beside": lambda i, yes, p: {
        "label": yes,
        "pred": p > 0.5,
        "conf": 0.9,
        "p": p,
    },
    "called confidence": lambda i, yes, p: {"label": yes, "pred": p > 0.5, "confidence": p},
    "positive": lambda i, yes, p: {"expected": "positive" if yes else "negative", "noul": p},
    "named for its label": lambda i, yes, p: {"label": "spam" if yes else "ham", "p_spam": p},
    "parts the answers": lambda i, yes, p: {
        "label": "spam" if yes else "ham",
        "pred": "spam" if p > 0.5 else "ham",
        "score": p,
    },
    "no telling names": lambda i, yes, p: {"fraud": yes, "flagged": p > 0.5, "risk": p},
    "out of 100": lambda i, yes, p: {"label": yes, "probability": round(100 * p)},
    "beside a question with no gold": lambda i, yes, p: {
        "resolved": int(yes),
        "outcome_prices": [str(int(yes)), str(int(not yes))],
        "jev_resolves": p,
        "jev_topic": OPTIONS[i % 3],
        "jev_topic_probs": shares(OPTIONS[i % 3]),
    },
    "settings named like answers and gold": lambda i, yes, p: {
        "response_model": "jev-1.14.0",
        "target_kind": ["manual", "rule"][i // 10 % 2],
        "target": float(yes),
        "probability": p,
    },
    "another word for no": lambda i, yes, p: {
        "label": "spam" if yes else "ham",
        "pred": "spam" if p > 0.5 else "other",
        "p": p,
    },
    "the chance of a word that gold lacks": lambda i, yes, p: {
        "label": "positive" if yes else "negative",
        "pred": "flagged" if p > 0.5 else "negative",
        "p": p,
    },
    "correct and no gold": lambda i, yes, p: {"noul": p, "correct": yes == (p > 0.5)},
}


@pytest.mark.parametrize("shape", NOULS)
def test_a_noul_needs_no_option(shape):
    result = from_rows(nouls(NOULS[shape]))
    assert figures(result) == CALIBRATED
    assert result.contract.outcome.kind == "yes"
    assert next(iter(result.run)).score == 0.9


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (nouls(lambda i, yes, p: {"label": yes, "p_no": 1 - p}), "the chance of no"),
        (nouls(lambda i, yes, p: {"label": yes, "p": 1 - p}), "the chance of no"),
        (nouls(lambda i, yes, p: {"label": yes, "pred": p > 0.5, "p": 1 - p}), "the chance of no"),
        (nouls(lambda i, yes, p: {"label": yes, "p": 0.9}), "never under a half"),
        (nouls(lambda i, yes, p: {"label": yes, "score": int(yes)}), "records the outcome"),
        (
            choices(lambda i, gold, pred: {"gold": gold, "pred": pred, "score": int(gold == pred)}),
            "no field looks like a score",
        ),
        (
            choices(lambda i, *labels: plain(i, *labels) | {"correct": i % 2 == 0}),
            "whether `pred` fits `gold` in 24 rows, such as case '0'",
        ),
        (
            nouls(lambda i, yes, p: {"label_kind": "chance" if yes else "flag", "chance": p}),
            "nothing says which is yes",
        ),
        (choices(lambda i, gold, pred: plain(i, f"L{len(gold)}", pred)), "a gold label"),
        (
            choices(lambda i, gold, pred: plain(i, OPTIONS.index(gold) + 1, OPTIONS.index(pred))),
            "may be coded differently",
        ),
        ([*choices(plain), {"id": "Total", "conf": 36}], "confidence is 36"),
        (choices(lambda i, gold, pred: {"a": gold, "b": pred, "conf": 0.9}), "--field"),
    ],
)
def test_a_doubtful_reading_is_refused(rows, said, capsys):
    write_rows("run.jsonl", rows)
    assert said in refused(capsys, "run.jsonl")


@pytest.mark.parametrize(
    ("rows", "way"),
    [
        (nouls(lambda i, yes, p: {"label": "up" if yes else "down", "noul": p}), "--yes up"),
        (
            nouls(lambda i, yes, p: {"move": "up" if yes else "down", "part": i // 10, "p": p})[
                ::-1
            ],
            "--yes up",
        ),
        (
            choices(
                lambda i, gold, pred: (
                    plain(i, gold if i % 4 else f"{gold} or other", pred)
                    | {"correct": gold == pred}
                )
            ),
            "--field expected=off",
        ),
        (
            choices(lambda i, gold, pred: plain(i, gold, OPTIONS.index(pred))),
            "--criteria news,sport,tech",
        ),
        (
            choices(
                lambda i, gold, pred: (
                    {"gold": gold, "gpt_pred": "news", "gpt_conf": 0.5}
                    | {"jev_pred": pred, "jev_conf": 0.9}
                )
            ),
            "--field choice=jev_pred",
        ),
        (
            [
                row | {"task": task, "id": f"{task}{row['id']}"}
                for task, mark in (("a", ""), ("b", "x"))
                for row in choices(lambda i, gold, pred: plain(i, gold + mark, pred + mark))  # noqa: B023
            ],
            "--where task=a",
        ),
    ],
)
def test_a_real_choice_is_offered(rows, way, capsys):
    write_rows("run.jsonl", rows)
    assert way in refused(capsys, "run.jsonl")
    assert figures(judged("run.jsonl", *way.split())) == CALIBRATED


def test_one_message_has_every_open_point_and_the_whole_command(capsys):
    rows = [
        row | {"engine": engine, "split": split}
        for engine in ("gpt 5", "jev 1")
        for split in "xy"
        for row in choices(plain)
    ]
    Path("my run.json").write_text(json.dumps({"first": rows, "second": rows}))
    message = refused(capsys, "my run.json")
    assert message.splitlines()[-1] == (
        "Next: jev-calibration init 'my run.json' --rows first --where 'engine=jev 1' --split x"
    )
    assert figures(judged(*next_arguments(message))) == CALIBRATED


def test_one_message_has_every_missing_field(capsys):
    write_rows("run.jsonl", choices(lambda i, gold, pred: {"id": i, "pred": pred}))
    message = refused(capsys, "run.jsonl")
    assert message.splitlines()[-1].endswith("--field expected=PATH --field confidence=PATH")
    assert "The fields of run.jsonl are: id, pred." in message


def test_where_twice_keeps_both_values():
    rows = [row | {"part": row["id"] % 3} for row in choices(plain, 60)]
    assert from_rows(rows, "--where", "part=0", "--where", "part=1").population.valid == 40


def test_tasks_that_were_put_together_stay_together():
    rows = [
        plain(f"{task}{row['id']}", row["gold"] + task, row["pred"] + task)
        | {"task": task, "size": size}
        for size, task in enumerate("ab")
        for row in choices(plain)
    ]
    assert figures(from_rows(rows, "--where", "task=a", "--where", "task=b")) == (80, 0.9, 0)


def test_ties_are_left_out_and_other_strays_are_asked_about(capsys):
    rows = nouls(lambda i, yes, p: {"outcome": int(yes), "prob": p})
    write_rows("odd.jsonl", [*rows, {"outcome": "void", "prob": 0.5}])
    assert "--where outcome=0 --where outcome=1" in refused(capsys, "odd.jsonl")
    assert figures(from_rows([*rows, {"outcome": 0.5, "prob": 0.5}])) == CALIBRATED
    assert "leaves out 1 tie" in capsys.readouterr().out


@pytest.mark.parametrize("sides", [("no", "yes"), ("ham", "spam")])
@pytest.mark.parametrize("unsure", [1, 12])
def test_a_third_label_of_a_noul_is_asked_about(sides, unsure, capsys):
    rows = nouls(lambda i, yes, p: {"gold": sides[yes], "pred": sides[p > 0.5], "p": p})
    write_rows("run.jsonl", rows + [rows[0] | {"gold": "unsure"}] * unsure)
    message = refused(capsys, "run.jsonl")
    assert f"--yes {sides[1]}" in message
    result = judged(*next_arguments(message))
    assert (figures(result), result.contract.outcome.kind) == (CALIBRATED, "yes")


def test_probabilities_that_do_not_add_up_are_several_nouls(capsys):
    rows = nouls(
        lambda i, yes, p: {
            "probabilities": {"very_rude": 0.02, "rude": p, "long": 0.6},
            "expected": {"very_rude": int(i == 1), "rude": int(yes), "long": i % 2},
        }
    )
    write_rows("run.jsonl", rows)
    assert "--question rude, --question very_rude" in refused(capsys, "run.jsonl")
    assert figures(judged("run.jsonl", "--question", "rude")) == CALIBRATED


@pytest.mark.parametrize(
    ("ids", "way"),
    [
        (lambda i: {"idx": i, "index": i % 20}, "--field id=idx"),
        (lambda i: {"id": f"s{i % 20}"}, "--field 'id=$position' --field group=id"),
    ],
)
def test_parts_that_share_ids_can_be_read_as_one_run(ids, way, capsys):
    rows = choices(
        lambda i, gold, pred: ids(i) | {"part": "ab"[i // 20], "gold": gold, "pred": pred, "p": 0.9}
    )
    write_rows("run.jsonl", rows)
    assert f"--where part=b, {way}\n" in refused(capsys, "run.jsonl")
    assert figures(judged("run.jsonl", *shlex.split(way))) == CALIBRATED


@pytest.mark.parametrize("failure", [{"status": "timeout"}, {"err": "HTTP 529"}, {"ok": False}])
def test_a_placeholder_answer_is_a_failed_call(failure):
    fine = {key: {"status": "ok", "err": None, "ok": True}[key] for key in failure}
    failed = [plain(40 + place, "news", "unknown") | {"conf": 0} | failure for place in range(10)]
    result = from_rows([*(row | fine for row in choices(plain)), *failed])
    assert (figures(result), result.population.failed) == (CALIBRATED, 10)


def test_one_null_confidence_is_one_invalid_row():
    result = from_rows([*choices(plain), plain(40, "news", "news") | {"conf": None}])
    assert (figures(result), result.population.invalid) == (CALIBRATED, 1)


@pytest.mark.parametrize(("groups", "mapped"), [(1, "off"), (3, "off"), (20, None)])
def test_a_group_with_few_values_is_off(groups, mapped, capsys):
    result = from_rows([row | {"group": f"g{row['id'] % groups}"} for row in choices(plain)])
    assert result.contract.run.fields.group == mapped
    assert ("it is a category" in capsys.readouterr().out) == bool(mapped)


def test_a_second_model_is_seen_at_the_end_of_a_long_file(capsys):
    rows = choices(plain, 12_000)
    write_csv("run.csv", [row | {"system": name} for name in ("other", "jev") for row in rows])
    assert "--where system=jev, --where system=other" in refused(capsys, "run.csv")


def answers_and_gold(run, gold=lambda i, gold, _: {"id": f"q{i}", "team": gold}, count=40):
    write_csv("gold.csv", choices(gold, count))
    write_rows("run.jsonl", run)
    return "run.jsonl", "--labels", "gold.csv"


def unlabelled(place, _, answer):
    return {"doc": f"q{place}", "choice": answer, "confidence": 0.9}


def test_models_and_repeats_with_gold_apart(capsys):
    rows = [
        row | {"classifier": name, "rep": rep}
        for name in ("other", "jev")
        for rep in range(3)
        for row in choices(unlabelled)
    ]
    message = refused(capsys, *answers_and_gold(rows))
    result = judged(*next_arguments(message))
    assert (result.contract.run.where, figures(result)) == ({"classifier": "jev"}, (120, 0.9, 0))


def test_gold_that_was_never_run_stays_red(capsys):
    result = judged(*answers_and_gold(choices(unlabelled), count=80))
    assert (figures(result), result.population.failed, result.passed) == (CALIBRATED, 40, False)
    assert "superset: true" in capsys.readouterr().out


def indexed(first):
    rows = choices(lambda i, _, pred: {"row_index": i + first, "pred": pred, "conf": 0.9}, 50)
    return answers_and_gold(
        rows[:10] + rows[20:], lambda i, gold, _: {"n": 900 + i, "team": gold}, 51
    )


def test_an_index_with_gaps_is_a_position_in_the_labels_file():
    assert figures(judged(*indexed(0))) == CALIBRATED


def test_an_index_from_one_is_not_joined_a_row_away(capsys):
    assert "by position the answers do not fit" in refused(capsys, *indexed(1))


def test_acceptable_labels_count_only_when_mapped(capsys):
    rows = choices(lambda i, gold, pred: plain(i, gold, pred) | {"alt": [pred] * (i == 0)})
    assert from_rows(rows).accuracy == 0.9
    assert "--field acceptable=alt" in capsys.readouterr().out
    Path("run.jev.yaml").unlink()
    assert from_rows(rows, "--field", "acceptable=alt").accuracy == 0.925


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table", "lines"])
def test_tables_in_json(orient):
    rows = choices(plain)
    names = list(rows[0])
    documents = {
        "columns": {name: {row["id"]: row[name] for row in rows} for name in names},
        "index": {row["id"]: row for row in rows},
        "records": rows,
        "split": {
            "columns": names,
            "index": list(range(40)),
            "data": [[*row.values()] for row in rows],
        },
        "table": {"schema": {"fields": [{"name": name} for name in names]}, "data": rows},
    }
    lines = "\n".join(map(json.dumps, rows))
    Path("run.json").write_text(json.dumps(documents[orient]) if orient in documents else lines)
    assert figures(judged("run.json")) == CALIBRATED
