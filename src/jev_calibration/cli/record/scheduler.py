"""Asks the pending cases a few at a time, and decides when to stop early."""

import asyncio
import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Never

from tqdm import tqdm

from jev_calibration.cli.record.calls import Caller, CallResult
from jev_calibration.cli.record.dataset import DatasetCase
from jev_calibration.cli.record.journal import Journal
from jev_calibration.cli.record.resume import Progress, reasons
from jev_calibration.cli.record.rows import ENCODER, Row
from jev_calibration.contract.model import Contract
from jev_calibration.errors import CalibrationError

OUTAGE = 20
"""This many failures in a row stop the recording."""


class Scheduler:
    def __init__(
        self,
        contract: Contract,
        progress: Progress,
        journal: Journal,
        *,
        concurrency: int,
        timeout: float,
        model: str | None,
    ) -> None:
        self._contract = contract
        self._progress = progress
        self._journal = journal
        self._concurrency = concurrency
        self._caller = Caller(contract, model or contract.model, timeout, _tell)
        self._failed_before = set(progress.failures)
        self._streak: list[CallResult] = []
        """The failures since the last answer. They are journalled once it is clear that they were
        no outage."""
        self._answered = False
        self._interrupted = False
        self._newcomer: Row | None = None
        self._stop: CalibrationError | None = None

    def ask(self, cases: Sequence[DatasetCase]) -> None:
        """Give every case an answer or a failure in the progress, or raise with why not."""
        bar = tqdm(total=len(cases), desc=self._contract.name, unit="case", disable=None)
        with _without_logs(), bar:
            try:
                asyncio.run(self._ask_all(cases, bar))
            finally:
                if self._newcomer:
                    self._journal.add([self._newcomer])
        if self._interrupted:
            raise KeyboardInterrupt
        if self._stop:
            raise self._stop
        down = any(
            failure.transient and failure.row.id not in self._failed_before
            for failure in self._streak
        )
        if down and not self._answered:
            raise self._outage()

    async def _ask_all(self, cases: Sequence[DatasetCase], bar: "tqdm[Never]") -> None:
        queue = iter(cases)
        room = (self._concurrency + OUTAGE) * self._longest_row(cases)
        async with self._caller.client:
            workers = [
                asyncio.create_task(self._work(queue, room, bar)) for _ in range(self._concurrency)
            ]
            # Where a loop cannot take signals, as on Windows, Ctrl-C drops the calls at once.
            with suppress(NotImplementedError, RuntimeError):
                loop = asyncio.get_running_loop()
                loop.add_signal_handler(signal.SIGINT, self._interrupt, workers)
            await asyncio.wait(workers)
        for worker in workers:
            if not worker.cancelled():
                worker.result()

    def _interrupt(self, workers: Sequence[asyncio.Task[None]]) -> None:
        if self._interrupted:
            for worker in workers:
                worker.cancel()
            return
        self._interrupted = True
        self._caller.stopped.set()
        _tell("Stopping once the calls under way are answered. Ctrl-C again drops them.")

    async def _work(self, queue: Iterator[DatasetCase], room: int, bar: "tqdm[Never]") -> None:
        try:
            for case in queue:
                self._journal.reserve(room)
                if (outcome := await self._caller.ask(case)) is None:
                    return
                if outcome.row.model:
                    self._take_answer(outcome.row, outcome.row.model)
                else:
                    self._take_failure(outcome)
                bar.update()
        except CalibrationError as error:
            self._stop = self._stop or error
            self._caller.stopped.set()

    def _take_answer(self, row: Row, model: str) -> None:
        progress = self._progress
        if not progress.allows(model):
            raise CalibrationError(
                f"the server answered as {model}, but the contract pins {progress.pinned}. Record "
                f"again once it serves that model, or pin {model} and raise `version`. If a "
                "gateway takes another name than it gives, pass that name as --model."
            )
        progress.model = progress.model or model
        if model != progress.model:
            if self._newcomer:
                self._journal.add([self._newcomer])
            # Journalled last, so that the next recording takes its model for the newest.
            self._newcomer = row
            raise CalibrationError(
                f"the model changed from {progress.model} to {model}, and a run takes only one. "
                f"Record again to have {model} answer every case, or pin `model`."
            )
        rows = [row, *(failure.row for failure in self._streak)]
        self._streak, self._answered = [], True
        progress.add(row)
        self._journal.add(rows)

    def _take_failure(self, outcome: CallResult) -> None:
        self._progress.add(outcome.row)
        # A case that is refused every time says nothing about the service.
        if outcome.transient or outcome.row.id not in self._failed_before:
            self._streak.append(outcome)
        if len(self._streak) >= OUTAGE:
            raise self._outage()

    def _outage(self) -> CalibrationError:
        return CalibrationError(
            f"every call is failing ({reasons(call.row for call in self._streak)}). Check the "
            "service, TYPESAFE_BASE_URL, the model's name and the question, then record again."
        )

    def _longest_row(self, cases: Sequence[DatasetCase]) -> int:
        """In bytes, and generous: each option may be named twice, with a float's every digit."""
        options = self._contract.question.options or []
        longest_id = max(len(ENCODER.encode(case.row.id)) for case in cases)
        return 350 + longest_id + 2 * len(ENCODER.encode(options)) + 25 * len(options)


def _tell(news: str) -> None:
    tqdm.write(news, file=sys.stderr)


@contextmanager
def _without_logs() -> Iterator[None]:
    """Importing the application may turn logging on, and the SDK's debug log holds whole bodies."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
