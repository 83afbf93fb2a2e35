"""A stream's memory for a session, whose caller plays the tasks one at a time and in any order."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.protocol import StreamMemory
from ..core.view import TaskResult
from .episode_context import EpisodeContext
from .feedback import ScoreReports
from .memory import Stream
from .method_runner import memory_for


class StepwiseMemory(StreamMemory):
    """It updates where a run would: after each block, and after a window's last serving task."""

    def __init__(self, stream: Stream) -> None:
        self._episode = EpisodeContext.of(stream.episode)
        self._memory = memory_for(stream)
        self._reports = ScoreReports(self._episode)
        self._block: dict[str, TaskResult] = {}
        self._is_started = False
        serving = (task for task, placed in self._episode.tasks.items() if placed.phase == "serve")
        self._window_ends = set({self._episode.tasks[task].window: task for task in serving}.values())

    async def recall(self, task: str) -> Sequence[str] | None:
        return await self._memory.recall(task) if await self._start(task) else None

    async def learn(self, task: str, result: TaskResult) -> bool:
        if not await self._start(task):
            return False
        self._block[task] = result
        if len(self._block) < (self._memory.block or 1) and task not in self._window_ends:
            return True
        reported, self._block = self._reports.after(self._block), {}
        return not reported or await self._memory.learn(reported, task)

    async def close(self) -> None:
        await self._memory.close()

    async def _start(self, task: str) -> bool:
        self._is_started = self._is_started or await self._memory.start(task)
        return self._is_started
