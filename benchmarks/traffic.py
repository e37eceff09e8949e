"""Simulated production traffic, and the audits that label some of it."""

import numpy as np
import polars as pl

from jev_calibration import evaluate, load_contract

THRESHOLD = 0.9
AUTOMATED = 0.68
LABELS = np.array(["billing", "returns", "fraud"])


def traffic(rng, rows, error=0.05):
    """68% of it is automated, with this error. The rest is 5 points overconfident.

    A tenth is in German, which is wrong twice as often as the rest. 4% is answered as fraud.
    """
    automated, german = rng.random(rows) < AUTOMATED, rng.random(rows) < 0.1
    high, low = rng.beta(1, 3, rows), rng.beta(1.2, 2, rows)
    score = np.where(automated, 1 - 0.1 * high, 0.89 - 0.5 * low).round(2)
    chance = np.where(automated, error * (0.5 + 2 * high), 1.05 - score)
    wrong = rng.random(rows) < chance * np.where(german, 2, 1) / 1.1
    answer = rng.choice(3, rows, p=[0.56, 0.4, 0.04])
    mistake = np.where(answer == 2, 0, np.where(rng.random(rows) < 0.15, 2, 1 - answer))
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "choice": pl.Series(LABELS).gather(answer),
            "confidence": score,
            "expected": pl.Series(LABELS).gather(np.where(wrong, mistake, answer)),
            "language": pl.Series(["en", "de"]).gather(german.astype(int)),
        }
    )


def audited(rng, frame, rate):
    """Each row keeps its label with the chance `rate`, which is recorded."""
    rate = np.broadcast_to(rate, len(frame))
    kept = pl.when(pl.Series(rng.random(len(frame)) < rate)).then(pl.col("expected"))
    return frame.with_columns(expected=kept, rate=rate, weight=1 / rate)


def review_and_audit(frame, audit):
    """The rates when all that goes to review is labelled, and `audit` of the rest."""
    return np.where(frame["confidence"].to_numpy() >= THRESHOLD, audit, 1.0)


def gate(**keys):
    """A function that judges a frame under this contract."""
    written = {"question": {"type": "choice"}, "automation": {"threshold": THRESHOLD}}
    contract = load_contract(written | {"run": "log.parquet"} | keys)
    return lambda frame: evaluate(contract, run=frame)
