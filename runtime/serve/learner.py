"""Running a `Method`: its state is kept safe from the tasks that read it."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from ...eventlog.encoding import digest, encode, safe
from ..config import plugins
from ..core.agent import takes_data
from ..core.calls import Caller
from ..core.method import Record, current_caller
from ..core.plugin_thread import call_here, call_plugin
from ..core.view import TaskResult
from ..errors import PluginError
from .base_environment import brief
from .lazy_copy import lazy_copy
from .memory import Memory, Stream
from .published.memory import full_record

T = TypeVar("T")


class Learner(Memory):
    """Runs a `Method`, which is told nothing but briefings and records."""

    _contexts_are_concurrent = True

    def __init__(self, stream: Stream, method_type: Callable[..., Any], *, is_plugin: bool) -> None:
        super().__init__(stream)
        self._method_type = method_type
        self._is_plugin = is_plugin
        self._call = call_plugin if is_plugin else call_here
        self._label = plugins.label(stream.settings.method or "")
        if arguments := stream.settings.method_args:  # with others, it is another method
            self._label += f"-{digest(encode(arguments))[:8]}"
        self._method: Any = None
        self._state: Any = None

    async def start(self, task: str) -> bool:
        async def start() -> bool:
            await self._build()
            if hasattr(self._method, "start"):
                self._state = await self._call(self._method.start)
            return True

        return bool(await self._attempt(task, "start", start))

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

    async def _build(self) -> bool:
        prompts = () if self._is_plugin else (self._stream.prompts,)
        arguments = copy.deepcopy(self._stream.settings.method_args)  # no two streams may share a list
        self._method = await self._call(partial(self._method_type, *prompts, **arguments))
        self.block = await self._call(getattr, self._method, "block", 1)
        if problem := block_problem(self.block):
            raise PluginError(problem)
        return True

    async def _attempt(self, task: str, step: str, work: Callable[[], Awaitable[T]]) -> T | None:
        async def connected(caller: Caller) -> T:
            token = current_caller.set(caller)
            try:
                return await work()
            finally:
                current_caller.reset(token)

        # A fork inherits calls by their place, and those of another method are of no use to it.
        place = f"{task}/{step}/{self._label}"
        is_concurrent = step == "context" and self._contexts_are_concurrent
        return await self._stream.attempt(task, place, connected, alone=not is_concurrent)

    async def _context(self, briefing: object) -> list[object]:
        method, state = self._for_reading()
        given = await call_here(method.context, state, briefing)
        is_several = isinstance(given, Iterable) and not isinstance(given, str)
        return list(given) if is_several else [given]

    def _for_reading(self) -> tuple[Any, Any]:
        if not self._is_plugin:
            return self._method, self._state
        try:
            return lazy_copy((self._method, self._state))
        except Exception as error:
            raise PluginError(
                f"{self._label} and its state are copied for each task, so that no task changes them. "
                f"That failed: {error}. A method that holds a store or a client derives from `StoreMethod`."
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


def block_problem(block: object) -> str:
    if isinstance(block, property) or (type(block) is int and block > 0):
        return ""
    return f"`block` must be a whole number from 1, not {block!r:.40}"
