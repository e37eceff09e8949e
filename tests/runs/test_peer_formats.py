"""Other tools' recordings."""

import json
from pathlib import Path

import pytest
from report_support import json_of
from support import (
    ANSWER,
    INTENT,
    judge,
    summary,
    write_rows,
)

pytestmark = pytest.mark.usefixtures("folder")


def test_jevassert():
    write_rows(
        "predictions.jsonl",
        [
            {
                "case_id": "c1",
                "model": "jev-1.13.0",
                "answers": {
                    "size": {
                        "type": "score",
                        "confidence": 0.5,
                        "probabilities": {"0": 0.2, "1": 0.8},
                    }
                },
                "error": None,
            },
            {"case_id": "c2", "model": None, "answers": None, "error": "HTTP 429"},
        ],
    )
    write_rows(
        "pack/cases.jsonl",
        [{"id": id, "state": {}, "expect": {"size": "large"}} for id in ("c1", "c2", "c3")],
    )
    Path("pack/pack.yaml").write_text("questions:\n  size: {type: score, levels: [small, large]}\n")
    run = {
        "path": "predictions.jsonl",
        "format": "jevassert",
        "labels": {"path": "pack/cases.jsonl"},
    }
    result = judge(None, run=run, question={"type": "score", "name": "size"})
    assert summary(result) == [
        ("c1", "valid", 0.8, False),
        ("c2", "failed", None, False),
        ("c3", "failed", None, False),
    ]


def test_jev_eval():
    question = {"type": "score", "criteria": ["small", "large"]}
    answer = {"type": "score", "confidence": 0.5, "probabilities": {"0": 0.2, "1": 0.8}}
    write_rows(
        "cache.jsonl",
        [
            {
                "id": "intent",
                "row": 0,
                "answer": ANSWER,
                "gold": "a",
                "question": {"criteria": {"a": ""}},
            },
            {"id": "size", "row": 0, "answer": answer, "gold": "small", "question": question},
            {
                "id": "size",
                "row": 1,
                "answer": None,
                "error": "HTTP 422",
                "gold": "large",
                "question": question,
            },
        ],
    )
    result = judge(
        None,
        run={"path": "cache.jsonl", "format": "jev-eval"},
        question={"type": "score", "name": "size"},
    )
    assert summary(result) == [("0", "valid", 0.8, True), ("1", "failed", None, False)]


def test_jevkit_pairs_by_state_and_never_shows_it():
    for name, label in (("old", "b"), ("new", "a")):
        rows = [
            {
                "v": 1,
                "id": f"sha256:{name}{place}",
                "request": {"state": {"text": f"secret {place}"}},
                "label": {"intent": "a"},
                "answers": {"intent": {"choice": label, "confidence": 0.8}} if place else {},
            }
            for place in range(3)
        ]
        write_rows(f"{name}.jevl", rows)
    result = judge(
        None, run={"path": "new.jevl", "format": "jevkit"}, question=INTENT, baseline="old.jevl"
    )
    assert (result.population.failed, result.comparison.fixed.ids()) == (
        1,
        ["sha256:new1", "sha256:new2"],
    )
    assert "secret" not in json.dumps(json_of(result))
