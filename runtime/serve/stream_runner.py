"""The order of play in one stream.

Serving tasks go in the method's blocks, concurrently within a block, and each block ends with an update
on the scores that are reported by then.
A window's tests get their context before the next update, and then play beside whatever follows.

An agent that owns its loop may learn by itself. A program has a folder for that, so its serving tasks play in
order. So do those of any such agent whose scores come late, since each task ends with an earlier one's.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

import anyio

from ..config import plugins
from ..core.protocol import Carryover
from ..core.view import TaskResult
from .episode_context import EpisodeContext
from .feedback import ScoreMessages, ScoreReports
from .memory import Stream
from .method_runner import memory_for


class StreamRunner:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._memory = memory_for(stream)
        self._reports = ScoreReports(EpisodeContext.of(stream.episode))
        self._messages = ScoreMessages(EpisodeContext.of(stream.episode), stream.prompts)
        self._is_finished = stream.is_finished
        self._is_program = bool(plugins.command_of(stream.settings.agent or ""))
        has_late_scores = stream.agent_owns_loop and stream.episode.reporting.delay > 0
        self._serving_at_once = 1 if self._is_program or has_late_scores else stream.settings.tasks_at_once

    async def play(self) -> None:
        try:
            await self._play_blocks()
        finally:
            await self._memory.close()

    async def _play_blocks(self) -> None:
        """Finished tasks are read and their updates repeated, which rebuilds the memory for free."""
        tasks = self._stream.tasks
        last = next((task for task in reversed(tasks) if not self._is_finished(task)), None)
        if last is None or not await self._memory.start(tasks[0]):
            return
        async with anyio.create_task_group() as tests:
            for phase, block in self._blocks():
                if phase == "test":
                    tests.start_soon(self._test, await self._contexts(block))
                    if last in block:
                        return
                    continue
                results = await self._serve(block)
                if results is None or last in block:  # no later task needs the update
                    return
                reported = self._reports.after(results)
                if reported and not await self._memory.learn(reported, block[-1]):
                    return

    def _blocks(self) -> Iterator[tuple[str, list[str]]]:
        placed = EpisodeContext.of(self._stream.episode).tasks
        for (_, phase), group in groupby(placed, lambda task: (placed[task].window, placed[task].phase)):
            tasks = list(group)
            size = len(tasks)
            if phase == "serve" and self._memory.block:
                size = self._memory.block
            for start in range(0, len(tasks), size):
                yield phase, tasks[start : start + size]

    async def _serve(self, block: list[str]) -> dict[str, TaskResult] | None:
        """The block's results in stream order. After a failure no more of it begins, and there are none."""
        results: dict[str, TaskResult] = {}
        failed = False

        async def serve(task: str) -> None:
            nonlocal failed
            if failed and not self._stream.is_verifying:  # verification must check every task
                return
            context = () if self._is_finished(task) else await self._memory.recall(task)
            carryover = Carryover(keeps_folder=True, feedback=partial(self._messages.at_end_of, task))
            result = None if context is None else await self._stream.play(task, context, carryover)
            if result is not None:
                results[task] = self._messages.results[task] = result
            elif not self._can_pass_over(task):
                failed = True

        await self._concurrently(block, serve, self._serving_at_once)
        return None if failed else {task: results[task] for task in block if task in results}

    def _can_pass_over(self, task: str) -> bool:
        """Whether the stream goes on without an errored task. A method that learns must wait for it."""
        return self._is_program and self._stream.has_crashed(task) and self._memory.block is None

    async def _contexts(self, tests: list[str]) -> dict[str, Sequence[str]]:
        contexts: dict[str, Sequence[str]] = {}

        async def recall(task: str) -> None:
            if self._is_finished(task):
                return
            context = await self._memory.recall(task)
            if context is not None:
                contexts[task] = context

        await self._concurrently(tests, recall, self._stream.settings.tasks_at_once)
        return contexts

    async def _test(self, contexts: dict[str, Sequence[str]]) -> None:
        async def test(task: str) -> None:
            await self._stream.play(task, contexts[task], Carryover(keeps_folder=False))

        await self._concurrently(list(contexts), test, self._stream.settings.tasks_at_once)

    async def _concurrently(
        self, tasks: list[str], work: Callable[[str], Awaitable[object]], at_once: int
    ) -> None:
        """Few tasks wait for the run's slots at a time, so tests do not hold up the serving tasks."""
        queue = iter(tasks)

        async def worker() -> None:
            for task in queue:
                await work(task)

        async with anyio.create_task_group() as group:
            for _ in range(min(len(tasks), at_once)):
                group.start_soon(worker)
