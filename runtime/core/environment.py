"""An environment is a pure state machine for one task: no I/O, no clock, no randomness.

    start()                      -> a time step: a state, and what the agent sees of it
    query(state, action)         -> what a judge, responder or search engine must be asked first, if anything
    step(state, action, answer)  -> the next time step, or the judgement that ends the task

That is why the log can replace both agent and services: resume, replay and fork all feed it the
recorded actions and answers. States are never changed in place.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from ...eventlog.messages import Message, Tool
from ...eventlog.records import Action, BaseJudgement, ProtocolRecord

S = TypeVar("S")


@dataclass(frozen=True)
class TimeStep(Generic[S]):
    """`place` is unique within the task, and depends on the state alone."""

    state: S
    place: str
    observation: ProtocolRecord
    tools: tuple[Tool, ...]
    aside: bool = False
    """A side question: the agent must not remember it, nor its answer."""
    progress: float = 0.0
    """How much of the task is done, for the progress bar."""
    earned: float = 0.0
    """How much of the task's score, from 0 to 1, is certain by now. It gives rewards before the end."""


class Environment(ABC, Generic[S]):
    briefing: ProtocolRecord
    """What the agent is told once, before its first turn."""

    @abstractmethod
    def start(self) -> TimeStep[S]: ...

    def request(self) -> object | None:
        """What the briefing asks for, as data, where it asks in prose. Only an agent that opts in gets it."""
        return None

    def query(self, state: S, action: Action) -> object | None:
        """The protocol's `consult` answers it, with plain JSON data that is not None."""
        return None

    @abstractmethod
    def step(self, state: S, action: Action, answer: Any = None) -> TimeStep[S] | BaseJudgement:
        """Takes any action at all: one that is not valid is the agent's fault, and never an exception."""


BriefingT = TypeVar("BriefingT", bound=ProtocolRecord, default=Any, covariant=True)
ObservationT = TypeVar("ObservationT", bound=ProtocolRecord, default=Any, covariant=True)


@dataclass(frozen=True)
class Step(Generic[ObservationT]):
    """An earlier turn: what the agent saw and did. `message` is the model's reply, if there was one."""

    observation: ObservationT
    action: Action
    message: Message | None = None


@dataclass(frozen=True)
class View(Generic[BriefingT, ObservationT]):
    """All that an agent is shown on one turn."""

    briefing: BriefingT
    """What it is told once, before its first turn."""
    observation: ObservationT
    """What it sees now."""
    history: tuple[Step[ObservationT], ...]
    """The task's earlier turns, also those that another agent played before a fork."""
    tools: tuple[Tool, ...]
    memory: tuple[str, ...]
    """The texts that the learning method supplies."""
    task_tools: tuple[Tool, ...] | None = None
    """On a side question, the tools of the task itself. They are left out after a failed try."""


@dataclass(frozen=True)
class TaskResult:
    """A finished task. Its steps carry no messages, so it is the same whether it was played or read."""

    briefing: Any
    steps: tuple[Step, ...]
    judgement: Any
    replies: tuple[Message | None, ...] = field(default=(), compare=False)
    """For each step, the model's message that its action was read from."""
