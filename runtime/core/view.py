"""What an agent is shown of a task.

The types are generic in the protocol's briefing and observation. An agent for one protocol annotates its
turn as `Turn[ExploreBriefing, ExploreObservation]`, and a type checker then knows every field.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from ...eventlog.messages import Message, Tool
from ...eventlog.records import Action, ProtocolRecord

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


@dataclass(frozen=True)
class TaskResult:
    """A finished task. Its steps carry no messages, so it is the same whether it was played or read."""

    briefing: Any
    steps: tuple[Step, ...]
    judgement: Any
    replies: tuple[Message | None, ...] = field(default=(), compare=False)
    """For each step, the model's message that its action was read from."""
