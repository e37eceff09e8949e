"""Whatever the columns are called, `init` takes each for what it is, or asks."""

import json
from math import log
from pathlib import Path

import pytest
from init_support import figures, from_rows, judged, next_arguments, refused
from support import write_rows
from test_init_shapes import CALIBRATED, OPTIONS, choices, nouls, plain, shares, write_csv

from jev_calibration import evaluate
from jev_calibration.cli.main import main

pytestmark = pytest.mark.usefixtures("folder")

ANSWERS = ["predicted_true", "predicted_outcome", "llm_outcome", "y_hat", "label", "response"]
GOLDS = ["actual", "y", "category", "expected", "reviewer_decision", "human_verdict"]


def rising(**others):
    """Rows whose `sure` is 0.6 and 0.9 by turns, and right as often. Others take the place."""
    rows = []
    for i in range(400):
        sure, answer = (0.6, 0.9)[i % 2], OPTIONS[i % 3]
        gold = answer if i // 2 % 10 < 10 * sure else OPTIONS[(i + 1) % 3]
        scores = {name: make(i, sure) for name, make in others.items()}
        rows.append({"id": i, "pred": answer, "gold": gold} | scores)
    return rows


def the_score(i, sure):
    return sure


def unrelated(i, sure):
    return 0.5 + i % 7 / 15


@pytest.mark.parametrize("answer", ANSWERS)
@pytest.mark.parametrize("gold", GOLDS)
def test_the_answer_and_the_gold_never_change_places_unasked(capsys, answer, gold):
    write_rows("run.jsonl", choices(lambda i, truth, said: {gold: truth, answer: said, "p": 0.9}))
    if main(["init", "run.jsonl"]):
        assert f"--field choice={answer}" in capsys.readouterr().err
        assert main(["init", "run.jsonl", "--field", f"choice={answer}"]) == 0
    assert figures(evaluate("run.jev.yaml")) == CALIBRATED
    said = capsys.readouterr().out
    assert f"choice is `{answer}`" in said
    assert f"expected is `{gold}`" in said


@pytest.mark.parametrize("answer", ["predicted_true", "predicted_outcome", "target_pred"])
@pytest.mark.parametrize("gold", ["label", "actual", "expected", "reviewer_decision"])
def test_a_prediction_is_the_answer_whatever_it_predicts(capsys, answer, gold):
    rows = choices(lambda i, truth, said: {gold: truth, answer: said, "confidence": 0.9})
    assert figures(from_rows(rows)) == CALIBRATED
    assert f"choice is `{answer}`" in capsys.readouterr().out


def test_a_score_that_is_named_for_a_column_says_that_it_is_the_answer(capsys):
    from_rows(choices(lambda i, gold, pred: {"label": gold, "team": pred, "team_conf": 0.9}))
    assert "choice is `team`" in capsys.readouterr().out


def test_the_flag_that_a_chance_decides_is_not_taken_for_its_gold(capsys):
    rows = [
        {"actual": int(i % 10 + i % 7 > 7), "risk": i % 10 / 10 + 0.05, "y_hat": int(i % 10 > 4)}
        for i in range(280)
    ]
    write_rows("run.jsonl", rows)
    judged(*next_arguments(refused(capsys, "run.jsonl")))
    assert "expected is `actual`" in capsys.readouterr().out


@pytest.mark.parametrize("side", ["top_p", "ocr_confidence", "similarity_score", "p_value"])
@pytest.mark.parametrize("score", ["confidence", "probability", "softmax"])
def test_a_number_that_is_only_named_like_a_score_is_never_gated_unasked(capsys, score, side):
    write_rows("run.jsonl", rising(**{score: the_score, side: unrelated}))
    if main(["init", "run.jsonl"]):
        assert main(["init", *next_arguments(capsys.readouterr().err)]) == 0
    assert figures(evaluate("run.jev.yaml")) == (400, 0.75, 0)


def test_the_score_of_something_else_is_asked_about_even_if_it_is_the_only_one(capsys):
    write_rows("run.jsonl", rising(toxicity_score=unrelated))
    assert "--field confidence=off" in refused(capsys, "run.jsonl")


def test_a_confidence_that_tells_nothing_is_still_the_confidence():
    assert not from_rows(rising(confidence=unrelated)).checks["ece"].passed


def test_a_chance_that_the_user_names_is_read_as_one(capsys):
    rows = nouls(lambda i, yes, p: {"label": yes, "confidence": p, "correct": yes == (p > 0.5)})
    assert figures(from_rows(rows, "--field", "noul=confidence")) == CALIBRATED
    assert "noul is `confidence`" in capsys.readouterr().out


def test_a_label_beside_a_flag_of_right_answers_may_be_the_gold(capsys):
    rows = choices(lambda i, gold, pred: {"label": gold, "conf": 0.9, "correct": gold == pred})
    write_rows("run.jsonl", rows)
    way = "--field choice=correct --field correct=correct"
    assert way in refused(capsys, "run.jsonl")
    assert figures(judged("run.jsonl", *way.split())) == CALIBRATED


def test_a_flag_of_right_answers_is_never_set_against_the_gold(capsys):
    rows = nouls(lambda i, yes, p: {"label": yes, "confidence": 0.9, "correct": yes == (p > 0.5)})
    write_rows("run.jsonl", rows)
    assert "choice=correct" not in refused(capsys, "run.jsonl", "--field", "expected=label")


def test_an_input_in_ones_and_noughts_is_no_distribution():
    def make(i, gold, pred):
        return {f"type_{kind}": int(i % 7 % 3 == at) for at, kind in enumerate("hlm")} | {
            "failure": gold,
            "prediction_label": pred,
            "prediction_score": 0.9,
        }

    write_csv("run.csv", choices(make, 300))
    assert figures(judged("run.csv")) == (300, 0.9, 0)


