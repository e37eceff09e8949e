"""Input past a stated limit is refused, under a cap on memory and processor time."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import choice, numbered, write_contract, write_rows

resource = pytest.importorskip("resource")

pytestmark = pytest.mark.usefixtures("folder")

MIB = 2**20
LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(25)
)
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [[[[*a{n}]]]]\n" for n in range(100))
ECHO = f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 9}]"
DEEP = b'{"id": 1, "meta": ' + b"[" * 200_000 + b"]" * 200_000 + b"}"


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (512 * MIB, 512 * MIB))


def refusal():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "jev_calibration.plugin.entry",
        "--jev-calibration",
    ]
    lean = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=lean, preexec_fn=capped)
    assert done.returncode in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)
    assert ".py:" not in done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("# " + "x" * MIB, "a contract's limit"),
        ("a: " + "[" * 500, "32 levels of nesting"),
        (LAUGHS, "100,000 values"),
        (TOWER, "32 levels of nesting"),
        (ECHO, "characters with its aliases expanded"),
        ("a: &a [*a]", "names no earlier anchor"),
        (
            "name: a\nversion: 1\nquestion: {type: noul}\nrun: a\nbins: {count: 1e12}",
            "from 1 to 100",
        ),
    ],
    ids=["size", "nesting", "aliases", "nested aliases", "aliased text", "cycle", "bins"],
)
def test_a_contract(text, problem):
    Path("demo.jev.yaml").write_text(text)
    assert problem in refusal()


def bomb(byte):
    return gzip.compress(byte * (16 * MIB)) * 256


@pytest.mark.parametrize(
    ("name", "make", "problem"),
    [
        (
            "run.jsonl",
            lambda: b'{"id": 1}\n{"id": "' + b"x" * 17 * MIB + b'"}\n',
            "run.jsonl:2: this row is over 16 MiB",
        ),
        ("run.jsonl", lambda: DEEP, "run.jsonl:1: this row is nested too deeply"),
        ("run.json", lambda: b"[" + DEEP + b"]", "nested too deeply"),
        ("run.jsonl.gz", lambda: bomb(b"x"), "the limit"),
        ("run.jsonl.gz", lambda: bomb(b"\n"), "expands over 400 times"),
        ("run.csv.gz", lambda: bomb(b"\n"), "expands over 400 times"),
        ("run.json.gz", lambda: bomb(b" "), "expands over 400 times"),
        ("run.parquet.gz", lambda: bomb(b"\0"), "expands over 400 times"),
    ],
)
def test_a_run(name, make, problem):
    Path(name).write_bytes(make())
    write_contract(".", run=name)
    assert problem in refusal()


def test_slice_values():
    write_rows("demo.jsonl", numbered([choice(0.9)] * 1001))
    write_contract(".", slices={"each": {"field": "id", "gates": {"ece": {"max": 0.1}}}})
    assert "over 1,000 values" in refusal()
