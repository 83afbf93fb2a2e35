"""A stream's memory: when scores arrive, and when the method is updated. Runs and sessions step it alike."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ....compiler.errors import InputError
from ....compiler.serve.episode import Placed, ServeEpisode
from ...config import plugins
from ...core.agent import takes_data
from ...core.environment import TaskResult
from ...core.method import Record, StoreMethod
from ...core.protocol import Memory
from ..environment.base import EpisodeContext
from ..harness import Harness
from ..settings import ServeSettings
from .built_in import Bulletin, Workplace, WritingMethod
from .keepers import CopyingKeeper, FolderKeeper, Keeper, Stream, TruthKeeper, block_problem


def check_method(settings: ServeSettings) -> None:
    """Raise `InputError` unless the run's method can be played."""
    component = settings.find_method()
    method = component.load()
    component.check_arguments(settings.method_args)
    if component.is_built_in:
        method.check(component.name, settings)
    elif problem := block_problem(getattr(method, "block", 1)):
        raise InputError(f"{plugins.describe(component.name)}: {problem}.")


def block_of(settings: ServeSettings) -> int | None:
    """A method's block, or None if it does not learn. A plug-in is not loaded, and counts as 1."""
    try:
        component = settings.find_method()
    except InputError:  # its package is not installed here
        return 1
    if not component.is_built_in:
        return 1
    return component.load().block if component.load().learns else None


class Schedule(NamedTuple):
    """When a method is updated. Blocks run across windows, or a short one would mark each change."""

    block: int
    is_by_window: bool
    """Blocks start afresh in each window, as ServeLearnBench's do."""

    @classmethod
    def of(cls, block: int, episode: ServeEpisode, settings: ServeSettings) -> Schedule:
        return cls(block, settings.former.blocks_by_window or episode.visible.published is not None)

    def served_in_block(self, task: Placed) -> int:
        """How many tasks of its block come before a serving task."""
        return (task.position if self.is_by_window else task.time) % self.block


class StreamMemory(Memory):
    """Tests within a block get a `_branch` of the state, which has learned the block's tasks so far."""

    def __init__(self, stream: Stream, harness: Harness) -> None:
        self._stream, self._harness = stream, harness
        self._episode = episode = EpisodeContext.of(stream.episode)
        self._serving = [task for task, placed in episode.tasks.items() if placed.phase == "serve"]
        self._window_ends = set({episode.tasks[task].window: task for task in self._serving}.values())
        self._results: dict[str, TaskResult] = {}
        self._since_update: list[str] = []
        self._schedule: Schedule | None = None
        self._branch: Keeper | None = None

        component, arguments = stream.settings.find_method(), stream.settings.method_args
        method = harness.method(component.load())
        self.learns = not component.is_built_in or method.learns
        self._takes_data = takes_data(method)
        if component.is_built_in:
            keeper = TruthKeeper if method is Bulletin else Keeper
            given = [self._workplace()] if issubclass(method, WritingMethod) else []
            self._keeper = keeper(stream, partial(method, stream.prompts, *given, **arguments))
        else:
            is_store = isinstance(method, type) and issubclass(method, StoreMethod)
            keeper = FolderKeeper if is_store else CopyingKeeper
            self._keeper = keeper(stream, lambda: method(**copy.deepcopy(arguments)))  # no two share a list

    def _workplace(self) -> Workplace:
        """Every request has the same tools. A stream of nothing but pitches has none to speak of."""
        episode, former = self._episode, self._stream.settings.former
        for name, placed in episode.tasks.items():
            if not episode.referee.kinds[placed.task.kind].pitch:
                environment = self._harness.environment(episode, name)(episode, name)
                describe = partial(
                    self._stream.prompts.render, "serve/tools.j2", briefing=environment.briefing
                )
                tools = [
                    replace(tool, description=describe(name=tool.name, about=tool.description))
                    for tool in environment.start().tools
                ]
                return Workplace(tools, episode.episode.visible.documents, former)
        return Workplace((), (), former)

    async def start(self) -> None:
        if self._schedule is None:
            self._schedule = Schedule.of(
                await self._keeper.start(), self._stream.episode, self._stream.settings
            )

    def ends_block(self, task: str) -> bool:
        """Whether the method is updated after a serving task."""
        schedule = self._schedule
        assert schedule is not None
        is_full = schedule.served_in_block(self._episode.tasks[task]) == schedule.block - 1
        return self.learns and (is_full or (schedule.is_by_window and task in self._window_ends))

    async def prepare_tests(self) -> Keeper:
        if self._branch is None and (records := self._records_arriving_with(self._since_update)):
            self._branch = await self._keeper.branch(records, self._since_update[-1])
        return self._branch or self._keeper

    async def recall(self, task: str) -> Sequence[str]:
        await self.start()
        briefing = self._harness.environment(self._episode, task).brief(self._episode, task)
        keeper = await self.prepare_tests() if self._episode.tasks[task].phase == "test" else self._keeper
        return await keeper.context(task, briefing)

    def debrief(self, task: str, result: TaskResult) -> str:
        """The score that arrives as a serving task ends, in words. It is empty if none does."""
        self.remember(task, result)
        if (arrived := self._arriving_with(task)) is None:
            return ""
        scored, score = arrived
        time = self._episode.tasks[scored].time
        return self._stream.prompts.render("serve/score.j2", score=score, time=time, is_late=scored != task)

    async def learn(self, task: str, result: TaskResult) -> None:
        await self.start()
        self.remember(task, result)
        self._branch = None
        self._since_update += [task] if self.learns else []
        if self.ends_block(task):
            records, self._since_update = self._records_arriving_with(self._since_update), []
            if records:
                await self._keeper.update(records, task)

    def records(self) -> tuple[Record, ...]:
        return self._records_arriving_with(self._results)

    def _records_arriving_with(self, tasks: Iterable[str]) -> tuple[Record, ...]:
        return tuple(self._record(*each) for each in filter(None, map(self._arriving_with, tasks)))

    def remember(self, task: str, result: TaskResult) -> None:
        """Keep a result whose score may arrive with a later task of the same block."""
        self._results[task] = result

    async def close(self) -> None:
        await self._keeper.close()

    def _arriving_with(self, task: str) -> tuple[str, float] | None:
        """The task whose score arrives once this one is served, and that score as reported, out of 100."""
        time = self._episode.tasks[task].time - self._episode.episode.feedback.delay
        scored = self._serving[time] if time >= 0 else ""
        if scored not in self._results:
            return None
        score = self._episode.reported_score(scored, self._results[scored].judgement.score)
        return None if score is None else (scored, round(score * 100, 2))

    def _record(self, task: str, score: float) -> Record:
        result = self._results[task]
        actions = [replace(step.action, output_tokens=0) for step in result.steps]
        # What came of an action is the next turn's observation.
        consequences = [*(step.observation for step in result.steps[1:]), None]
        request = self._episode.request(task) if self._takes_data else None
        record = Record(result.briefing, tuple(zip(actions, consequences, strict=True)), score, "", request)
        return dataclasses.replace(
            record, text=self._harness.record_text(result, record, self._stream.prompts)
        )
