"""The interface between driftlab and an agent."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ...eventlog.messages import Message, Reply, Request, Tool
from ...eventlog.records import Action
from .tool_calls import read_action

if TYPE_CHECKING:
    from ..engine.gateway import Gateway
    from .prompt_builder import PromptBuilder


class Agent(ABC):
    """One is built for each task, with no arguments, and asked to `act` on each turn.

    To resume, driftlab builds it again and repeats its turns with the model's recorded replies. So it should
    take all chance from `turn.rng`, and call models only through the turn.
    """

    @abstractmethod
    def act(self, turn: Turn) -> Action | Awaitable[Action]:
        """The next tool call. It may be `async def`."""


@dataclass(frozen=True)
class Step:
    """An earlier turn: what the agent saw and did. `message` is the model's reply, if there was one."""

    observation: Any
    action: Action
    message: Message | None = None


@dataclass(frozen=True)
class View:
    """All that an agent is shown on one turn. The types of its records are the protocol's."""

    briefing: Any
    observation: Any
    history: tuple[Step, ...]
    """The task's earlier turns, also those that another agent played before a fork."""
    tools: tuple[Tool, ...]
    memory: tuple[str, ...]
    """What the learning method supplies, in serve."""


class Turn(View):
    """A view, with the means to answer it. Calls made here are logged, and never paid for twice."""

    def __init__(self, view: View, narrator: PromptBuilder, gateway: Gateway, seed: str) -> None:
        super().__init__(**vars(view))
        self._narrator = narrator
        self._gateway = gateway
        self._seed = seed

    @cached_property
    def rng(self) -> random.Random:
        """Chance that depends only on the run's seed, the episode, the repeat and the place."""
        return random.Random(self._seed)

    def messages(self) -> list[Message]:
        """The conversation that the built-in model agent would send now."""
        return self._narrator.messages(self)

    async def chat(self, messages: str | Sequence[Message], tools: Sequence[Tool] = ()) -> Reply:
        """Ask the run's model anything."""
        sent = (Message("user", messages),) if isinstance(messages, str) else tuple(messages)
        return await self._gateway.chat("agent", Request(sent, tuple(tools)))

    async def decide(self, messages: Sequence[Message] | None = None) -> Action:
        """Ask the run's model for an action, with `messages()` or with your own."""
        native = self._narrator.native
        sent = self.messages() if messages is None else messages
        request = Request(tuple(sent), self._narrator.described(self) if native else ())
        return await self._gateway.decide(request, partial(read_action, native=native))


class ModelAgent(Agent):
    """The agent of `--model`."""

    async def act(self, turn: Turn) -> Action:
        return await turn.decide()
