"""Times whole processes on simulated runs, and prints the tables of docs/performance.md.

python benchmarks/speed.py [peer] [features] [--data DIR]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BIN = Path(sys.executable).parent
PYTEST = [BIN / "pytest", "-p", "no:cacheprovider"]
GATE = [*PYTEST, "--jev-calibration"]
PEER = [BIN / "jevassert", "check", "pack", "-p", "predictions.jsonl", "--bootstrap", "0"]
COMMAND = BIN / "jev-calibration"

FEATURES = [
    ("JSON Lines", "native", GATE),
    ("gzip", "compressed", GATE),
    ("JSON document", "document", GATE),
    ("CSV", "table", GATE),
    ("Parquet", "parquet", GATE),
    ("labels file in another order", "shuffled", GATE),
    ("Score from distributions", "score", GATE),
    ("unrounded scores", "unrounded", GATE),
    ("255 options", "options", GATE),
    ("groups of three", "grouped", GATE),
    ("50 slice values, three gates each", "sliced", [*GATE, "bench.jev.yaml"]),
    ("20 tests that use the fixture", "sliced", PYTEST),
    ("regression", "regression", GATE),
    ("failing", "failing", GATE),
    ("failing, with JUnit", "failing", [*GATE, "--junitxml=junit.xml"]),
    ("failing, with JSON, Markdown and HTML", "failing", [*GATE, "--jev-calibration-report=out"]),
    ("`init`", "native", [COMMAND, "init", "run.jsonl"]),
    ("`freeze`", "native", [COMMAND, "freeze", "bench.jev.yaml"]),
    ("split over 200 contracts", "many", GATE),
    ("the same with `-n 2 --dist loadfile`", "many", [*GATE, "-n", "2", "--dist", "loadfile"]),
]


def project(data, workload, cases):
    """Written by another process, since a child's peak memory starts from its parent's."""
    folder = data / f"{workload}-{cases}"
    if not (folder / "pytest.ini").exists():
        folder.mkdir(parents=True)
        script = Path(__file__).with_name("workloads.py")
        subprocess.run([sys.executable, script, workload, str(cases), folder], check=True)
        (folder / "pytest.ini").write_text("[pytest]\n")
    return folder


def once(command, folder):
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read().decode()
    # A failed gate is a result; a run that could not be read is not.
    if process.returncode > 1 or "FAILED, not judged" in text or "Traceback" in text:
        raise SystemExit(f"{command} broke in {folder}:\n{text}")
    for leftover in (*folder.glob("run.jev.yaml"), *folder.glob("*.jev.lock")):
        leftover.unlink()
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def medians(jobs, repeats):
    """Seconds and MiB for each job. The jobs take turns, so that they share the machine's moods."""
    rounds = [[once(*job) for job in jobs] for _ in range(repeats)]
    return [
        tuple(map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)
    ]


def beside_the_peer(data):
    bare, small = project(data, "bare", 0), project(data, "jevassert", 1000)
    jobs = [([*PYTEST, "-p", "no:jev_calibration"], bare), (PYTEST, bare), (GATE, small)]
    (without, _), (idle, _), (gate, _) = medians(jobs, 41)
    print(f"Bare pytest: {without:.3f} s. The idle plugin adds {1000 * (idle - without):.1f} ms.")
    print(f"1,000 cases: {gate:.3f} s, {gate / without:.2f}x bare pytest.\n")
    print(
        "| Cases | Time | jevassert | Faster | Memory | jevassert | Smaller |\n" + "|---" * 7 + "|"
    )
    for cases, repeats in ((100_000, 7), (1_000_000, 3)):
        folder = project(data, "jevassert", cases)
        (ours, small), (theirs, large) = medians([(GATE, folder), (PEER, folder)], repeats)
        times = f"{ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}x"
        print(
            f"| {cases:,} | {times} | {small:,.0f} MiB | {large:,.0f} MiB | {large / small:.1f}x |"
        )
    [(huge, memory)] = medians([(GATE, project(data, "jevassert", 10_000_000))], 3)
    print(
        f"| 10,000,000 | {huge:.1f} s ({huge / ours:.1f}x a million) | | | {memory:,.0f} "
        "MiB | | |\n"
    )


def features(data):
    sizes = (10_000, 1_000_000)
    print("| Feature | " + " | ".join(f"{cases:,} cases" for cases in sizes) + " |\n|---|---|---|")
    for title, workload, command in FEATURES:
        results = (medians([(command, project(data, workload, cases))], 3)[0] for cases in sizes)
        print(
            f"| {title} | " + " | ".join(f"{s:.2f} s, {mib:,.0f} MiB" for s, mib in results) + " |",
            flush=True,
        )


def main():
    parts = {"peer": beside_the_peer, "features": features}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--data", type=Path, help="keep the 12 GB of runs here, to use again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts or parts:
            parts[part]((options.data or Path(scratch)).absolute())


if __name__ == "__main__":
    main()
