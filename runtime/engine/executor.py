"""Where episodes are played: in this process, or with `--cluster` on Dask workers."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

from ...eventlog.events import Event, Planned
from ...eventlog.store.reader import Log
from ..errors import Paused
from .episode_runner import EpisodeRunner
from .group_commit import Committer
from .recorder import Recorder
from .recording import Recording
from .run_context import RunConfig, RunContext

if TYPE_CHECKING:
    from ...compiler.datasets.generate import Workers

PlayEpisode = Callable[[RunContext, Event[Planned]], Awaitable[None]]
"""Plays one episode and repeat as far as it will go, and returns once all of it is committed."""


class Executor:
    """This process. One command uses one venue, in a `with` block, for all of its runs."""

    def __init__(self) -> None:
        self.workers: Workers = 1
        """Who draws the episodes."""
        self._clients: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def stage(self, script: RunConfig) -> RunContext:
        """Raises `InputError` if the run cannot be played here."""
        return RunContext(script, self._clients)

    @asynccontextmanager
    async def opened(
        self, log: Log, stages: Sequence[RunContext], committer: Committer
    ) -> AsyncIterator[PlayEpisode]:
        async def play(stage: RunContext, plan: Event[Planned]) -> None:
            recording = Recording.read(log, stage.script.run, plan)
            await EpisodeRunner(stage, recording, Recorder(recording, committer)).play_all()
            with suppress(Paused):
                await committer.commit()

        async with AsyncExitStack() as stack:
            for stage in stages:
                await stack.enter_async_context(stage.opened())
            yield play


def venue_at(cluster: str | None, announce: Callable[[str], None]) -> Executor:
    """This process, or the Dask cluster at a scheduler's address or `local:N`."""
    if cluster is None:
        return Executor()
    from ..cluster import connect

    return connect(cluster, announce)
