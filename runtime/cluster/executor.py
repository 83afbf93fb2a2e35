"""A Dask cluster as an `Executor`: reaching it, checking its workers, and sampling episodes on it."""

from __future__ import annotations

import logging
import re
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import cached_property
from typing import Any, TypeVar

import anyio
from distributed import Client, KilledWorker, LocalCluster

from ...compiler.errors import InputError
from ...eventlog.store.reader import Log
from ..config import plugins
from ..engine.executor import Committer, Executor, PlayEpisode
from ..engine.players import player_for
from ..engine.run_config import RunConfig
from ..engine.runner import RunContext
from ..engine.services import Services
from .coordinator import WORKER_WAIT_SECONDS, Coordinator
from .worker import code_versions, objection
from .worker_proxy import Shared

T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 10

_MOST_LOCAL_WORKERS = 256
_LARGEST_CHUNK = 16
# A terminal or a batch scheduler signals the whole process group, and only the coordinator should stop.
_IGNORE_SIGNALS = """
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
"""


class Cluster(Executor):
    def __init__(self, address: str, announce: Callable[[str], None]) -> None:
        super().__init__()
        self.workers = self._map
        self._address = address
        self._local_workers = _local_workers(address)
        self._announce = announce

    @cached_property
    def _scheduler(self) -> str:
        """Its address. A local one is started now."""
        self.enter_context(_quiet_dask())
        if not self._local_workers:
            return self._address
        local: Any = self.enter_context(_start(self._local_workers))
        return local.scheduler_address

    @cached_property
    def _client(self) -> Any:
        """Connected, to a scheduler that has a worker."""
        where = self._scheduler
        try:
            client = self.enter_context(Client(where, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"No Dask scheduler answers at {self._address}: {error}") from None
        if not client.nthreads():
            self._announce(f"Waiting for a worker to join {self._address}.")
            try:
                client.wait_for_workers(1, WORKER_WAIT_SECONDS)
            except TimeoutError:
                minutes = WORKER_WAIT_SECONDS // 60
                raise InputError(f"No worker joined {self._address} in {minutes} minutes.") from None
        self._check_workers(client, [])
        return client

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (KilledWorker, CancelledError, OSError) as error:
            raise InputError(f"The cluster at {self._address} failed: {error}") from None

    def _check_workers(self, client: Any, configs: list[RunConfig]) -> None:
        with self._explained():
            objections = client.run(objection, configs, code_versions(configs), on_error="return")
        for worker, found in objections.items():
            if isinstance(found, ImportError):
                raise InputError(f"The worker {worker} needs `pip install 'driftlab[cluster]'`: {found}.")
            if found and not isinstance(found, OSError):  # one that has just died will not be used
                raise InputError(f"On the worker {worker}: {found}")

    def context(self, config: RunConfig) -> RunContext:
        for name in (config.settings.agent, config.settings.method):
            if name and plugins.is_in_memory(name):
                raise InputError(
                    f"`{plugins.label(name)}` is a Python object, which workers cannot load. Put it in a "
                    "file that they have too, and name it as `file.py:Name`."
                )
        # The coordinator calls nobody, so it needs no key.
        context = RunContext(config, player_for(config), lambda _: Services(config.protocol))
        self._check_workers(self._client, [config])
        return context

    @asynccontextmanager
    async def opened(
        self, log: Log, contexts: Sequence[RunContext], committer: Committer
    ) -> AsyncIterator[PlayEpisode]:
        shared = Shared({context.config.run: context for context in contexts}, committer)
        with self._explained():
            client: Any = await Client(
                self._scheduler, timeout=CONNECT_SECONDS, asynchronous=True, set_as_default=False
            )
        try:
            coordinator = Coordinator(client, log, shared, self._announce)
            async with anyio.create_task_group() as group:
                group.start_soon(coordinator.manage, group)
                yield coordinator.play
                group.cancel_scope.cancel()
        finally:
            with anyio.move_on_after(CONNECT_SECONDS, shield=True):
                await client.close()

    def _map(self, job: Callable[[T], R], items: list[T]) -> Iterator[R]:
        """In order, and only a little ahead of the reader. Samples are pure, so Dask may retry them."""
        ahead = 4 * max(1, sum(self._client.nthreads().values()))
        size = max(1, min(_LARGEST_CHUNK, len(items) // ahead))
        pending: deque[Any] = deque()
        with self._explained():
            for start in range(0, len(items), size):
                pending.append(self._client.submit(_each, job, items[start : start + size], pure=False))
                if len(pending) > ahead:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()


def _each(job: Callable[[T], R], items: list[T]) -> list[R]:
    return list(map(job, items))


def _local_workers(address: str) -> int:
    """The N of `local:N`, or 0 for a scheduler's address."""
    if not re.match(r"local(:|$)", address):
        if not re.fullmatch(r"(\w+://)?[^\s/]+:\d{1,5}/?", address):
            raise InputError(
                f"--cluster takes `local:4` or an address like tcp://HOST:8786, not `{address}`."
            )
        return 0
    count = address.partition(":")[2]
    if not re.fullmatch(r"[0-9]{1,3}", count) or not 1 <= int(count) <= _MOST_LOCAL_WORKERS:
        raise InputError(f"--cluster local:N takes 1 to {_MOST_LOCAL_WORKERS} workers, not `{count}`.")
    return int(count)


def _start(workers: int) -> LocalCluster:
    """All on loopback. Dask serves its health pages even with no dashboard, so they get a free port there."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        preload=[_IGNORE_SIGNALS],
    )


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each closed connection. What matters of it, driftlab says itself."""
    with ExitStack() as restore:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield
