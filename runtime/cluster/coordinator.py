"""The coordinator's side: a player on every worker that the scheduler has, and episodes for each."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import TaskGroup
from distributed import KilledWorker

from ...eventlog.events import Event, Planned
from ...eventlog.store.reader import Log
from ..engine.recording import Recording
from ..engine.run_context import RunContext
from ..errors import Paused
from . import messages
from . import worker as player
from .worker_proxy import Shared, WorkerProxy

WORKER_WAIT_SECONDS = 600
"""How long a run waits while there is no worker at all."""

_TICK_SECONDS = 0.1
_TICKS_A_ROLL_CALL = 5
_FRUITLESS_TRIES = 3
_STRAGGLER_SECONDS = 20


class Coordinator:
    """Dask decides which workers are alive. Whatever a lost one was playing goes to another."""

    def __init__(self, client: Any, log: Log, shared: Shared, announce: Callable[[str], None]) -> None:
        self._client = client
        self._log = log
        self._shared = shared
        self._announce = announce
        self._scripts = [stage.script for stage in shared.stages.values()]
        self._code = player.code(self._scripts)
        self._hired: dict[str, tuple[WorkerProxy, Any]] = {}
        self._failed: dict[str, str] = {}
        self._began = self._last_staffed = time.monotonic()
        self._is_staffed = False

    async def play(self, stage: RunContext, plan: Event[Planned]) -> None:
        """Each try starts from what the log holds by then, so no committed call is made again."""
        known, fruitless = -1, 0
        while desk := await self._least_busy(stage):
            recording = Recording.read(self._log, stage.script.run, plan)
            fruitless = fruitless + 1 if len(recording.events) == known else 0
            known = len(recording.events)
            if fruitless == _FRUITLESS_TRIES:
                stage.control.stop(f"{fruitless} workers in a row died at the same place in {plan.episode}")
            elif await desk.play(recording):
                return
            with suppress(Paused):
                await self._shared.committer.commit()  # the lost player's last rows may still be waiting

    async def _least_busy(self, stage: RunContext) -> WorkerProxy | None:
        """None if the run is stopping."""
        while not stage.control.reason:
            if self._is_staffed and (ready := [desk for desk, _ in self._hired.values() if desk.is_ready]):
                return min(ready, key=lambda desk: len(desk.playing))
            await anyio.sleep(_TICK_SECONDS)
        return None

    async def manage(self, group: TaskGroup) -> None:
        """Keep up with the scheduler's workers, and tell the players of pauses, until cancelled."""
        told: set[str] = set()
        try:
            while True:
                await self._roll_call(group)
                for _ in range(_TICKS_A_ROLL_CALL):
                    await anyio.sleep(_TICK_SECONDS)
                    self._see_if_staffed()
                    for run, stage in self._shared.stages.items():
                        if stage.control.reason and run not in told:
                            told.add(run)
                            self._tell_all(messages.Stop(run, stage.control.reason))
        except OSError:
            self._stop("the connection to the scheduler was lost")
            for desk, _ in self._hired.values():
                desk.close()

    async def _roll_call(self, group: TaskGroup) -> None:
        if self._client.status != "running":
            raise ConnectionError
        workers = await self._client.nthreads()
        for worker, (desk, task) in list(self._hired.items()):
            if worker not in workers or desk.is_closed or task.done():
                await self._dismiss(worker)
        self._failed = {worker: why for worker, why in self._failed.items() if worker in workers}
        for worker in workers.keys() - self._hired.keys() - self._failed.keys():
            desk = WorkerProxy(self._shared)
            arguments = (self._scripts, self._code, desk.inbox)
            task = self._client.submit(player.work, *arguments, workers=[worker], key=desk.inbox)
            self._hired[worker] = (desk, task)
            group.start_soon(desk.attend, self._client)
        self._tell_all(messages.Pulse())

        if self._hired:
            self._last_staffed = time.monotonic()
        elif self._failed:
            self._stop(f"no worker can play it: {next(iter(self._failed.values()))}")
        elif time.monotonic() - self._last_staffed > WORKER_WAIT_SECONDS:
            self._stop(f"the cluster has had no worker for {WORKER_WAIT_SECONDS // 60} minutes")
        else:
            for stage in self._shared.stages.values():
                stage.control.waiting(1, "the cluster has no worker")

    async def _dismiss(self, worker: str) -> None:
        desk, task = self._hired.pop(worker)
        desk.close()
        failure = await task.exception() if task.status == "error" else None
        task.release()
        if failure is None or isinstance(failure, KilledWorker):
            self._announce(f"The worker {worker} is lost. Its episodes go on from the log.")
        else:
            self._failed[worker] = str(failure)
            self._announce(f"The worker {worker} is left out: {failure}")

    def _see_if_staffed(self) -> None:
        """Play begins once the first workers are all ready, or the quickest would get every episode."""
        all_ready = bool(self._hired) and all(desk.is_ready for desk, _ in self._hired.values())
        self._is_staffed |= all_ready or time.monotonic() - self._began > _STRAGGLER_SECONDS

    def _tell_all(self, message: messages.FromCoordinator) -> None:
        for desk, _ in self._hired.values():
            desk.send(message)

    def _stop(self, reason: str) -> None:
        for stage in self._shared.stages.values():
            stage.control.stop(reason)
