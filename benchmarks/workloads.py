"""Simulated runs for the speed benchmark. Each workload writes a project into a folder."""

import csv
import gzip
import json
import random
import sys
from pathlib import Path

import msgspec

OPTIONS = ["billing", "technical", "sales", "unknown"]
MODEL = "jev-1.14.0"
GATES = """\
automation: {threshold: 0.85}
gates:
  ece: {max: 0.05}
  ordering: {max: 0.05}
  automation_gap: {max: 0.10}
"""
FIXTURE_TESTS = """\
import pytest

pytestmark = pytest.mark.jev_calibration("bench")


@pytest.mark.parametrize("region", range(20))
def test_region(jev_calibration, region):
    jev_calibration.where(region=f"r{region}").assert_gates(ece={"max": 0.5})
"""


def cases(count, *, options=OPTIONS, digits=2, seed=1, overconfidence=0.0):
    """Yield id, gold and answer. A third of the scores are 1.0, as in real runs."""
    rng = random.Random(seed)
    share = 1 / len(options)
    for index in range(count):
        confidence = 1.0 if rng.random() < 1 / 3 else round(rng.betavariate(4, 1.5), digits)
        top = round(share + confidence * (1 - share), digits)
        chosen, other = rng.sample(options, 2)
        gold = chosen if rng.random() < confidence - overconfidence else other
        probabilities = dict.fromkeys(options, 0.0) | {chosen: top, other: round(1 - top, digits)}
        answer = {
            "type": "choice",
            "choice": chosen,
            "confidence": confidence,
            "probabilities": probabilities,
        }
        yield f"case-{index}", gold, None if rng.random() < 0.005 else answer


def rows(count, **shape):
    for index, (id, gold, answer) in enumerate(cases(count, **shape)):
        row = {"id": id, "split": "heldout", "expected": gold, "model": MODEL, "actual": answer}
        row["meta"] = {"region": f"r{index % 50}"}
        yield row if answer else row | {"error": "timeout"}


def write_lines(path, records, opener=open):
    with opener(path, "wb") as stream:
        stream.writelines(msgspec.json.encode(record) + b"\n" for record in records)


def write_contract(folder, run, more="", name="bench", type="choice"):
    head = f"name: {name}\nversion: 1\nquestion: {{name: intent, type: {type}}}\nrun: {run}\n"
    (folder / f"{name}.jev.yaml").write_text(head + GATES + more)


def jevassert(folder, count, shuffled=False):
    """Files as jevassert writes them, which both tools then read."""
    (folder / "pack").mkdir()
    options = json.dumps({option: f"{option} requests" for option in OPTIONS})
    (folder / "pack" / "pack.yaml").write_text(
        f"spec: 0\nid: pack\nversion: 1.0.0\nlicense: MIT\ntested: {MODEL}\ndescription: "
        "simulated\n"
        "state: {description: a ticket, fields: [text]}\nquestions:\n  intent:\n    type: choice\n"
        f"    instructions: Which team should handle this?\n    options: {options}\n"
    )
    labels = folder / "pack" / "cases.jsonl"
    with (folder / "predictions.jsonl").open("w") as answers, labels.open("w") as gold:
        for id, label, answer in cases(count):
            usage = {"input_tokens": 80, "output_tokens": 5}
            row = {"case_id": id, "model": MODEL, "latency_ms": 90.5, "usage": usage}
            row |= {
                "answers": answer and {"intent": answer},
                "error": None if answer else "HTTP 429",
            }
            case = {"id": id, "state": {"text": "I was charged twice"}, "expect": {"intent": label}}
            answers.write(json.dumps(row) + "\n")
            gold.write(json.dumps(case) + "\n")
    if shuffled:
        lines = labels.read_text().splitlines(keepends=True)
        random.Random(1).shuffle(lines)
        labels.write_text("".join(lines))
    run = "{path: predictions.jsonl, format: jevassert, labels: {path: pack/cases.jsonl}}"
    write_contract(folder, run)


def shuffled(folder, count):
    jevassert(folder, count, shuffled=True)


def native(folder, count, more="", **shape):
    write_lines(folder / "run.jsonl", rows(count, **shape))
    write_contract(folder, "run.jsonl", more)


def compressed(folder, count):
    write_lines(folder / "run.jsonl.gz", rows(count), gzip.open)
    write_contract(folder, "run.jsonl.gz")


def document(folder, count):
    (folder / "run.json").write_bytes(msgspec.json.encode({"cases": list(rows(count))}))
    write_contract(folder, "{path: run.json, rows: cases}")


def table(folder, count):
    with (folder / "run.csv").open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["id", "expected", "choice", "confidence", "model"])
        for id, gold, answer in cases(count):
            writer.writerow([id, gold, *map((answer or {}).get, ("choice", "confidence")), MODEL])
    write_contract(folder, "run.csv")


def parquet(folder, count):
    import pyarrow
    import pyarrow.parquet

    pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist(list(rows(count))), folder / "run.parquet"
    )
    write_contract(folder, "run.parquet")


def score(folder, count):
    def as_score(row):
        if answer := row["actual"]:
            kept = {key: answer[key] for key in ("confidence", "probabilities")}
            row["actual"] = {"type": "score", "score": 1.5, **kept}
        return row | {"expected": int(row["expected"])}

    write_lines(folder / "run.jsonl", map(as_score, rows(count, options=["0", "1", "2", "3"])))
    write_contract(folder, "run.jsonl", type="score")


def unrounded(folder, count):
    native(folder, count, digits=15)


def options(folder, count):
    native(folder, count, options=[f"intent_{index}" for index in range(255)])


def grouped(folder, count):
    write_lines(
        folder / "run.jsonl",
        (row | {"group": f"user-{index // 3}"} for index, row in enumerate(rows(count))),
    )
    write_contract(folder, "run.jsonl")


def sliced(folder, count):
    gates = "{ece: {max: 0.1}, ordering: {max: 0.2}, automation_gap: {max: 0.2}}"
    native(folder, count, f"slices:\n  region: {{field: meta.region, gates: {gates}}}\n")
    (folder / "test_regions.py").write_text(FIXTURE_TESTS)


def regression(folder, count):
    write_lines(folder / "baseline.jsonl", rows(count, seed=2))
    native(folder, count, "baseline: baseline.jsonl\n")


def failing(folder, count):
    native(folder, count, overconfidence=0.2)


def many(folder, count):
    for index in range(200):
        write_lines(folder / f"run{index}.jsonl", rows(count // 200, seed=index))
        write_contract(folder, f"run{index}.jsonl", name=f"bench{index}")


def bare(folder, count):
    (folder / "test_nothing.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")


if __name__ == "__main__":
    workload, count, folder = sys.argv[1:]
    globals()[workload](Path(folder), int(count))
