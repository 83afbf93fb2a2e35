"""One stream's memory: a method with its state, kept safe from the tasks that read it."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from ...compiler.errors import InputError
from ...compiler.serve.describe import describe
from ...compiler.serve.episode import ServeEpisode
from ...eventlog.encoding import safe
from ..config import plugins
from ..core.agent import takes_data
from ..core.calls import Caller
from ..core.method import Record, current_caller
from ..core.plugin_thread import call_here, call_plugin
from ..core.protocol import Playthrough
from ..core.view import TaskResult
from ..errors import PluginError
from .base_environment import brief
from .episode_context import EpisodeContext
from .methods import BuiltIn, Rag
from .published.memory import PublishedRag, full_record
from .settings import ServeSettings

T = TypeVar("T")

Stream = Playthrough[ServeEpisode, ServeSettings]


def check_method(settings: ServeSettings) -> None:
    """Raise `InputError` unless the run's method can be played."""
    component = settings.find_method()
    method = component.load()
    if not component.is_built_in:
        if problem := _block_problem(getattr(method, "block", 1)):
            raise InputError(f"{plugins.describe(component.name)}: {problem}.")
    elif issubclass(method, BuiltIn) and method.needs_model and settings.model is None:
        raise InputError(
            f"The method `{component.name}` needs a model to write with. Give --model PROFILE.yaml."
        )


def block_of(settings: ServeSettings) -> int | None:
    """A method's block, or None if it does not learn. A plug-in is not loaded, and counts as 1."""
    try:
        component = settings.find_method()
    except InputError:  # its package is not installed here
        return 1
    return component.load().block if component.is_built_in else 1


def memory_for(stream: Stream) -> Memory:
    component = stream.settings.find_method()
    method = component.load()
    if component.is_built_in and issubclass(method, Memory):
        return method(stream)
    if method is Rag and stream.episode.visible.published:
        method = PublishedRag
    return Learner(stream, method, is_plugin=not component.is_built_in)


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


class Learner(Memory):
    """Runs a `Method`, which is told nothing but briefings and records."""

    def __init__(self, stream: Stream, method_type: Callable[..., Any], *, is_plugin: bool) -> None:
        super().__init__(stream)
        self._method_type = method_type
        self._is_plugin = is_plugin
        self._call = call_plugin if is_plugin else call_here
        self._label = plugins.label(stream.settings.method or "")
        self._method: Any = None
        self._state: Any = None

    async def start(self, task: str) -> bool:
        async def build() -> bool:
            arguments = () if self._is_plugin else (self._stream.prompts,)
            self._method = await self._call(self._method_type, *arguments)
            self.block = await self._call(getattr, self._method, "block", 1)
            if problem := _block_problem(self.block):
                raise PluginError(problem)
            if hasattr(self._method, "start"):
                self._state = await self._call(self._method.start)
            return True

        return bool(await self._attempt(task, "start", build))

    async def recall(self, task: str) -> Sequence[str] | None:
        async def context() -> Sequence[str]:
            texts = await self._call(self._context, brief(self._episode, task))
            for text in texts:
                if not isinstance(text, str):
                    raise PluginError(f"{self._label}.context must give strings, not {text!r:.80}")
            return [safe(text) for text in texts if text]

        return await self._attempt(task, "context", context)

    async def learn(self, results: Mapping[str, TaskResult], after: str) -> bool:
        async def update() -> bool:
            records = tuple(self._record(task, result) for task, result in results.items())
            state = await self._call(self._method.update, self._state, records)
            if state is None and self._state is not None:
                raise PluginError(f"{self._label}.update must return the new state, and it returned None")
            self._state = state
            return True

        return bool(await self._attempt(after, "update", update))

    async def _attempt(self, task: str, step: str, work: Callable[[], Awaitable[T]]) -> T | None:
        async def connected(caller: Caller) -> T:
            token = current_caller.set(caller)
            try:
                return await work()
            finally:
                current_caller.reset(token)

        # A fork inherits calls by their place, and those of another method are of no use to it.
        return await self._stream.attempt(task, f"{task}/{step}/{self._label}", connected)

    async def _context(self, briefing: object) -> list[object]:
        method, state = self._for_reading()
        given = await call_here(method.context, state, briefing)
        is_several = isinstance(given, Iterable) and not isinstance(given, str)
        return list(given) if is_several else [given]

    def _for_reading(self) -> tuple[Any, Any]:
        if not self._is_plugin:
            return self._method, self._state
        try:
            return copy.deepcopy((self._method, self._state))
        except Exception as error:
            raise PluginError(
                f"{self._label} and its state are copied for each task, so that no task changes them. "
                f"That failed: {error}. Keep what cannot be copied in a class attribute or at module level."
            ) from None

    def _record(self, task: str, result: TaskResult) -> Record:
        actions = [replace(step.action, output_tokens=0) for step in result.steps]
        # What came of an action is the next turn's observation.
        consequences = [*(step.observation for step in result.steps[1:]), None]
        steps = tuple(zip(actions, consequences, strict=True))
        score = round(result.judgement.score * 100, 2)
        prompts = self._stream.prompts
        if result.briefing.published:
            text = full_record(result, score, prompts)
        else:
            text = prompts.render("serve/record.j2", task=result.briefing, steps=steps, score=score)
        request = self._episode.request(task) if takes_data(self._method_type) else None
        return Record(result.briefing, steps, score, text, request)


def _block_problem(block: object) -> str:
    if isinstance(block, property) or (type(block) is int and block > 0):
        return ""
    return f"`block` must be a whole number from 1, not {block!r:.40}"
