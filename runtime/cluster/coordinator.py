"""The coordinator's side: a task on every worker that the scheduler has, and episodes for each."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from operator import methodcaller
from typing import Any

import anyio
from anyio.abc import TaskGroup
from distributed import KilledWorker

from ...eventlog.events import Event, Planned
from ...eventlog.store.reader import Log
from ..engine.recording import Recording
from ..engine.runner import RunContext
from ..errors import Paused
from . import messages
from .worker import code_versions, work
from .worker_proxy import Shared, WorkerProxy

WORKER_WAIT_SECONDS = 600
"""How long a run waits while there is no worker at all."""

_TICK_SECONDS = 0.1
_TICKS_PER_POLL = 5
_TRIES_WITHOUT_PROGRESS = 3
_STRAGGLER_SECONDS = 20


class Coordinator:
    """Dask decides which workers are alive. Whatever a lost one was playing goes to another."""

    def __init__(self, client: Any, log: Log, shared: Shared, announce: Callable[[str], None]) -> None:
        self._client = client
        self._log = log
        self._shared = shared
        self._announce = announce
        self._configs = [context.config for context in shared.contexts.values()]
        self._code = code_versions(self._configs)
        self._workers: dict[str, tuple[WorkerProxy, Any]] = {}
        self._failed: dict[str, str] = {}
        self._last_had_worker = time.monotonic()
        self._all_ready_by = time.monotonic() + _STRAGGLER_SECONDS

    async def play(self, context: RunContext, plan: Event[Planned]) -> None:
        """Each try starts from what the log holds by then, so no committed call is made again."""
        known, stalled = -1, 0
        while proxy := await self._least_busy(context):
            recording = Recording.read(self._log, context.config.run, plan)
            stalled = stalled + 1 if len(recording.events) == known else 0
            known = len(recording.events)
            if stalled == _TRIES_WITHOUT_PROGRESS:
                context.state.stop(f"{stalled} workers in a row died at the same place in {plan.episode}")
            elif await proxy.play(recording):
                return
            with suppress(Paused):
                await self._shared.committer.commit()  # the lost worker's last rows may still be waiting

    async def _least_busy(self, context: RunContext) -> WorkerProxy | None:
        """None if the run is stopping."""
        while not context.state.reason:
            ready = [proxy for proxy, _ in self._workers.values() if proxy.is_ready]
            # Play begins once the first workers are all ready, or the quickest would get every episode.
            if ready and (len(ready) == len(self._workers) or time.monotonic() > self._all_ready_by):
                self._all_ready_by = 0
                return min(ready, key=lambda proxy: len(proxy.playing))
            await anyio.sleep(_TICK_SECONDS)
        return None

    async def manage(self, group: TaskGroup) -> None:
        """Keep up with the scheduler's workers, and tell the workers of pauses, until cancelled."""
        told: set[str] = set()
        try:
            while True:
                await self._poll_workers(group)
                for _ in range(_TICKS_PER_POLL):
                    await anyio.sleep(_TICK_SECONDS)
                    for run, context in self._shared.contexts.items():
                        if context.state.reason and run not in told:
                            told.add(run)
                            self._broadcast(messages.Tell(run, methodcaller("stop", context.state.reason)))
        except OSError:
            self._stop("the connection to the scheduler was lost")
            for proxy, _ in self._workers.values():
                proxy.close()

    async def _poll_workers(self, group: TaskGroup) -> None:
        if self._client.status != "running":
            raise ConnectionError
        workers = await self._client.nthreads()
        for worker, (proxy, task) in list(self._workers.items()):
            if worker not in workers or proxy.is_closed or task.done():
                await self._remove(worker)
        self._failed = {worker: why for worker, why in self._failed.items() if worker in workers}
        for worker in workers.keys() - self._workers.keys() - self._failed.keys():
            proxy = WorkerProxy(self._shared)
            arguments = (self._configs, self._code, proxy.inbox)
            task = self._client.submit(work, *arguments, workers=[worker], key=proxy.inbox)
            self._workers[worker] = (proxy, task)
            group.start_soon(proxy.serve, self._client)
        self._broadcast(messages.Pulse())

        if self._workers:
            self._last_had_worker = time.monotonic()
        elif self._failed:
            self._stop(f"no worker can play it: {next(iter(self._failed.values()))}")
        elif time.monotonic() - self._last_had_worker > WORKER_WAIT_SECONDS:
            self._stop(f"the cluster has had no worker for {WORKER_WAIT_SECONDS // 60} minutes")
        else:
            for context in self._shared.contexts.values():
                context.state.waiting(1, "the cluster has no worker")

    async def _remove(self, worker: str) -> None:
        proxy, task = self._workers.pop(worker)
        proxy.close()
        failure = await task.exception() if task.status == "error" else None
        task.release()
        if failure is None or isinstance(failure, KilledWorker):
            self._announce(f"The worker {worker} is lost. Its episodes go on from the log.")
        else:
            self._failed[worker] = str(failure)
            self._announce(f"The worker {worker} is left out: {failure}")

    def _broadcast(self, message: messages.FromCoordinator) -> None:
        for proxy, _ in self._workers.values():
            proxy.send(message)

    def _stop(self, reason: str) -> None:
        for context in self._shared.contexts.values():
            context.state.stop(reason)
