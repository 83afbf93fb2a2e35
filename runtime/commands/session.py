"""`Session`: one episode, stepped by a trainer or by any other program. Nothing is logged.

A session's state is plain data: the results of its finished tasks, and the replies given so far in the open
one. The rollout and the learning method are rebuilt from that when they are needed. So a copy is cheap, and
a method need not be picklable for its session to be.
"""

from __future__ import annotations

import copy
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import fmean
from typing import Any, Literal, Self, TypeVar

import anyio
from msgspec.structs import replace

from ... import compiler
from ...compiler import BaseEpisode, InputError
from ...compiler.datasets.resolve import compile_again
from ...compiler.errors import suggest
from ...eventlog.encoding import safe
from ...eventlog.messages import Message, Reply
from ...eventlog.records import NOT_ASKED, Action
from ...eventlog.registry import scorer_of
from ..config.options import Options
from ..core.chat_format import ChatMessage, assistant_message, chat_message, chat_tool
from ..core.environment import TaskResult
from ..core.method import Record
from ..core.prompt_builder import PromptBuilder, added_messages
from ..core.protocol import Memory, default_templates, protocol_named
from ..engine.players import player_for
from ..engine.recorder import MemorySink
from ..engine.rollout import Rollout
from ..engine.run_config import RunConfig
from ..engine.runner import EpisodeRunner, RunContext
from ..engine.services import Services
from ..errors import Paused, ServiceError, Unfinished
from .grid import Source
from .run_setup import MethodName, PathName

T = TypeVar("T")

_REBUILT = ("_context", "_runner", "_rollout", "_prompt", "_remembering")
_SAMPLING = threading.Lock()
"""Sessions share their checked spec, whose samplers were not made for threads."""


@dataclass(frozen=True)
class Transition:
    """What came of a reply."""

    messages: list[ChatMessage]
    """The new messages, to append after the reply. The first answers its tool call, if it made one."""
    reward: float
    """The rewards of a task add up to its score, from 0 to 1. They are true under any `feedback`."""
    done: bool
    """The task is over."""


