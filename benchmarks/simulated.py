"""Feeds simulated answers to the gate through its public API, and spreads the work over cores."""

import tempfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import yaml

from jev_calibration import evaluate, load_contract


def generator(*cell):
    """Each cell of a table has its own seed, so it does not depend on the others."""
    return np.random.default_rng(zlib.crc32(repr(cell).encode()))


def answers(primitive, scores, outcomes):
    """Rows in the native shape. An outcome is being right, or for a Noul a gold of yes."""
    rows = []
    for index, (score, outcome) in enumerate(zip(scores.tolist(), outcomes.tolist(), strict=True)):
        if primitive == "noul":
            answer, gold = {"noul": score}, outcome
        elif primitive == "score":
            answer, gold = {"confidence": score, "level": 1}, int(outcome)
        else:
            answer, gold = {"confidence": score, "choice": "a" if outcome else "b"}, "a"
        rows.append({"id": str(index), "expected": gold, "actual": answer})
    return rows


class Gate:
    """One contract, which judges rows that are held in memory."""

    def __init__(self, primitive, **keys):
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        contract = {"name": "simulated", "version": 1, "question": {"type": primitive}}
        (folder / "s.jev.yaml").write_text(yaml.safe_dump(contract | {"run": "run.rows"} | keys))
        (folder / "baseline.rows").touch()
        self.contract = load_contract(folder / "s.jev.yaml")

    def __call__(self, run, baseline=None):
        return evaluate(self.contract, run=run, readers={".rows": lambda _: baseline})


def in_parallel(function, cells):
    with ProcessPoolExecutor() as pool:
        return dict(zip(cells, pool.map(function, *zip(*cells, strict=True)), strict=True))


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)
