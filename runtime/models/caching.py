"""Keeping prompts in a provider's cache, where reading a token costs a tenth of sending it.

Anthropic, and OpenAI from GPT-5.6, keep a prefix only if it ends at a marked block, and charge for writing
it. So a mark goes where a later request will part from this one, and nowhere else. Others cache unasked.
"""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from ...eventlog.encoding import encode
from ...eventlog.messages import Message, Request
from ..config.model_profile import ModelProfile
from .providers.base import Json

_LEAST_TOKENS = {r"opus-4.[56]|haiku-4.5|gemini": 4096, r"opus-4.7": 2048, r"": 1024}
_LEAST_CHARACTERS_TO_WARM = 2000
_LONGEST_WAIT_SECONDS = 60
_PREFIXES_KEPT = 10_000


@dataclass(frozen=True)
class Marking:
    """What asks a provider to cache: `mark` goes on a block, and `options` in the body."""

    mark: Json
    options: Json

    @classmethod
    def of(cls, profile: ModelProfile) -> Marking | None:
        model, lifetime = profile.model.lower(), profile.prompt_cache
        if profile.bills_as_anthropic or lifetime in ("5m", "1h"):
            ttl = {"ttl": "1h"} if lifetime == "1h" else {}
            return None if lifetime == "none" else cls({"cache_control": {"type": "ephemeral", **ttl}}, {})
        version = re.search(r"gpt-(\d)(?:\.(\d+))?(?!\d)", model)
        if version and (int(version[1]), int(version[2] or 0)) >= (5, 6):
            explicit = {"mode": "explicit"}
            mark = {} if lifetime == "none" else {"prompt_cache_breakpoint": explicit}
            return cls(mark, {"prompt_cache_options": explicit})
        return None

    def ends(self, messages: Sequence[Message], is_dialogue: bool) -> set[int]:
        """The positions of the messages to mark. Only in a dialogue does a request extend the one before."""
        lasts = [message.lasts for message in messages]
        stable = lasts.index("phase") if "phase" in lasts else len(messages)
        shared = lasts.index("task") if "task" in lasts else 0
        replies = [index for index, message in enumerate(messages) if message.role == "assistant"]
        ends = {shared - 1, stable - 1 if is_dialogue or replies or "phase" in lasts else -1}
        if messages and messages[0].role == "system":
            ends.add(0)
        if self.options:  # Anthropic looks back from a mark, but OpenAI reads only where it is marked again
            ends.update(range(replies[0] - 1, stable) if replies else ())
            ends.add((shared or stable) - 2 if any(lasts) else -1)  # where a growing memory ended before
        return {end for end in ends if end >= 0 and messages[end].role != "assistant" and self.mark}


def least_cached(profile: ModelProfile) -> int | None:
    """How many tokens a prompt needs to be cached. None if nothing says that a cache would pay."""
    marking, price = Marking.of(profile), profile.prices()
    is_cheaper = price and price.cached_input is not None and price.cached_input < price.input
    if profile.prompt_cache == "none" or not (marking or is_cheaper):
        return None
    return next(least for name, least in _LEAST_TOKENS.items() if re.search(name, profile.model.lower()))


class Warmer:
    """Lets one call write a prefix that tasks share before the others go, or each would pay for it."""

    def __init__(self) -> None:
        self._written: dict[int, anyio.Event] = {}

    @asynccontextmanager
    async def turn(self, request: Request) -> AsyncIterator[None]:
        if len(self._written) > _PREFIXES_KEPT:
            self._written.clear()
        own = anyio.Event()
        try:
            with anyio.move_on_after(_LONGEST_WAIT_SECONDS):
                for prefix in _shared_prefixes(request):
                    if (first := self._written.setdefault(hash(prefix), own)) is not own:
                        await first.wait()
            yield
        finally:
            own.set()


def _shared_prefixes(request: Request) -> list[tuple[str, ...]]:
    """Of a task's first request: the system prompt, and then all that comes before the task."""
    messages = request.messages
    if any(message.role == "assistant" for message in messages):
        return []
    ends = [index for index, message in enumerate(messages) if message.role == "user"][:1]
    ends += [index for index, message in enumerate(messages) if message.lasts][:1]
    least = _LEAST_CHARACTERS_TO_WARM - len(encode(request.tools))
    prefixes = (tuple(message.text for message in messages[:end]) for end in ends)
    return [prefix for prefix in prefixes if prefix and sum(map(len, prefix)) >= least]
