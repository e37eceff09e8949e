"""Parses the command line, and turns bad input into a message and an exit code."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from jev_calibration.errors import CalibrationError
from jev_calibration.text import log_safe

_PACKAGES = ("init", "record")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parser().parse_args(arguments)
    try:
        module = f"jev_calibration.cli.{options.command}"
        return int(import_module(module + ".command" * (options.command in _PACKAGES)).run(options))
    except CalibrationError as error:
        print(log_safe(f"jev-calibration {options.command}: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141


def _rate(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jev-calibration",
        description="Write, record and freeze the contracts that `pytest --jev-calibration` gates.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
        )

    init = command("init", "write a contract for a run that you already have")
    init.add_argument("run", metavar="RUN", help="a file, or a quoted glob of shards")
    init.add_argument("--labels", metavar="FILE", help="gold labels that are kept apart")
    init.add_argument("--rows", metavar="PATH", help="where the cases are in a JSON document")
    init.add_argument(
        "--question", metavar="NAME", help="which question, if the rows answer several"
    )
    init.add_argument(
        "--type", choices=("choice", "score", "noul"), help="the question's primitive"
    )
    init.add_argument(
        "--field",
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="settle a field, such as expected=gold or labels.id=ticket (repeatable)",
    )
    init.add_argument(
        "--where", action="append", default=[], metavar="PATH=VALUE", help="keep only these rows"
    )
    init.add_argument("--split", help="the split to gate, if none is called heldout")

    record = command(
        "record", "ask Jev the contract's question about each case, and freeze the run"
    )
    record.add_argument("contract", metavar="CONTRACT", type=Path)
    record.add_argument(
        "--concurrency", type=int, default=8, metavar="N", help="calls at a time (default: 8)"
    )
    record.add_argument(
        "--timeout", type=float, default=30, metavar="SECONDS", help="for a call (default: 30)"
    )
    record.add_argument(
        "--model",
        metavar="NAME",
        help="the name to request, if a gateway takes another than the contract's `model`",
    )

    freeze = command("freeze", "write the lock for a run that was recorded some other way")
    freeze.add_argument("contract", metavar="CONTRACT", type=Path, nargs="+")

    threshold = command(
        "threshold", "find the lowest automation threshold whose error is certified"
    )
    threshold.add_argument("contract", metavar="CONTRACT", type=Path)
    threshold.add_argument(
        "--max-error", type=_rate, default=0.05, metavar="RATE", help="default: 0.05"
    )
    threshold.add_argument(
        "--split", default="dev", help="any split but the gated one (default: dev)"
    )

    command("schema", "print the JSON Schema of a contract, for editors")
    return parser
