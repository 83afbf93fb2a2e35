"""Messages in order between two Dask clients, through queues on the scheduler.

So the coordinator need reach only the scheduler, and listens on no port of its own.
"""

from __future__ import annotations

import asyncio
import itertools
import pickle
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any, Generic, TypeVar

import anyio
from distributed import Client, Queue

M = TypeVar("M")


def queue_name() -> str:
    return f"driftlab-{uuid.uuid4().hex}"


class Outbox(Generic[M]):
    """What is sent while one batch travels makes up the next, so a slow network gets larger batches."""

    def __init__(self) -> None:
        self.tickets = itertools.count()
        self.unanswered: dict[int, asyncio.Future[str]] = {}
        self._waiting: list[M] = []
        self._filled = anyio.Event()

    def send(self, message: M) -> None:
        self._waiting.append(message)
        self._filled.set()

    async def ask(self, ticket: int, question: M) -> str:
        """Wait for the other side's answer, and return its refusal, if any."""
        self.unanswered[ticket] = answer = asyncio.Future[str]()
        self.send(question)
        try:
            return await answer
        finally:
            del self.unanswered[ticket]

    def answered(self, ticket: int, refusal: str) -> None:
        if (answer := self.unanswered.get(ticket)) and not answer.done():
            answer.set_result(refusal)

    async def deliver(self, queue: Any) -> None:
        """Runs until it is cancelled."""
        while True:
            await self._filled.wait()
            batch, self._waiting, self._filled = self._waiting, [], anyio.Event()
            await put(queue, batch)


@asynccontextmanager
async def opened(client: Client, name: str) -> AsyncIterator[Any]:
    with closing(await Queue(name, client)) as queue:
        yield queue


async def put(queue: Any, messages: list[Any]) -> None:
    await queue.put(pickle.dumps(messages))


async def get(queue: Any) -> list[Any]:
    """Pickle gives a cluster no new power: Dask's own tasks and results are pickles."""
    return pickle.loads(await queue.get())
