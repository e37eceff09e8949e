"""Runs `init`, and reads what it wrote or said."""

import shlex
from pathlib import Path

from support import write_rows

from jev_calibration import evaluate
from jev_calibration.cli.main import main


def judged(*arguments):
    """The result of the one contract that these arguments give."""
    assert main(["init", *arguments]) == 0
    [path] = Path().glob("*.jev.yaml")
    return evaluate(path)


def figures(result):
    return result.population.valid, round(result.accuracy, 4), round(result.ece, 4)


def from_rows(rows, *options):
    write_rows("run.jsonl", rows)
    return judged("run.jsonl", *options)


def refused(capsys, *arguments):
    assert main(["init", *arguments]) == 1
    assert not list(Path().glob("*.jev.yaml"))
    return capsys.readouterr().err


def next_arguments(message):
    """Those of the command that a message ends with."""
    return shlex.split(message.splitlines()[-1].removeprefix("Next: jev-calibration init"))