def test_an_id_comes_before_the_row_numbers_that_r_writes(capsys):
    def make(i, gold, pred):
        return {"": i + 1, "row_ids": 3 * i + 2, "truth": gold, "response": pred, "prob": 0.9}

    write_csv("run.csv", choices(make))
    judged("run.csv")
    assert "id is `row_ids`" in capsys.readouterr().out


def test_it_says_what_the_scores_are_out_of(capsys):
    from_rows(choices(lambda i, gold, pred: plain(i, gold, pred) | {"conf": 90}))
    assert "the scores' `scale` is 100" in capsys.readouterr().out


def logits(answer):
    return {option: log(share) + 20 for option, share in shares(answer).items()}


SPREADS = {
    "a column of logits for each option": lambda i, gold, pred: (
        {"gold": gold} | {f"logit_{option}": own for option, own in logits(pred).items()}
    ),
    "options in brackets": lambda i, gold, pred: (
        {"gold": gold} | {f"P({option})": share for option, share in shares(pred).items()}
    ),
    "numbered columns beside another of their kind": lambda i, gold, pred: (
        {"gold": gold, "pred": pred, "gold_prob": shares(pred)[gold]}
        | {f"{place}_prob": share for place, share in enumerate(shares(pred).values())}
    ),
    "a list in an order that only the answers show": lambda i, gold, pred: {
        "gold": gold,
        "pred": pred,
        "logits": [*logits(pred).values()][::-1],
    },
}


@pytest.mark.parametrize("shape", SPREADS)
def test_a_distribution_needs_no_option(shape):
    assert figures(from_rows(choices(SPREADS[shape]))) == CALIBRATED


def test_answers_of_y_and_n_name_the_places_in_a_list():
    rows = nouls(lambda i, yes, p: {"gold": "NY"[yes], "pred": "NY"[p > 0.5], "probs": [1 - p, p]})
    assert figures(from_rows(rows)) == CALIBRATED


def test_places_are_never_named_minus_one_and_one(capsys):
    def make(i, yes, p):
        return {"gold": 2 * yes - 1, "pred": 2 * (p > 0.5) - 1, "probs": [1 - p, p]}

    write_rows("run.jsonl", nouls(make))
    assert "--criteria" not in refused(capsys, "run.jsonl")
    assert figures(judged("run.jsonl", "--field", "noul=probs.1", "--yes", "1")) == CALIBRATED


def test_the_first_and_second_of_two_answers_are_no_distribution(capsys):
    def make(i, yes, p):
        first = {"top1_label": p > 0.5, "top1_prob": 0.9}
        return {"truth": yes} | first | {"top2_label": p < 0.5, "top2_prob": 0.1}

    write_rows("run.jsonl", nouls(make))
    assert figures(judged("run.jsonl", "--field", "choice=top1_label")) == CALIBRATED


def test_the_probability_of_the_gold_does_not_push_aside_the_answer(capsys):
    def make(i, yes, p):
        return {"true_label": yes, "predicted": p > 0.5, "true_class_prob": p if yes else 1 - p}

    write_rows("run.jsonl", nouls(make))
    assert "choice=predicted" in refused(capsys, "run.jsonl").splitlines()[-1]


def test_two_inputs_that_go_together_are_not_taken_for_a_chance_and_its_gold(capsys):
    write_rows("run.jsonl", nouls(lambda i, yes, p: {"smoker": yes, "ratio": p}))
    assert "little says that `ratio` is a model's chance" in refused(capsys, "run.jsonl")


def test_the_gold_of_an_easy_run_may_look_like_the_answer(capsys):
    sides = ["real", "fake"]
    write_rows("run.jsonl", nouls(lambda i, yes, p: {"actual": sides[p > 0.5], "prob": p}))
    assert judged(*next_arguments(refused(capsys, "run.jsonl"))).accuracy == 1


def test_the_low_scores_of_a_weak_model_are_no_runner_up():
    rows = choices(lambda i, gold, pred: {"gold": gold, "pred": pred, "probability": 0.2})
    assert figures(from_rows(rows)) == (40, 0.9, 0.7)


def test_the_scores_of_other_models_are_not_offered_for_one_that_has_its_own(capsys):
    def make(i, gold, pred):
        svm = {"pred_tfidf_svm": gold, "conf_tfidf_svm": 0.6}
        return {"gold": gold, "pred_tfidf_nb": pred, "conf_tfidf_nb": 0.9} | svm

    assert figures(from_rows(choices(make), "--field", "choice=pred_tfidf_nb")) == CALIBRATED
    assert "svm" not in capsys.readouterr().out


def test_rows_that_can_be_read_are_offered_before_those_that_lack_a_score(capsys):
    trivial = choices(lambda i, gold, pred: {"id": i, "pred": "news", "conf": 0.5})
    Path("run.json").write_text(json.dumps({"trivial": trivial, "agent": choices(plain)}))
    assert next_arguments(refused(capsys, "run.json")) == ["run.json", "--rows", "agent"]


def test_a_probability_with_a_longer_name_is_still_the_answers_own():
    def make(i, gold, pred):
        return {"gold": gold, "team_pred": pred, "team_conf": 0.6, "team_max_prob": 0.9}

    assert figures(from_rows(choices(make))) == CALIBRATED


def test_a_number_that_the_answers_do_not_follow_does_not_replace_them(capsys):
    rows = [
        {"y_true": int(i % 10 > 5), "pred": int(i % 10 > 4), "entropy": i % 10 / 20 + i % 7 / 14}
        for i in range(210)
    ]
    write_rows("run.jsonl", rows)
    assert "--field choice=pred" in refused(capsys, "run.jsonl")