class Session:
    """One episode to train on. It can be copied with `copy.deepcopy`, and pickled.

        session = Session("parcel_seasons", method="history")
        while session.open():
            while not session.done:
                session.step(policy(session.messages, session.tools))

    Args:
        source: An episode, or a source as for `run`.
        seed: The seed that a source is compiled with.
        episode: Which of a source's episodes to take, counted from 0.
        method: The learning method whose memory each task gets. It cannot call a model here.
        method_args: Keywords for the method's class.
        responder: The profile of the model that plays a task's customer, or the person who is asked.
        output_format: `tools` for native tool calls, or `json` for a policy that writes them as text.
        **protocol_options: The protocol's own options, such as `branch` or `mode`.
    """

    def __init__(
        self,
        source: BaseEpisode | Source,
        *,
        seed: int = 0,
        episode: int = 0,
        method: MethodName | None = None,
        method_args: Mapping[str, Any] | None = None,
        responder: PathName | None = None,
        output_format: Literal["tools", "json"] = "tools",
        **protocol_options: str | int | None,
    ) -> None:
        self._options = {
            "method": method,
            "method_args": method_args,
            "responder": responder,
            **protocol_options,
        }
        if unused := [
            name for name, value in protocol_options.items() if value and name in Options.model_fields
        ]:
            raise InputError(
                f"A session takes no `{unused[0]}`: it calls no model but a responder, uses the bundled "
                "prompts, and plays one episode. To choose or change that, pass one from `compile`."
            )
        if output_format not in ("tools", "json"):
            raise InputError(f"`output_format` is `tools` or `json`, not {output_format!r}.")
        if not isinstance(source, BaseEpisode):
            with _SAMPLING:
                dataset = source if isinstance(source, compiler.Dataset) else compile_again(source, seed)
                split = dataset.only_split()
                if not 0 <= episode < len(split):
                    raise InputError(f"{split.name} has the episodes 0 to {len(split) - 1}, not {episode}.")
                source = next(split.at([episode]))
        self._episode = source
        self._native = output_format == "tools"
        self._results: dict[str, TaskResult] = {}
        self._replies: list[tuple[Message, Any]] = []
        """Each with the answer to its query, so that a copy neither pays again nor hears another."""
        self._memory: tuple[str, ...] = ()
        self.task = ""
        """The name of the open task."""
        self.tasks: tuple[str, ...] = self._runner.tasks
        """The names of all the episode's tasks, in order."""
        self.tests = self._context.protocol.tests(self._episode)
        """The class of each of a stream's tests: `hidden`, `fully_specified`, or None if that is unknown."""
        is_test = scorer_of(self._episode.protocol).covers
        self.training_tasks = tuple(task for task in self.tasks if not is_test(task)) or self.tasks[:1]
        """Those that `open` goes through by itself: in a stream, all but the tests."""

    def open(
        self, task: str | None = None, *, played_by: str | None = None, memory: Sequence[str] | None = None
    ) -> bool:
        """Begin a task, with what the method has learned from the tasks finished so far.

        Args:
            task: One of `tasks`. By default it is the first training task that is not finished.
            played_by: A built-in agent that first plays the unfinished training tasks before this one, so
                that the method has their records.
            memory: Texts to give the task in place of the method's.

        Returns:
            False if no task was named and none is left.
        """
        task = task or next((each for each in self.training_tasks if each not in self._results), None)
        if task is None:
            return False
        if task not in self.tasks:
            raise InputError(f"{self._episode.id} has no task `{task}`. {suggest(task, self.tasks)}")
        if played_by:
            self._play_before(task, played_by)
        self._memory = self._recall(task) if memory is None else tuple(memory)
        self.task, self._replies = task, []
        for name in ("_rollout", "_prompt"):
            vars(self).pop(name, None)
        return True

    @property
    def records(self) -> Sequence[Record]:
        """The finished training tasks whose scores have been reported, as a method would get them."""
        return self._remembering.records()

    @property
    def done(self) -> bool:
        """The open task is over."""
        return self._rollout.done

    @property
    def messages(self) -> list[ChatMessage]:
        """The conversation that a model is sent now, in OpenAI's chat format."""
        return [chat_message(message) for message in self._prompt.messages(self._rollout.observe())]

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The tools' schemas, in OpenAI's chat format."""
        return [chat_tool(tool) for tool in copy.deepcopy(self._prompt.tools(self._rollout.observe()))]

    @property
    def briefing(self) -> Any:
        """The protocol's typed record of the task."""
        return self._rollout.observe().briefing

    @property
    def observation(self) -> Any:
        """The protocol's typed record of the turn."""
        return self._rollout.observe().observation

    def step(self, reply: str | Mapping[str, Any]) -> Transition:
        """Take the policy's reply. One that holds no valid call is its fault, as in a run.

        Args:
            reply: An assistant message in OpenAI's chat format, one tool call such as
                `{"name": "finish", "arguments": {}}`, or the reply's text.
        """
        if not isinstance(reply, str | Mapping):
            raise InputError(f"A reply is text or a dict, not a `{type(reply).__name__}`. Convert it first.")
        rollout = self._rollout
        if rollout.done:
            raise InputError(f"The task {self.task} is over. Call `open` for the next.")
        before, earned = self._prompt.messages(rollout.observe()), rollout.earned
        message = assistant_message(safe(reply), default_id=f"call_{len(self._replies)}")
        action = self._read(rollout, message)
        query = rollout.query(action)
        answer = None if query is None else _wait_for(self._consult, query, rollout.place)
        _take(rollout, action, answer, message)
        self._replies.append((message, answer))
        if not rollout.done:
            news = added_messages(before, self._prompt.messages(rollout.observe()))
            return Transition(_answering(message, news), rollout.earned - earned, done=False)
        self._finish(self.task, rollout.result())
        news = [Message("user", "The task is over.")]
        return Transition(_answering(message, news), self._score(rollout.result()) - earned, done=True)

    def close(self) -> None:
        """Close the method's store, if it has one."""
        if "_remembering" in vars(self):
            _wait_for(vars(self).pop("_remembering").close)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _REBUILT}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__(), _results=dict(self._results), _replies=list(self._replies))
        return twin

    def __deepcopy__(self, _: object) -> Self:
        return self.__copy__()  # the episode and the results never change

    @cached_property
    def _context(self) -> RunContext:
        return self._context_with(agent=None)

    def _context_with(self, agent: str | None) -> RunContext:
        protocol = self._episode.protocol
        kind = protocol_named(protocol).settings_type
        settings = kind(agent=agent, **Options.gather(self._options).only_variant(kind, protocol))
        return _shared_context(protocol, settings.model_dump_json(exclude_unset=True))

    @cached_property
    def _runner(self) -> EpisodeRunner:
        return EpisodeRunner.unlogged(self._context, self._episode, MemorySink())

    @cached_property
    def _prompt(self) -> PromptBuilder:
        return self._context.config.prompt_builder(self._context.prompts, native=self._native)

    @cached_property
    def _rollout(self) -> Rollout:
        if not self.task:
            raise InputError("No task is open. Call `open` first.")
        environment = self._context.protocol.environment(self._episode, self.task, self._context.settings)
        rollout = Rollout(environment, self._memory)
        for message, answer in self._replies:
            _take(rollout, self._read(rollout, message), answer, message)
        return rollout

    def _read(self, rollout: Rollout, message: Message) -> Action:
        return self._prompt.reader.read(Reply(message), rollout.observe().tools)

    async def _consult(self, query: object, place: str) -> Any:
        profile = self._context.settings.responder
        if profile is None:
            return await self._runner.consult(query, self.task, place)
        from ..models.client import ModelClient  # other sessions need not load an HTTP library

        async with ModelClient(profile) as client:  # it belongs to one event loop, and each step has its own
            services = Services(self._episode.protocol, {"responder": client})
            context = RunContext(self._context.config, self._context.player, lambda _: services)
            try:
                runner = EpisodeRunner.unlogged(context, self._episode, MemorySink())
                return await runner.consult(query, self.task, place)
            except (ServiceError, Paused) as failure:
                raise Unfinished(failure) from None

    def _score(self, result: TaskResult) -> float:
        explainer = self._context.protocol.explainer(
            self._episode, {self.task: result}, self._context.settings
        )
        return fmean(decision.score for decision in explainer.decisions(self.task))

    @cached_property
    def _remembering(self) -> Memory:
        memory = self._context.protocol.memory(self._runner)
        for task, result in self._results.items():
            _wait_for(memory.learn, task, result)
        return memory

    def _recall(self, task: str) -> tuple[str, ...]:
        return tuple(_wait_for(self._remembering.recall, task))

    def _finish(self, task: str, result: TaskResult) -> None:
        """A test teaches the method nothing, and neither does a task that is played a second time."""
        if task in self.training_tasks and task not in self._results:
            if "_remembering" in vars(self):
                _wait_for(self._remembering.learn, task, result)
            self._results[task] = result

    def _play_before(self, task: str, agent: str) -> None:
        runner = EpisodeRunner.unlogged(self._context_with(agent), self._episode, MemorySink())
        for earlier in self.tasks[: self.tasks.index(task)]:
            if earlier in self.training_tasks and earlier not in self._results:
                self._finish(earlier, _wait_for(runner.play, earlier, self._recall(earlier)))


