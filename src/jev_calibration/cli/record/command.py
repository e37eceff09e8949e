"""`jev-calibration record`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from jev_calibration.api import load_contract
from jev_calibration.cli.console import say
from jev_calibration.cli.record.recorder import record
from jev_calibration.cli.record.resume import reasons
from jev_calibration.errors import CalibrationError, listing
from jev_calibration.text import counted

# The SDK keeps this many connections, and a call that waits for one would time out.
_MOST_CALLS = 100


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("contract", metavar="CONTRACT", type=Path)
    parser.add_argument(
        "--concurrency", type=int, default=8, metavar="N", help="calls at a time (default: 8)"
    )
    parser.add_argument(
        "--timeout", type=float, default=30, metavar="SECONDS", help="for a call (default: 30)"
    )
    parser.add_argument(
        "--model",
        metavar="NAME",
        help="the name to request, if a gateway takes another than the contract's `model`",
    )


def run(options: Namespace) -> int:
    if not 1 <= options.concurrency <= _MOST_CALLS:
        raise CalibrationError(f"--concurrency must be from 1 to {_MOST_CALLS}.")
    if not 0 < options.timeout <= 3600:
        raise CalibrationError("--timeout must be over 0 and at most 3600 seconds.")
    contract = load_contract(options.contract, strict=False)
    try:
        done = record(
            contract, concurrency=options.concurrency, timeout=options.timeout, model=options.model
        )
    except KeyboardInterrupt:
        print("Interrupted. The answers so far are kept: record again to go on.", file=sys.stderr)
        raise
    say(
        f"Wrote {done.run}: {counted(done.cases, 'case')} for {done.model}, "
        f"{done.asked:,} asked and {done.cases - done.asked:,} reused.",
        f"Wrote {contract.lock.name}. Commit it with the contract and the run.",
        *(f"  {change}" for change in done.changes),
    )
    if done.copy:
        say(f"The old run had rows that record did not write, so it is kept as {done.copy}.")
    if done.failures:
        raise CalibrationError(
            f"{counted(len(done.failures), 'case')} failed ({reasons(done.failures)}): "
            f"{listing((row.id for row in done.failures), 10)}. The run holds them as failures. "
            "Record again to ask only those."
        )
    return 0
