"""Where episodes are played. This is the local executor; `cluster/executor.py` has the one for Dask."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Self

from ...eventlog.events import Event, Planned
from ...eventlog.store.reader import Log
from ..errors import Paused
from .episode_runner import EpisodeRunner
from .group_commit import Committer
from .recorder import Recorder, Sink
from .recording import Recording
from .run_config import RunConfig
from .run_context import RunContext
from .services import Connections

if TYPE_CHECKING:
    from ...compiler.datasets.generate import Workers

PlayEpisode = Callable[[RunContext, Event[Planned]], Awaitable[None]]
"""Plays one repeat of one episode as far as it will go, and returns once all of it is committed."""


class Executor:
    """Plays in this process. One command uses one executor, in a `with` block, for all of its runs."""

    def __init__(self) -> None:
        self.workers: Workers = 1
        """Who samples the episodes."""
        self._connections = Connections()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def context(self, config: RunConfig) -> RunContext:
        """Raises `InputError` if the run cannot be played here."""
        return RunContext(config, self._connections.services)

    @asynccontextmanager
    async def opened(
        self, log: Log, contexts: Sequence[RunContext], committer: Committer
    ) -> AsyncIterator[PlayEpisode]:
        async def play(context: RunContext, plan: Event[Planned]) -> None:
            await play_episode(context, Recording.read(log, context.config.run, plan), committer)

        async with self._connections.opened():
            yield play


async def play_episode(context: RunContext, recording: Recording, sink: Sink) -> None:
    await EpisodeRunner(context, Recorder(recording, sink)).play_all()
    with suppress(Paused):  # the run has been told why it stops
        await sink.commit()