@lru_cache(maxsize=16)
def _shared_context(protocol: str, settings: str) -> RunContext:
    """Sessions with equal settings share their compiled templates."""
    parsed = protocol_named(protocol).settings_type.model_validate_json(settings)
    config = RunConfig("session", protocol, parsed, default_templates(protocol))
    return RunContext(config, player_for(config), lambda _: Services(protocol))


def _take(rollout: Rollout, action: Action, answer: Any, message: Message) -> None:
    rollout.step(action, answer, message=message)
    while not rollout.done and rollout.is_side_question:  # a policy in training cannot forget one
        rollout.step(NOT_ASKED)


def _wait_for(work: Callable[..., Awaitable[T]], *arguments: object) -> T:
    with ThreadPoolExecutor(1) as thread:  # the caller's thread may have a running loop
        try:
            return thread.submit(anyio.run, work, *arguments).result()
        except Unfinished as failure:  # nobody reads a log here
            raise InputError(str(failure)) from None


def _answering(reply: Message, news: Sequence[Message]) -> list[ChatMessage]:
    """Every tool call needs a tool message after it, also one that the protocol drops from the context."""
    news = [message for message in news if message.role != "assistant"]
    if reply.calls and news and news[0].role != "tool":
        news[:1] = [replace(news[0], role="tool", call_id=call.id) for call in reply.calls]
    return [chat_message(message) for message in news]
