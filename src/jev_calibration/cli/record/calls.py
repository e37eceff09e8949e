"""One case's call to Jev through the SDK, with its retries."""

import asyncio
import os
import random
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from typesafe_sdk import (
    AsyncTypeSafeClient,
    RetryPolicy,
    SystemOneResponse,
    TypeSafeAPIConnectionError,
    TypeSafeAPIError,
    TypeSafeAPIResponseValidationError,
    TypeSafeAPITimeoutError,
    TypeSafeError,
    TypeSafeRateLimitError,
)
from typesafe_sdk.constants import API_KEY_ENV, BASE_URL_ENV

from jev_calibration.cli.record.dataset import DatasetCase
from jev_calibration.cli.record.replies import AnswerChecker, MalformedError
from jev_calibration.cli.record.rows import Row
from jev_calibration.contract.model import Contract
from jev_calibration.errors import CalibrationError

BACKOFF = (0.5, 1.0, 2.0, 4.0)
"""Seconds before each retry, where the server names no wait of its own."""

_WAIT_WORTH_TELLING = 5
_MODEL_NAME = re.compile(r"[\w~@:./+-]{1,100}", re.ASCII)


class CallResult(msgspec.Struct, frozen=True):
    row: Row
    transient: bool = False
    """Whether it failed for a reason that has nothing to do with its case."""


class Caller:
    """Retries are made here, not in the SDK, so that one Retry-After holds back every call and
    no wait outlasts a stop."""

    def __init__(
        self, contract: Contract, model: str | None, timeout: float, tell: Callable[[str], None]
    ) -> None:
        self.stopped = asyncio.Event()
        self._name = contract.question.name or contract.name
        self._questions: dict[str, Any] = {self._name: contract.question.as_sent()}
        self._checker = AnswerChecker(contract.question)
        self._tell = tell
        self._held_until = 0.0
        self._key = os.environ.get(API_KEY_ENV, "").strip()
        try:
            self.client = AsyncTypeSafeClient(
                model=model, timeout=timeout, retry=RetryPolicy(max_retries=0)
            )
        except TypeSafeError:
            raise CalibrationError(f"there is no usable API key. Set {API_KEY_ENV}.") from None
        except Exception as error:
            raise _unusable(error) from None

    async def ask(self, case: DatasetCase) -> CallResult | None:
        """None if recording stopped before there was an outcome."""
        problem = ""
        for backoff in (0, *BACKOFF):
            await self._wait(time.monotonic() + backoff * random.uniform(0.75, 1))
            if self.stopped.is_set():
                return None
            try:
                response = await self.client.system_one(
                    msgspec.json.decode(case.state), self._questions
                )
            except TypeSafeAPITimeoutError:
                problem = "timeout"
            except TypeSafeAPIConnectionError:
                problem = "no connection"
            except TypeSafeAPIResponseValidationError:
                return CallResult(_failed(case, "malformed: not a response of Jev's API"))
            except TypeSafeAPIError as error:
                problem = _problem(error)
                if error.status not in (408, 429) and error.status < 500:
                    return CallResult(_failed(case, problem))
                self._hold(error)
            except TypeSafeError as error:
                raise CalibrationError(f"the SDK will not send this request: {error}") from None
            except Exception as error:
                raise _unusable(error) from None
            else:
                return CallResult(self._answered(case, response))
        return CallResult(_failed(case, problem), transient=True)

    def _answered(self, case: DatasetCase, response: SystemOneResponse) -> Row:
        model = response.model
        try:
            actual = self._checker.actual(response.answers.get(self._name))
            # A local server may be given a key so short that any name holds it.
            if not _MODEL_NAME.fullmatch(model) or (len(self._key) >= 8 and self._key in model):
                raise MalformedError("no model is named")
        except MalformedError as error:
            return _failed(case, f"malformed: {error}")
        return Row(id=case.row.id, model=model, actual=actual, request_hash=case.row.request_hash)

    def _hold(self, error: TypeSafeAPIError) -> None:
        # Only this class of the SDK reads the header, though a 529 may carry it too.
        seconds = (TypeSafeRateLimitError(429, None, error.headers).retry_after_ms or 0) / 1000
        now = time.monotonic()
        if now + seconds >= max(now, self._held_until) + _WAIT_WORTH_TELLING:
            self._tell(f"Waiting {seconds:,.0f} s, as the server asks (HTTP {error.status}).")
        self._held_until = max(self._held_until, now + seconds)

    async def _wait(self, until: float) -> None:
        while not self.stopped.is_set():
            if (seconds := max(until, self._held_until) - time.monotonic()) <= 0:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopped.wait(), seconds)


def _problem(error: TypeSafeAPIError) -> str:
    """Never the server's own words, which may echo the key or the state."""
    status = f"HTTP {error.status}"
    if error.status in (401, 402, 403):
        raise CalibrationError(
            f"the server refused the API key ({status}). Check {API_KEY_ENV} and its account, "
            "then record again."
        ) from None
    too_large = error.status == 413 or "max_tokens_exceeded" in str(error.body)
    return f"{status}: the request is too large" if too_large else status


def _unusable(error: Exception) -> CalibrationError:
    problem = f"the SDK cannot make a call ({type(error).__name__})."
    return CalibrationError(f"{problem} Check {BASE_URL_ENV} and any proxy settings.")


def _failed(case: DatasetCase, problem: str) -> Row:
    return Row(id=case.row.id, actual=None, error=problem, request_hash=case.row.request_hash)
