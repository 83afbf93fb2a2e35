"""How agents, methods and protocols reach models and search engines. `engine/gateway.py` implements it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ...eventlog.messages import Message, Reply, Request
from ...eventlog.records import Action, Hit
from ..errors import PluginError
from ..models.rate_limit import Watcher

T = TypeVar("T")


@dataclass(frozen=True)
class Endpoint:
    """The address and key of the recording endpoint, for any OpenAI or Anthropic client."""

    base_url: str
    api_key: str
    """A token of this task's own. It is not the provider's key."""


class SearchEngine(Protocol):
    name: str

    async def search(self, query: str, watcher: Watcher) -> Sequence[Hit]:
        """No hits is an answer. A service that gives none raises `ServiceError`."""
        ...


class Caller(Protocol):
    """Makes the calls of one place in one task. Each is logged before it returns, and never made twice."""

    @property
    def endpoint(self) -> Endpoint:
        """Where a plug-in's own model client reaches this caller."""
        ...

    async def chat(self, role: str, request: Request, *, must_fit: bool = False) -> Reply:
        """The first complete reply of the model that plays `role`. If it `must_fit`, an overflow pauses."""
        ...

    async def decide(self, request: Request, read: Callable[[Reply], Action]) -> Action:
        """The action that the agent's model chooses."""
        ...

    async def ask(
        self, role: str, request: Request, read: Callable[[Reply], T], again: Callable[[str], str] | None
    ) -> T:
        """A reply that `read` accepts. While it raises `Unreadable`, ask again, with any `again(why)`."""
        ...

    async def search(self, engine: SearchEngine, query: str) -> tuple[Hit, ...]: ...


def as_messages(given: str | Sequence[Message]) -> tuple[Message, ...]:
    """What a plug-in wants sent. It is checked here, so that a slip of its own is logged as its own."""
    if isinstance(given, str):
        return (Message("user", given),)
    messages = tuple(given)
    for message in messages:
        if not isinstance(message, Message) or not isinstance(message.text, str):
            raise PluginError(f"a model is sent a string, or `Message`s that hold text, not {message!r:.80}")
    return messages
