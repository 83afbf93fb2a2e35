"""The order of play in one stream.

Serving tasks go in the method's blocks, side by side within a block, and each block ends with an update.
A window's tests get their context before the next update, and then play beside whatever follows.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import groupby

import anyio

from ..engine.episode_runner import EpisodeRunner
from ..engine.task_runner import TaskResult
from .episode_context import EpisodeContext
from .method_runner import memory_for


class StreamRunner:
    def __init__(self, session: EpisodeRunner, scene: EpisodeContext) -> None:
        self._session = session
        self._scene = scene
        self._memory = memory_for(session, scene)
        self._is_finished = session.journal.is_finished

    async def play(self) -> None:
        """Finished tasks are read and their updates repeated, which rebuilds the memory for free."""
        tasks = self._session.tasks
        last = next((task for task in reversed(tasks) if not self._is_finished(task)), None)
        if last is None or not await self._memory.start(tasks[0]):
            return
        async with anyio.create_task_group() as tests:
            for phase, block in self._blocks():
                if phase == "test":
                    tests.start_soon(self._test, await self._contexts(block))
                elif (outcomes := await self._serve(block)) is None or (
                    last not in block and not await self._memory.learn(outcomes)
                ):
                    return
                if last in block:
                    return

    def _blocks(self) -> Iterator[tuple[str, list[str]]]:
        placed = self._scene.tasks
        for (_, phase), group in groupby(placed, lambda task: (placed[task].window, placed[task].phase)):
            tasks = list(group)
            size = (phase == "serve" and self._memory.block) or len(tasks)
            yield from ((phase, tasks[start : start + size]) for start in range(0, len(tasks), size))

    async def _serve(self, block: list[str]) -> dict[str, TaskResult] | None:
        """The block's outcomes in stream order. After a failure no more of it begins, and there are none."""
        outcomes: dict[str, TaskResult] = {}
        failed = False

        async def serve(task: str) -> None:
            nonlocal failed
            if failed and not self._session.journal.is_rehearsal:  # a rehearsal must check every task
                return
            context = () if self._is_finished(task) else await self._memory.recall(task)
            if context is not None and (outcome := await self._session.play(task, context)):
                outcomes[task] = outcome
            else:
                failed = True

        await self._side_by_side(block, serve)
        return None if failed else {task: outcomes[task] for task in block}

    async def _contexts(self, tests: list[str]) -> dict[str, Sequence[str]]:
        contexts: dict[str, Sequence[str]] = {}

        async def recall(task: str) -> None:
            if not self._is_finished(task) and (context := await self._memory.recall(task)) is not None:
                contexts[task] = context

        await self._side_by_side(tests, recall)
        return contexts

    async def _test(self, contexts: dict[str, Sequence[str]]) -> None:
        await self._side_by_side(list(contexts), lambda task: self._session.play(task, contexts[task]))

    async def _side_by_side(self, tasks: list[str], work: Callable[[str], Awaitable[object]]) -> None:
        """Few tasks wait for the run's slots at a time, so tests do not hold up the serving tasks."""
        queue = iter(tasks)

        async def worker() -> None:
            for task in queue:
                await work(task)

        async with anyio.create_task_group() as group:
            for _ in range(min(len(tasks), self._session.settings.tasks_at_once)):
                group.start_soon(worker)
