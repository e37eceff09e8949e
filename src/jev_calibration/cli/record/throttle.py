"""Slows every call down when the server pushes back, and lets a stop end any wait."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress


class Throttle:
    """The calls allowed at once halve at a rate limit, and grow by one a round, as in TCP."""

    def __init__(self, concurrency: int) -> None:
        self.stopped = asyncio.Event()
        self._most = concurrency
        self._allowed = float(concurrency)
        self._under_way = 0
        self._call_ended = asyncio.Event()
        self._held_until = 0.0
        self._halved_at = 0.0

    @asynccontextmanager
    async def turn(self, delay: float) -> AsyncIterator[None]:
        """Wait for room for one call, or for a stop."""
        earliest = time.monotonic() + delay
        while not self.stopped.is_set():
            if (seconds := max(earliest, self._held_until) - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.stopped.wait(), seconds)
            elif self._under_way >= int(self._allowed):
                self._call_ended.clear()
                await self._call_ended.wait()
            else:
                break
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
            self._call_ended.set()

    def hold(self, seconds: float) -> float:
        """Start no call for this long. Returns how much longer that is than the hold before."""
        now = time.monotonic()
        before = max(now, self._held_until)
        self._held_until = max(before, now + seconds)
        return self._held_until - before

    def slow_down(self, call_started: float) -> None:
        """Calls that were under way together are refused together, and count once."""
        if call_started >= self._halved_at:
            self._allowed = max(1.0, self._allowed / 2)
            self._halved_at = time.monotonic()

    def speed_up(self) -> None:
        self._allowed = min(self._most, self._allowed + 1 / self._allowed)
