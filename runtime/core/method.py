"""The interface between driftlab and a learning method."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self

from ...eventlog.messages import Message, Reply, Request
from ...eventlog.records import Action
from ..errors import PluginError
from .caller import Caller, Endpoint, as_messages
from .environment import BriefingT, ObservationT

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


def running_caller(member: str) -> Caller:
    """What makes the calls of the step that is running. `member` is what needs it, for the error."""
    caller = current_caller.get()
    if caller is None:
        raise PluginError(f"`{member}` works only while driftlab is calling `start`, `update` or `context`")
    return caller


class _EndpointOfStep:
    """Unlike a property, it gives way to a method's own attribute of the same name."""

    def __get__(self, method: object, owner: type) -> Endpoint:
        if method is None or current_caller.get() is None:
            raise AttributeError("`endpoint` exists only while driftlab is calling the method")
        return running_caller("endpoint").endpoint


class Method(ABC):
    """One is built for each stream, with the run's `method_args`. Its methods may be `async def`.

    To resume, driftlab builds it again and repeats its updates with the model's recorded replies. So it
    should use no clock or randomness, and call models only through `chat` or its `endpoint`.
    """

    block: int = 1
    """How many serving tasks pass between updates. They see the same memory, and run concurrently."""

    request_as_data: bool = False
    """Set it to get `record.request`. The run's scores then carry a note that says so."""

    endpoint = _EndpointOfStep()
    """Where your own model client should send its calls. Taken in `start`, it lasts through the stream."""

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
        return await running_caller("chat").chat("method", Request(as_messages(messages)))


class StoreMethod(Method):
    """A method whose state is a store that keeps its memory in `folder`, such as a vector database.

    Nothing is copied, and its steps run one at a time. After each update the folder is saved in the log, the
    store is closed, and a new instance is to `load` it. The same serves to resume, to fork, and to undo what
    `context` has changed.
    """

    folder: Path
    """A folder of this instance's own, from `start` or `load` on. In `start` it is empty."""

    def load(self) -> Any:
        """The state that `folder` holds. By default `start` is called, which suits a store on disk."""
        return self.start()

    def save(self, state: Any) -> Any:
        """Write to `folder` whatever of the state is not there yet."""

    def close(self, state: Any) -> Any:
        """Release the store. Its folder is then deleted."""
