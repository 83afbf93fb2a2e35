"""Awaiting work on another thread's event loop.

`asyncio.run_coroutine_threadsafe` does the same, but writes to a socket to wake the other thread for every
message. Each write hands over the interpreter's lock, so two busy threads spend much of their time taking
turns. Here a loop is woken only if its inbox was empty, and then takes all that has come in meanwhile.
"""

from __future__ import annotations

import asyncio
import contextvars
from asyncio import AbstractEventLoop, Future, Task
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")


async def on_loop(loop: AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Await work on another thread's event loop. Cancelling the wait cancels the work."""
    crossing = _Crossing(work)
    _send(loop, crossing.start)
    try:
        return await crossing.outcome
    except asyncio.CancelledError:
        with suppress(RuntimeError):  # that loop is closed
            _send(loop, crossing.cancel)
        raise


class _Crossing(Generic[T]):
    """It is built on the waiting thread. `start` and `cancel` are called on the working one."""

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self.outcome: Future[T] = asyncio.get_running_loop().create_future()
        self._work = work
        self._context = contextvars.copy_context()
        self._task: Task[T]

    def start(self) -> None:
        self._task = asyncio.create_task(self._work, context=self._context)
        self._task.add_done_callback(self._report)

    def cancel(self) -> None:
        self._task.cancel()

    def _report(self, task: Task[T]) -> None:
        if not task.cancelled():
            task.exception()  # or asyncio would print one that nobody waits for any more
        with suppress(RuntimeError):  # the waiting loop is closed
            _send(self.outcome.get_loop(), self._settle)

    def _settle(self) -> None:
        if self.outcome.done():
            return
        if self._task.cancelled():
            self.outcome.cancel()
        elif (error := self._task.exception()) is not None:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(self._task.result())


class _Inbox:
    def __init__(self) -> None:
        self.messages: deque[Callable[[], None]] = deque()
        self.is_due = False

    def deliver(self) -> None:
        self.is_due = False  # first, so that a message which comes too late for this round wakes it again
        while self.messages:
            self.messages.popleft()()


_inboxes: WeakKeyDictionary[AbstractEventLoop, _Inbox] = WeakKeyDictionary()


def _send(loop: AbstractEventLoop, message: Callable[[], None]) -> None:
    """Have a loop call a function, in the order of sending. Raises `RuntimeError` if it is closed."""
    if loop.is_closed():
        raise RuntimeError("Event loop is closed")
    inbox = _inboxes.get(loop) or _inboxes.setdefault(loop, _Inbox())
    inbox.messages.append(message)
    if not inbox.is_due:
        inbox.is_due = True
        loop.call_soon_threadsafe(inbox.deliver)
