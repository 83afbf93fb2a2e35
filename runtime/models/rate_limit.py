"""When a call may start: how many at once, how often, and not while the service asks for a rest."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Protocol
from weakref import WeakValueDictionary

import anyio

from ...eventlog.messages import Tokens

_CHECK_EVERY_SECONDS = 0.1


class Waiter(Protocol):
    """Whoever waits for a slot, as the limiter sees them."""

    @property
    def run(self) -> str: ...

    def check(self) -> None:
        """Raise `Paused` if no attempt may start. Called before each one, and often during any wait."""

    def waiting(self, seconds: float, why: str) -> None:
        """The call is about to wait, for a reason that the user should see."""


class Watcher(Waiter, Protocol):
    """Whoever made a call, as the client sees them."""

    async def failed(
        self, error: str, tokens: Tokens | None, cost: float | None, cost_unknown: bool, status: int | None
    ) -> None:
        """An attempt failed, having reported this usage. With `cost_unknown`, more may have been billed.

        `status` is that of the HTTP response, if there was one.
        """

    async def retrying(self) -> None:
        """Wait until another attempt may be made."""


@dataclass
class _Hold:
    until: float = 0.0
    why: str = ""


# An agent and its judge have limits of their own, but a throttled endpoint is throttled for both.
_holds: WeakValueDictionary[str, _Hold] = WeakValueDictionary()


class Limiter:
    """The limits of one profile, and the back-off of everything in this process that uses its endpoint."""

    def __init__(self, endpoint: str, concurrency: int, requests_per_minute: float | None = None) -> None:
        self._slots = anyio.Semaphore(concurrency, fast_acquire=True)
        self._interval = 60 / requests_per_minute if requests_per_minute else 0.0
        self._next_start = 0.0
        self._hold = _holds.setdefault(endpoint, _Hold())

    @asynccontextmanager
    async def slot(self, watcher: Waiter) -> AsyncIterator[None]:
        """Wait until one attempt may start, and count it as in flight until the block ends."""
        async with self._slots:
            shown = 0.0
            while (until := max(self._hold.until, self._next_start)) > (now := time.monotonic()):
                if self._hold.until > max(now, shown):
                    shown = self._hold.until
                    watcher.waiting(shown - now, self._hold.why)
                await wait(until - now, watcher)
            self._next_start = now + self._interval
            yield

    def hold_off(self, seconds: float, why: str) -> None:
        """Let no attempt start at this endpoint for a while."""
        until = time.monotonic() + seconds
        if until > self._hold.until:
            self._hold.until, self._hold.why = until, why


NewLimiter = Callable[[str, int, float | None], Limiter]
"""Builds a limiter as `Limiter` does. On a cluster it builds a stub of the coordinator's."""


async def wait(seconds: float, watcher: Waiter) -> None:
    """Sleep, but give way at once to a run that is stopping."""
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        watcher.check()
        await anyio.sleep(min(left, _CHECK_EVERY_SECONDS))
