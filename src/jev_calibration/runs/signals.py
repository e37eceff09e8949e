"""Which number is calibrated, and which one the application thresholds."""

import numpy as np
from msgspec import Struct

from jev_calibration.arrays import MISSING, ONE, Flags, Ints
from jev_calibration.contract.automation import Trigger
from jev_calibration.contract.model import Contract
from jev_calibration.contract.scalars import Signal

OTHER_SIGNAL: dict[str, Signal] = {"confidence": "probability", "probability": "confidence"}


class Signals(Struct, frozen=True):
    columns: dict[str, Ints]
    """Confidence, probability and margin, in billionths or MISSING."""
    signal: Signal
    trigger: Trigger
    assumptions: list[str]


def choose_signals(
    contract: Contract, columns: dict[str, Ints], answered: Flags, prefer: Signal | None
) -> Signals:
    """`prefer` is the signal of a run that this one will be compared with."""
    total = np.count_nonzero(answered)
    counts = {
        name: np.count_nonzero(answered & (column != MISSING)) for name, column in columns.items()
    }

    def recorded(*names: Signal) -> Signal:
        """The first that most answers have."""
        return next(
            (name for name in names if 2 * counts[name] > total),
            max(names[::-1], key=counts.__getitem__),
        )

    signal = contract.signal or recorded(prefer or "probability", "probability", "confidence")
    stated = contract.automation.signal if contract.automation else None
    trigger = stated or recorded("confidence", "probability")
    if contract.outcome.kind == "yes":
        columns, trigger = (
            columns | {"confidence": np.broadcast_to(np.int32(MISSING), len(answered))},
            "probability",
        )
    elif contract.automation is None:
        trigger = contract.signal or trigger
    options, assumptions = len(contract.question.described), []
    lacking = (columns["probability"] == MISSING) & (columns["confidence"] != MISSING)
    plain_choice = contract.question.type == "choice" and contract.outcome.kind == "right"
    if (
        "probability" in (contract.signal, stated)
        and plain_choice
        and options
        and (lacking & answered).any()
    ):
        # TypeSafe defines a Choice's confidence as (p − 1/n)/(1 − 1/n).
        recovered = np.rint((ONE + columns["confidence"] * float(options - 1)) / options)
        columns = columns | {
            "probability": np.where(lacking, recovered, columns["probability"]).astype(np.int32)
        }
        assumptions.append(
            f"probability is recovered from confidence by TypeSafe's formula for {options} options"
        )
    return Signals(columns, signal, trigger, assumptions)
