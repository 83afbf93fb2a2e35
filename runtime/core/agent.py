"""What an agent implements, and what it gets: a `Turn` if it acts, and a `Task` if it solves."""

from __future__ import annotations

import asyncio
import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic

from ...eventlog.messages import Message, Reply, Request, Tool
from ...eventlog.records import Action
from ..errors import PluginError
from ..replies.calls import CallReader
from .caller import Caller, Endpoint, as_messages
from .environment import BriefingT, ObservationT, View
from .prompt_builder import PromptBuilder


class Agent(ABC):  # noqa: B024 (either of two methods will do)
    """One is built for each task. It defines either `act`, which is called on each turn, or `solve`.

    To resume, driftlab builds it again and repeats its turns with the model's recorded replies. So it should
    take all randomness from `turn.rng`, and call models only through the turn or its `endpoint`.
    """

    request_as_data: bool = False
    """Set it to get `turn.request` in serve. The run's scores then carry a note that says so."""

    def act(self, turn: Turn) -> Action | Awaitable[Action]:
        """The next tool call. It may be `async def`."""
        raise NotImplementedError

    async def solve(self, task: Task) -> None:
        """Play the whole task in a loop of your own, with `await task.call(name, arguments)`."""
        raise NotImplementedError


def defines(agent: object, method: str) -> bool:
    """Whether an agent or its class has a method of its own by this name."""
    found = getattr(agent, method, None)
    return found is not None and getattr(found, "__func__", found) is not getattr(Agent, method, None)


def owns_loop(agent: object) -> bool:
    """Whether it plays by `solve`. One that can `act` does that, whatever else it has."""
    return defines(agent, "solve") and not defines(agent, "act")


class Baseline(Agent):
    """An agent that is built from the task's environment, and so can see its hidden state.

    Only one that the protocol's own package registers is given the environment.
    """

    @abstractmethod
    def __init__(self, environment: Any) -> None: ...


class Turn(View[BriefingT, ObservationT]):
    """A view, with the means to answer it. Calls made here are logged, and never paid for twice."""

    def __init__(
        self,
        view: View[BriefingT, ObservationT],
        prompt: PromptBuilder,
        caller: Caller,
        seed: str,
        request: Any = None,
    ) -> None:
        super().__init__(**vars(view))
        self.request = request
        """In serve, a `RequestData` if the agent's class sets `request_as_data`. Otherwise None."""
        self._prompt = prompt
        self._caller = caller
        self._seed = seed

    @cached_property
    def rng(self) -> random.Random:
        """Randomness that depends only on the run's seed, the episode, the repeat and the place."""
        return random.Random(self._seed)

    @property
    def endpoint(self) -> Endpoint:
        """Where your own model client should send its calls. It stays the same throughout the task."""
        return self._caller.endpoint

    def messages(self) -> list[Message]:
        """The conversation that the built-in model agent would send now."""
        return self._prompt.messages(self)

    async def chat(self, messages: str | Sequence[Message], tools: Sequence[Tool] = ()) -> Reply:
        """Ask the run's model anything.

        Args:
            messages: A conversation, or the text of one user message.
            tools: Functions that the model may call. Carrying out a call is up to you.
        """
        if not all(isinstance(tool, Tool) for tool in tools):
            raise PluginError(f"a model is offered `Tool`s, such as `turn.tools`, not {tools!r:.80}")
        return await self._caller.chat("agent", Request(as_messages(messages), tuple(tools)))

    async def decide(self, messages: Sequence[Message] | None = None) -> Action:
        """Ask the run's model for an action, with the turn's tools on offer.

        Args:
            messages: The conversation to send. By default it is `messages()`.
        """
        sent = tuple(self.messages()) if messages is None else as_messages(messages)
        reader = self._prompt.reader
        if in_text := self._prompt.in_text(self, sent):
            as_json = CallReader(native=False, strict=reader.strict)
            action = await self._caller.decide(in_text, partial(as_json.read, tools=self.tools))
            # Asking in text is only our thrift, so a model that takes a tool in its place is not at fault.
            is_confused = action.fault is None or action.fault.kind == "invalid"
            if not is_confused or any(tool.name == action.tool for tool in self.tools):
                return action
        request = self._prompt.request(self, sent)
        return await self._caller.decide(request, partial(reader.read, tools=self.tools))


class ModelAgent(Agent):
    """The agent of `--model`."""

    async def act(self, turn: Turn) -> Action:
        return await turn.decide()


def takes_data(component: object) -> bool:
    """Whether the class of an agent or a method asks for requests as data.

    An instance has no say, since the note on a run's scores is written before any is built.
    """
    return bool(getattr(component, "request_as_data", False))


Arguments = Mapping[str, Any] | str | None


@dataclass(frozen=True)
class ToolResult:
    """What came of a call. Its `str` is its text."""

    text: str
    """What a model would be told."""
    done: bool = False
    """The task is over, and `solve` should return."""
    is_error: bool = False
    """The call was not valid, and `text` says why."""

    def __str__(self) -> str:
        return self.text


class Task(Generic[BriefingT]):
    """One task, as `Agent.solve` gets it."""

    prompt: str
    """All that a model would be told before its first turn, as one text."""
    tools: tuple[Tool, ...]
    """What can be called. The list does not change within the task."""
    briefing: BriefingT
    """The protocol's typed record of the task."""
    memory: tuple[str, ...]
    """The texts that the learning method supplies. The prompt holds them too."""
    done: bool
    """The task is over."""

    def __init__(
        self,
        view: View[BriefingT, Any],
        prompt: str,
        tools: tuple[Tool, ...],
        caller: Caller,
        submit: Callable[[str, Arguments], Future[ToolResult]],
    ) -> None:
        self.prompt = prompt
        self.tools = tools
        self.briefing = view.briefing
        self.memory = view.memory
        self.done = False
        self._caller = caller
        self._submit = submit

    @property
    def endpoint(self) -> Endpoint:
        """Where your own model client should send its calls, so that they are logged and paid for once."""
        return self._caller.endpoint

    async def call(self, name: str, arguments: Arguments = None) -> ToolResult:
        """Call a tool. Calls that are made at once are carried out in the order in which they began.

        A call that is not valid raises nothing. It counts as the agent's fault, and its result says why.

        Args:
            name: One of `tools`.
            arguments: A mapping, or the JSON text that a model wrote.
        """
        result = await asyncio.wrap_future(self._submit(name, arguments))
        self.done = self.done or result.done
        return result
