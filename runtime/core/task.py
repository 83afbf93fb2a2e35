"""What an agent that owns its loop is given: the task's prompt, its tools, and a way to call them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic

from ...eventlog.messages import Tool
from .calls import Caller, Endpoint
from .view import BriefingT, View

Arguments = Mapping[str, Any] | str | None


@dataclass(frozen=True)
class ToolResult:
    """What came of a call. Its `str` is its text."""

    text: str
    """What a model would be told."""
    done: bool = False
    """The task is over, and `solve` should return."""

    def __str__(self) -> str:
        return self.text


class Task(Generic[BriefingT]):
    """One task, as `Agent.solve` gets it."""

    prompt: str
    """All that a model would be told before its first turn, as one text."""
    tools: tuple[Tool, ...]
    """What can be called. The list does not change within the task."""
    briefing: BriefingT
    """The protocol's typed record of the task."""
    memory: tuple[str, ...]
    """The texts that the learning method supplies. The prompt holds them too."""
    done: bool
    """The task is over."""

    def __init__(
        self,
        view: View[BriefingT, Any],
        prompt: str,
        tools: tuple[Tool, ...],
        caller: Caller,
        submit: Callable[[str, Arguments], Future[ToolResult]],
    ) -> None:
        self.prompt = prompt
        self.tools = tools
        self.briefing = view.briefing
        self.memory = view.memory
        self.done = False
        self._caller = caller
        self._submit = submit

    @property
    def endpoint(self) -> Endpoint:
        """Where your own model client should send its calls, so that they are logged and paid for once."""
        return self._caller.endpoint

    async def call(self, name: str, arguments: Arguments = None) -> ToolResult:
        """Call a tool. Calls that are made at once are carried out in the order in which they began.

        A call that is not valid raises nothing. It counts as the agent's fault, and its result says why.

        Args:
            name: One of `tools`.
            arguments: A mapping, or the JSON text that a model wrote.
        """
        result = await asyncio.wrap_future(self._submit(name, arguments))
        self.done = self.done or result.done
        return result
