"""The SDK's client, set up for recording."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import httpx2
from typesafe_sdk import AsyncTypeSafeClient, RetryPolicy, TypeSafeError
from typesafe_sdk.constants import API_KEY_ENV, BASE_URL_ENV

from jev_calibration import limits
from jev_calibration.errors import CalibrationError

REPLY_BYTES = 8 * limits.MIB


class ReplyTooLarge(Exception):
    pass


def open_client(model: str | None, timeout: float) -> AsyncTypeSafeClient:
    try:
        # Where it can, the SDK compresses with zstd, which not every gateway takes.
        client = AsyncTypeSafeClient(
            model=model, timeout=timeout, retry=RetryPolicy(max_retries=0), compression=False
        )
    except TypeSafeError:
        raise CalibrationError(f"there is no usable API key. Set {API_KEY_ENV}.") from None
    except Exception as error:
        raise unusable(error) from None
    # An HTTP client of our own would lose the SDK's settings for TLS, so we wrap the SDK's.
    http: Any = client._http_client
    http.send = partial(_send_capped, http.send)
    return client


def unusable(error: Exception) -> CalibrationError:
    problem = f"the SDK cannot make a call ({type(error).__name__})."
    return CalibrationError(f"{problem} Check {BASE_URL_ENV} and any proxy settings.")


async def _send_capped(
    send: Callable[..., Awaitable[httpx2.Response]], request: httpx2.Request, **options: Any
) -> httpx2.Response:
    body = bytearray()
    async with aclosing(await send(request, **options | {"stream": True})) as response:
        chunks: Any = response.aiter_bytes()
        async with aclosing(chunks):
            async for chunk in chunks:
                body += chunk
                if len(body) > REPLY_BYTES:
                    raise ReplyTooLarge
    headers = response.headers.copy()
    headers.pop("content-encoding", None)
    return httpx2.Response(
        response.status_code, headers=headers, content=bytes(body), request=request
    )
