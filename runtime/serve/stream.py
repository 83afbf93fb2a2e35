"""The order of play in one stream.

Serving tasks go in the method's blocks, concurrently within a block, and each block ends with an update. A
window's tests get their context before the next update, and then play beside whatever follows.

An agent that owns its loop may learn by itself. A program has a folder for that, so its serving tasks play in
order, unless it is stateless. So do those of any such agent whose scores come late, since each task ends with
an earlier one's. Nothing plays past a serving task that errored, unless there is no memory to miss it.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby

import anyio
from anyio.abc import TaskGroup

from ..core.environment import TaskResult
from ..errors import CrashWithoutMemory, Unfinished
from .environment.base import EpisodeContext
from .methods.keepers import Stream
from .methods.memory import StreamMemory


class StreamRunner:
    def __init__(self, stream: Stream, memory: StreamMemory) -> None:
        self._stream, self._memory = stream, memory
        self._at_once = stream.settings.tasks_at_once
        self._debriefs = not (stream.settings.command and stream.settings.stateless)
        has_late_scores = stream.agent_owns_loop and stream.episode.feedback.delay > 0
        is_in_order = self._debriefs and (stream.settings.command or has_late_scores)
        self._serving_at_once = 1 if is_in_order else self._at_once

    async def play(self) -> None:
        """Finished tasks are read and their updates repeated, which rebuilds the memory for free."""
        try:
            async with anyio.create_task_group() as tests:
                with suppress(Unfinished):
                    await self._play_blocks(tests)
        finally:
            await self._memory.close()

    async def _play_blocks(self, tests: TaskGroup) -> None:
        last = next(
            (task for task in reversed(self._stream.tasks) if not self._stream.is_finished(task)), None
        )
        if last is None:
            return
        await self._memory.start()
        for phase, block in self._blocks():
            if phase == "test":
                tests.start_soon(self._test, await self._contexts(block))
            else:
                results = await self._serve(block)
                for task in block if last not in block else ():  # or no later task needs the update
                    if task in results:
                        await self._memory.learn(task, results[task])
            if last in block:
                return

    def _blocks(self) -> Iterator[tuple[str, list[str]]]:
        placed = EpisodeContext.of(self._stream.episode).tasks
        for (_, phase), tasks in groupby(placed, lambda task: (placed[task].window, placed[task].phase)):
            block = []
            for task in tasks:
                block.append(task)
                if phase == "serve" and self._memory.ends_block(task):
                    yield phase, block
                    block = []
            if block:
                yield phase, block

    async def _serve(self, block: list[str]) -> dict[str, TaskResult]:
        """After a failure no more of the block begins. It is raised once the tasks in play have ended."""
        results: dict[str, TaskResult] = {}
        failures: list[Unfinished] = []

        async def serve(task: str) -> None:
            if failures and not self._stream.is_verifying:  # verification must check every task
                return
            try:
                context = () if self._stream.is_finished(task) else await self._memory.recall(task)
                debrief = partial(self._memory.debrief, task) if self._debriefs else None
                results[task] = await self._stream.play(task, context, debrief)
                self._memory.remember(task, results[task])
            except Unfinished as failure:
                if self._memory.learns or not isinstance(failure.cause, CrashWithoutMemory):
                    failures.append(failure)

        await _concurrently(block, serve, self._serving_at_once)
        if failures:
            raise failures[0]
        return results

    async def _contexts(self, tests: list[str]) -> dict[str, Sequence[str]]:
        contexts: dict[str, Sequence[str]] = {}

        async def recall(task: str) -> None:
            contexts[task] = await self._memory.recall(task)

        if unfinished := [task for task in tests if not self._stream.is_finished(task)]:
            await self._memory.prepare_tests()
            await _concurrently(unfinished, recall, self._at_once)
        return contexts

    async def _test(self, contexts: dict[str, Sequence[str]]) -> None:
        await _concurrently(
            list(contexts), lambda task: self._stream.play(task, contexts[task]), self._at_once
        )


async def _concurrently(tasks: list[str], work: Callable[[str], Awaitable[object]], at_once: int) -> None:
    """Few tasks wait for the run's slots at a time, so tests do not hold up the serving tasks."""
    queue = iter(tasks)

    async def worker() -> None:
        for task in queue:
            with suppress(Unfinished):
                await work(task)

    async with anyio.create_task_group() as group:
        for _ in range(min(len(tasks), at_once)):
            group.start_soon(worker)
