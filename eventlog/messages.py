"""What goes to a model and what comes back, in a form that no provider owns."""

from __future__ import annotations

import operator
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple

Finish = Literal["stop", "length", "refused", "overflow"]
"""Why a reply ended: by itself, at the output limit, by refusal or filter, or for want of context."""


class Tool(Struct, frozen=True, omit_defaults=True):
    """A function that an agent may call. `parameters` is a JSON Schema."""

    name: str
    parameters: dict[str, Any]
    description: str = ""
    exclusive: bool = False
    """A reply that holds another call beside it is invalid, so the provider is asked for one at a time."""


class ToolCall(Struct, frozen=True):
    """A call as the model wrote it: `arguments` is text, and need not be valid JSON."""

    id: str
    name: str
    arguments: str


class Native(Struct, frozen=True):
    """A provider's own form of an assistant message, kept when text and calls cannot rebuild it.

    It holds reasoning and signatures, so it goes back only to the API and model that wrote it.
    """

    api: str
    model: str
    body: Any


class Message(Struct, frozen=True, omit_defaults=True):
    """One part of a conversation.

    Consecutive `user` messages travel as one, joined by a blank line. Keeping them apart here lets
    the log store a remembered record once, however many requests quote it.
    """

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    """The call that a `tool` message answers."""
    native: Native | None = None
    rewritten: bool = False
    """The context before this assistant message has changed since, so its reasoning is not sent."""
    reasoning: str = ""
    """That of a passed-through reply, or of a whole one with nothing else. The call may be left in it."""
    lasts: Literal["", "task", "phase"] = ""
    """For a cache. From here on, other tasks' requests differ, or even this task's in its next phase."""


class Request(Struct, frozen=True):
    """A conversation so far, and the tools on offer."""

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()


class Tokens(Struct, frozen=True, omit_defaults=True):
    """Billed tokens, in buckets that do not overlap. Reasoning is billed as output."""

    input: int = 0
    cached_input: int = 0
    cache_write: int = 0
    output: int = 0
    long_cache_write: int = 0
    """The part of `cache_write` that was written for the provider's longer lifetime."""

    @property
    def prompt(self) -> int:
        return self.input + self.cached_input + self.cache_write

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(*map(operator.add, astuple(self), astuple(other)))


class Price(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """USD for a million tokens. Cached and cache-writing input cost as `input` unless stated."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None
    long_cache_write: float | None = None
    """For the longer lifetime, where that costs more than `cache_write`."""
    searches: float | None = None
    """USD for a thousand web searches that the provider makes within a call."""

    def of(self, tokens: Tokens) -> float:
        """What these tokens cost, in USD."""
        cached_input = self.input if self.cached_input is None else self.cached_input
        cache_write = self.input if self.cache_write is None else self.cache_write
        long_cache_write = cache_write if self.long_cache_write is None else self.long_cache_write
        return (
            tokens.input * self.input
            + tokens.cached_input * cached_input
            + (tokens.cache_write - tokens.long_cache_write) * cache_write
            + tokens.long_cache_write * long_cache_write
            + tokens.output * self.output
        ) / 1e6


class Reply(Struct, frozen=True):
    """A model's first complete answer to a request. `tokens` and `cost` are None when unknown."""

    message: Message
    finish: Finish = "stop"
    tokens: Tokens | None = None
    cost: float | None = None
    reasoning_tokens: int | None = None
    """How many of the output tokens were reasoning, where the provider tells."""
