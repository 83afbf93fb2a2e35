"""One stream's memory: a method with its state, kept safe from the tasks that read it."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ...compiler.errors import InputError, suggest
from ...compiler.serve.describe import describe
from ...eventlog.encoding import safe
from ...eventlog.records import Action
from ..config import plugins
from ..config.settings import Settings
from ..core.method import Record, current_gateway
from ..engine.episode_runner import EpisodeRunner
from ..engine.gateway import Gateway
from ..engine.task_runner import TaskResult
from ..errors import PluginError
from .base_environment import brief
from .episode_context import EpisodeContext
from .methods import LEARNERS, BuiltIn

T = TypeVar("T")

METHODS = ("blind", "bulletin", *LEARNERS)


def check_method(settings: Settings) -> None:
    """Raise `InputError` unless the run's method can be played."""
    name = settings.method or METHODS[0]
    if plugins.is_plugin(name):
        if problem := _block_problem(plugins.load(name, needs=("update", "context"))):
            raise InputError(f"{name}: {problem}.")
    elif name not in METHODS:
        raise InputError(
            f"serve has no method `{name}`. {suggest(name, METHODS)} Your own is `file.py:Name`."
        )
    elif name == "notes" and settings.model is None:
        raise InputError("The method `notes` needs a model to write them. Give --model PROFILE.yaml.")


def block_of(settings: Settings) -> int | None:
    """A method's block, or None if it does not learn. A plug-in is not loaded, and counts as 1."""
    name = settings.method or METHODS[0]
    if plugins.is_plugin(name):
        return 1
    return LEARNERS[name].block if name in LEARNERS else None


def memory_for(session: EpisodeRunner, scene: EpisodeContext) -> Memory:
    name = session.settings.method or METHODS[0]
    return {"blind": Memory, "bulletin": Bulletin}.get(name, Learner)(session, scene)


class Memory:
    """This one is `blind`. A step that fails is logged as its task's error, and gives False or None."""

    block: int | None = None
    """None if no task depends on another."""

    def __init__(self, session: EpisodeRunner, scene: EpisodeContext) -> None:
        self._session, self._scene = session, scene

    async def start(self, task: str) -> bool:
        return True

    async def recall(self, task: str) -> Sequence[str] | None:
        return ()

    async def learn(self, outcomes: Mapping[str, TaskResult]) -> bool:
        return True


class Bulletin(Memory):
    """Is told the policy in force: the ceiling for any method."""

    async def recall(self, task: str) -> Sequence[str] | None:
        async def post(_: Gateway) -> list[str]:
            scene = self._scene
            policy = describe(scene.policies[scene.tasks[task].window], scene.episode.visible.kinds)
            return [self._session.prompts.render("serve/bulletin.j2", policy=policy)]

        return await self._session.attempt(task, task, post)


class Learner(Memory):
    """Runs a `Method`, which is told nothing but briefings and records."""

    _method: Any = None
    _state: Any = None

    async def start(self, task: str) -> bool:
        async def build() -> bool:
            name = self._session.settings.method or ""
            self._method = LEARNERS[name](self._session.prompts) if name in LEARNERS else plugins.load(name)()
            self.block = getattr(self._method, "block", 1)
            if problem := _block_problem(self._method):
                raise PluginError(problem)
            self._state = await _result(self._method.start()) if hasattr(self._method, "start") else None
            return True

        return bool(await self._attempt(task, "start", build))

    async def recall(self, task: str) -> Sequence[str] | None:
        async def context() -> Sequence[str]:
            method, state = self._for_reading()
            texts = await _result(method.context(state, brief(self._scene, task)))
            texts = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
            for text in texts:
                if not isinstance(text, str):
                    raise PluginError(f"{self._label}.context must give strings, not {text!r:.80}")
            return [safe(text) for text in texts if text]

        return await self._attempt(task, "context", context)

    async def learn(self, outcomes: Mapping[str, TaskResult]) -> bool:
        async def update() -> bool:
            state = await _result(
                self._method.update(self._state, tuple(map(self._record, outcomes.values())))
            )
            if state is None and self._state is not None:
                raise PluginError(f"{self._label}.update must return the new state, and it returned None")
            self._state = state
            return True

        return bool(await self._attempt(list(outcomes)[-1], "update", update))

    @property
    def _label(self) -> str:
        return plugins.label(self._session.settings.method or "")

    async def _attempt(self, task: str, step: str, work: Callable[[], Awaitable[T]]) -> T | None:
        async def connected(gateway: Gateway) -> T:
            token = current_gateway.set(gateway)
            try:
                return await work()
            finally:
                current_gateway.reset(token)

        # A fork inherits calls by their place, and those of another method are of no use to it.
        return await self._session.attempt(task, f"{task}/{step}/{self._label}", connected)

    def _for_reading(self) -> tuple[Any, Any]:
        if isinstance(self._method, BuiltIn):
            return self._method, self._state
        try:
            return copy.deepcopy((self._method, self._state))
        except Exception as error:
            raise PluginError(
                f"{self._label} and its state are copied for each task, so that no task changes them. "
                f"That failed: {error}. Keep what cannot be copied in a class attribute or at module level."
            ) from None

    def _record(self, outcome: TaskResult) -> Record:
        actions = (
            Action(a.tool, a.arguments, a.fault, a.text) for a in (step.action for step in outcome.steps)
        )
        steps = tuple(zip(actions, [*(step.observation for step in outcome.steps[1:]), None], strict=True))
        task, score = outcome.briefing, round(outcome.judgement.score * 100, 2)
        text = self._session.prompts.render("serve/record.j2", task=task, steps=steps, score=score)
        return Record(task, steps, score, text)


async def _result(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _block_problem(method: Any) -> str:
    block = getattr(method, "block", 1)
    is_sound = isinstance(block, property) or (type(block) is int and block > 0)
    return "" if is_sound else f"`block` must be a whole number from 1, not {block!r:.40}"
