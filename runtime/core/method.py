"""The interface between driftlab and a learning method."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, Self

from ...eventlog.messages import Message, Reply, Request
from ...eventlog.records import Action
from ..errors import PluginError
from .calls import Caller, as_messages
from .view import BriefingT, ObservationT

current_caller: ContextVar[Caller | None] = ContextVar("current_caller", default=None)
"""Set while a method runs. Its tasks run concurrently, so this cannot be an attribute of the method."""


@dataclass(frozen=True)
class Record(Generic[BriefingT, ObservationT]):
    """A finished task to learn from: what the agent saw, did and scored, and nothing else."""

    task: BriefingT
    steps: tuple[tuple[Action, ObservationT | None], ...]
    """Each action with its result. The last has none."""
    score: float
    """Out of 100, as it is reported."""
    text: str
    """All of that, written out for a model."""
    request: Any = None
    """A `RequestData`, if the method's class sets `request_as_data`."""

    def __deepcopy__(self, _: object) -> Self:
        return self  # a state is copied for each task, and may hold a whole stream of these


class Method(ABC):
    """One is built for each stream, with no arguments. Any of its three methods may be `async def`.

    To resume, driftlab builds it again and repeats its updates with the model's recorded replies. So it
    should use no clock or randomness, and call models only through `chat`.
    """

    block: int = 1
    """How many serving tasks pass between updates. They see the same memory, and run concurrently."""

    request_as_data: bool = False
    """Set it to get `record.request`. The run's scores then carry a note that says so."""

    def start(self) -> Any:
        """The state before the first task."""
        return None

    @abstractmethod
    def update(self, state: Any, records: Sequence[Record]) -> Any:
        """The state after a block of serving tasks, which come in stream order.

        With imperfect `feedback`, they are the tasks whose scores have arrived. There is at least one.
        """

    @abstractmethod
    def context(self, state: Any, task: Any) -> Sequence[str] | Awaitable[Sequence[str]]:
        """The texts that the agent is given before a task, of which `task` is the briefing.

        It works on a copy of the method and its state, so it can change nothing.
        """

    async def chat(self, messages: str | Sequence[Message]) -> Reply:
        """Ask the run's model anything. The call is logged, and never paid for twice.

        Args:
            messages: A conversation, or the text of one user message.
        """
        caller = current_caller.get()
        if caller is None:
            raise PluginError("`chat` works only while driftlab is calling `start`, `update` or `context`")
        return await caller.chat("method", Request(as_messages(messages)))
