"""The interface between driftlab and a learning method."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from ...eventlog.messages import Message, Reply, Request
from ...eventlog.records import Action
from ...eventlog.serve.records import ServeBriefing, ServeObservation
from ..errors import PluginError

if TYPE_CHECKING:
    from ..engine.gateway import Gateway

current_gateway: ContextVar[Gateway | None] = ContextVar("current_gateway", default=None)


@dataclass(frozen=True)
class Record:
    """A finished serving task: what the agent saw, did and scored, and nothing else."""

    task: ServeBriefing
    steps: tuple[tuple[Action, ServeObservation | None], ...]
    """Each action with its result. The last has none."""
    score: float
    """Out of 100."""
    text: str
    """All of that, written out for a model."""

    def __deepcopy__(self, _: object) -> Self:
        return self  # a state is copied for each task, and may hold a whole stream of these


class Method(ABC):
    """One is built for each stream, with no arguments. Any of its three methods may be `async def`.

    To resume, driftlab builds it again and repeats its updates with the model's recorded replies. So it
    should use no clock or chance, and call models only through `chat`.
    """

    block: int = 1
    """How many serving tasks pass between updates. They see the same memory, and run side by side."""

    def start(self) -> Any:
        """The state before the first task."""
        return None

    @abstractmethod
    def update(self, state: Any, records: Sequence[Record]) -> Any:
        """The state after a block of serving tasks, which come in stream order."""

    @abstractmethod
    def context(self, state: Any, task: ServeBriefing) -> Sequence[str] | Awaitable[Sequence[str]]:
        """The texts that the agent is given before a task. It works on a copy, so it can change nothing."""

    async def chat(self, messages: str | Sequence[Message]) -> Reply:
        """Ask the run's model anything. The call is logged, and never paid for twice."""
        if (gateway := current_gateway.get()) is None:
            raise PluginError("`chat` works only while driftlab is calling `start`, `update` or `context`")
        sent = (Message("user", messages),) if isinstance(messages, str) else tuple(messages)
        return await gateway.chat("method", Request(sent))
