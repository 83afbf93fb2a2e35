"""Messages in order between two Dask clients, through queues on the scheduler.

So the coordinator need reach only the scheduler, and listens on no port of its own.
"""

from __future__ import annotations

import pickle
import uuid
from typing import Any, Generic, TypeVar

import anyio
from distributed import Client, Queue

M = TypeVar("M")


def queue_name() -> str:
    return f"driftlab-{uuid.uuid4().hex}"


class Outbox(Generic[M]):
    """What is sent while one batch travels makes up the next, so a slow network gets larger batches."""

    def __init__(self) -> None:
        self._waiting: list[M] = []
        self._filled = anyio.Event()

    def send(self, message: M) -> None:
        self._waiting.append(message)
        self._filled.set()

    async def deliver(self, queue: Any) -> None:
        """Runs until it is cancelled."""
        while True:
            await self._filled.wait()
            batch, self._waiting, self._filled = self._waiting, [], anyio.Event()
            await put(queue, batch)


async def opened_queue(client: Client, name: str) -> Any:
    return await Queue(name, client)


async def put(queue: Any, messages: list[Any]) -> None:
    await queue.put(pickle.dumps(messages))


async def get(queue: Any) -> list[Any]:
    """Pickle gives a cluster no new power: Dask's own tasks and results are pickles."""
    return pickle.loads(await queue.get())
