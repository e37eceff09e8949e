"""One request to Jev through the SDK, with its retries."""

import asyncio
import json
import os
import random
import re
import time
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from typesafe_sdk import (
    Image,
    SystemOneResponse,
    TypeSafeAPIConnectionError,
    TypeSafeAPIError,
    TypeSafeAPIResponseValidationError,
    TypeSafeError,
    TypeSafeRateLimitError,
)
from typesafe_sdk.constants import API_KEY_ENV

from jev_calibration import limits
from jev_calibration.cli.record.client import REPLY_BYTES, ReplyTooLarge, open_client, unusable
from jev_calibration.cli.record.replies import AnswerChecker, MalformedError, usage_share
from jev_calibration.cli.record.requests import Part, Request
from jev_calibration.cli.record.resume import Progress
from jev_calibration.cli.record.throttle import Throttle
from jev_calibration.errors import CalibrationError

BACKOFF = (0.5, 1.0, 2.0, 4.0)
"""Seconds before each retry, where the server names no wait of its own."""

_WAIT_WORTH_TELLING = 5
_MODEL_NAME = re.compile(r"[\w~@:./+-]{1,100}", re.ASCII)


class CallResult(Struct, frozen=True):
    parts: list[Part]
    """The request's parts, each with its outcome in its row."""
    transient: bool = False
    """Whether it failed for a reason that has nothing to do with its case."""
    rejected: bool = False
    """Whether the server found fault with the request, which may be with one question only."""


class Caller:
    """Retries are made here, not in the SDK, so that one refusal holds back every call."""

    def __init__(
        self,
        recordings: Iterable[Progress],
        model: str | None,
        timeout: float,
        throttle: Throttle,
        tell: Callable[[str], None],
    ) -> None:
        self._checkers = {
            progress: AnswerChecker(progress.plan.contract.question) for progress in recordings
        }
        self._timeout = timeout
        self._throttle = throttle
        self._tell = tell
        self._key = os.environ.get(API_KEY_ENV, "").strip()
        self.client = open_client(model, timeout)

    async def ask(self, request: Request) -> CallResult | None:
        """None if recording stopped before there was an outcome."""
        for backoff, next_backoff in zip((0, *BACKOFF), (*BACKOFF, 0), strict=True):
            async with self._throttle.turn(backoff * random.uniform(0.75, 1)):
                if self._throttle.stopped.is_set():
                    return None
                result = await self._attempt(request, next_backoff)
            if not result.transient:
                break
        return result

    async def _attempt(self, request: Request, backoff: float) -> CallResult:
        started, transient, rejected = time.monotonic(), False, False
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._send(request)
        except TimeoutError:
            problem, transient = "timeout", True
        except TypeSafeAPIConnectionError:
            problem, transient = "no connection", True
        except ReplyTooLarge:
            problem = f"malformed: the reply is over {REPLY_BYTES // limits.MIB} MiB"
        except TypeSafeAPIResponseValidationError:
            problem = "malformed: not a response of Jev's API"
        except TypeSafeAPIError as error:
            problem = _problem(error)
            transient = error.status in (408, 429) or error.status >= 500
            rejected = error.status in (400, 413, 422)
            if transient:
                self._hold_back(error, started, backoff)
        except TypeSafeError as error:
            raise CalibrationError(f"the SDK will not send this request: {error}") from None
        except Exception as error:
            raise unusable(error) from None
        else:
            self._throttle.speed_up()
            return self._answered(request, response, _milliseconds_since(started))
        latency = _milliseconds_since(started)
        parts = [_with(part, error=problem, latency_ms=latency) for part in request.parts.values()]
        return CallResult(parts, transient, rejected)

    async def _send(self, request: Request) -> SystemOneResponse:
        state = request.case.state.decode()
        images = {name: Image(data) for name, data in request.case.images.items()}
        for name, image in images.items():
            state = state.replace(name, str(image))
        questions: dict[str, Any] = {
            name: part.progress.plan.contract.question.as_sent()
            for name, part in request.parts.items()
        }
        with self.client.attach_assets(list(images.values())):
            return await self.client.system_one(json.loads(state), questions)

    def _answered(
        self, request: Request, response: SystemOneResponse, latency: float
    ) -> CallResult:
        model, parts = response.model, []
        # A local server may be given a key so short that any name holds it.
        named = _MODEL_NAME.fullmatch(model) and not (len(self._key) >= 8 and self._key in model)
        costs = {"latency_ms": latency, "usage": usage_share(response, len(request.parts))}
        for name, part in request.parts.items():
            try:
                actual = self._checkers[part.progress].actual(response.answers.get(name))
                if not named:
                    raise MalformedError("no model is named")
            except MalformedError as error:
                parts.append(_with(part, error=f"malformed: {error}", **costs))
            else:
                parts.append(_with(part, model=model, actual=actual, **costs))
        return CallResult(parts)

    def _hold_back(self, error: TypeSafeAPIError, started: float, backoff: float) -> None:
        # Only this class of the SDK reads the header, though a 529 may carry it too.
        asked_ms = TypeSafeRateLimitError(429, None, error.headers).retry_after_ms
        if error.status == 429:
            self._throttle.slow_down(started)
            self._throttle.hold(backoff if asked_ms is None else 0)
        if asked_ms and self._throttle.hold(asked_ms / 1000) >= _WAIT_WORTH_TELLING:
            seconds = asked_ms / 1000
            self._tell(f"Waiting {seconds:,.0f} s, as the server asks (HTTP {error.status}).")


def _problem(error: TypeSafeAPIError) -> str:
    """Never the server's own words, which may echo the key or the state."""
    status = f"HTTP {error.status}"
    # The API itself answers in JSON. A web page comes from the firewall in front of it.
    if error.status == 403 and _is_web_page(error):
        return f"{status}: a firewall refused the request"
    if error.status in (401, 402, 403):
        raise CalibrationError(
            f"the server refused the API key ({status}). Check {API_KEY_ENV} and its account, "
            "then record again."
        ) from None
    too_large = error.status == 413 or "max_tokens_exceeded" in str(error.body)
    return f"{status}: the request is too large" if too_large else status


def _is_web_page(error: TypeSafeAPIError) -> bool:
    markup = isinstance(error.body, str) and error.body.lstrip().startswith("<")
    return markup or "html" in error.headers.get("content-type", "").lower()


def _milliseconds_since(start: float) -> float:
    return round(1000 * (time.monotonic() - start), 1)


def _with(part: Part, **outcome: Any) -> Part:
    return Part(part.progress, replace(part.row, **outcome))
