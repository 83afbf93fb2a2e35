"""What the records of all protocols have in common."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from .encoding import encode

FaultKind = Literal[
    "wrong", "invalid", "cut_off", "refused", "out_of_budget", "overflow", "gave_up", "crashed"
]
"""The agent's own faults. They are scored, and counted by kind."""


class Fault(Struct, frozen=True):
    """What was amiss with a reply, in words that the agent can act on."""

    kind: FaultKind
    message: str

    @property
    def is_final(self) -> bool:
        """Another try is of no use: the conversation would only be longer, or the agent is gone."""
        return self.kind in ("overflow", "gave_up", "crashed")

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class Action(Struct, frozen=True, omit_defaults=True):
    """One tool call. A reply that holds no usable call becomes an action with a `fault`."""

    tool: str
    arguments: dict[str, Any] = {}
    fault: Fault | None = None
    text: str = ""
    """What a complete reply said, if it made no call at all. Some tasks take plain text."""
    output_tokens: int = 0
    """What the agent's model wrote on this turn, for budgets. The gateway fills it in."""
    recovered: bool = False
    """The call was taken from a reply that did not make it in the form that was asked for."""

    def __str__(self) -> str:
        if self.text:
            return f"plain text: {self.text}"
        if self.fault:
            return f"no usable call ({self.fault.kind})"
        arguments = (f"{name}={encode(value).decode()}" for name, value in self.arguments.items())
        return f"{self.tool}({', '.join(arguments)})"


NOT_ASKED = Action("(not asked)")
"""Takes the place of the answer to a side question that was not put to the agent. It is no fault."""


class Hit(Struct, frozen=True, omit_defaults=True):
    """One search result."""

    title: str
    text: str
    url: str = ""


class ProtocolRecord(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="protocol"):
    """The base of each protocol's briefing, observation and judgement, which are tagged with its name.

    The `str` of each is how a transcript shows it.
    """


class BaseJudgement(ProtocolRecord, frozen=True, kw_only=True):
    """The outcome of one task, with all the truth that scoring needs."""

    faults: dict[FaultKind, int]
    recovered_calls: int = 0
    """How many of the task's actions are marked `recovered`. The task driver fills it in."""
