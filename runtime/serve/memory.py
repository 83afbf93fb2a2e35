"""What a stream remembers from task to task, and the two methods that do not learn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...compiler.serve.describe import describe
from ...compiler.serve.episode import ServeEpisode
from ..core.calls import Caller
from ..core.protocol import Playthrough
from ..core.view import TaskResult
from .episode_context import EpisodeContext
from .settings import ServeSettings

Stream = Playthrough[ServeEpisode, ServeSettings]


class Memory:
    """This one is `blind`. A step that fails is logged as its task's error, and gives False or None."""

    block: int | None = None
    """None if no task depends on another."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._episode = EpisodeContext.of(stream.episode)

    async def start(self, task: str) -> bool:
        return True

    async def recall(self, task: str) -> Sequence[str] | None:
        return ()

    async def learn(self, results: Mapping[str, TaskResult], after: str) -> bool:
        """Take in the results that are reported once the task `after` is served. They may be earlier ones."""
        return True

    async def close(self) -> None:
        """Release what it holds, once the stream has gone as far as it will."""


class Bulletin(Memory):
    """Is told the policy in force: the ceiling for any method."""

    async def recall(self, task: str) -> Sequence[str] | None:
        async def bulletin(_: Caller) -> list[str]:
            in_force = self._episode.policies[self._episode.tasks[task].window]
            if in_force.bulletin:
                return [in_force.bulletin]
            kinds, revision = self._stream.episode.visible.kinds, self._stream.settings.revision
            policy = describe(in_force, kinds, rule_values=revision >= 2)
            return [self._stream.prompts.render("serve/bulletin.j2", policy=policy)]

        return await self._stream.attempt(task, task, bulletin)
