"""Playing a rollout with an agent that owns its loop.

The agent's `solve` runs beside a loop that takes its tool calls from a queue, one at a time, and steps the
rollout with each. That loop also watches for what must end the task early: a pause, a failed model call, or
an agent that hangs or never acts. It goes on after the task is over, until `solve` returns, since an agent
may have a last word with its model or a note to save.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import NamedTuple

from ...eventlog.encoding import encode
from ...eventlog.messages import Message, Reply, ToolCall
from ...eventlog.records import NOT_ASKED, Action, Fault
from ..core.agent import Arguments, Task, ToolResult
from ..core.prompt_builder import added_messages
from ..errors import PluginError
from ..models import passthrough
from .runner import TaskRunner

MAX_MODEL_CALLS_PER_TURN = 100
"""An agent that calls its model so often without calling a tool is taken to be in a loop."""

_TICK_SECONDS = 0.1
_MAX_LATE_CALLS = 10  # an agent that keeps calling tools once the task is over is stopped
_OVER = "The task is over. Make no further call."
_RETURNED = Fault("gave_up", "The agent stopped before the task was over.")
_OVERFLOWED = Fault("overflow", "The conversation no longer fits in the model's context.")
_LOOPING = Fault("gave_up", f"The agent made {MAX_MODEL_CALLS_PER_TURN} model calls without calling a tool.")

Solve = Callable[[Task], Awaitable[object]]


class _PendingCall(NamedTuple):
    name: str
    arguments: Arguments
    result: Future[ToolResult]


class SolverLoop:
    """Plays a task from its first turn, or from where a fork takes over."""

    def __init__(self, task: TaskRunner) -> None:
        self._task, self._rollout, self._prompt = task, task.rollout, task.prompt
        self._gateway = task.gateway()
        self._timeout_seconds = task.context.settings.agent_timeout
        self._loop = asyncio.get_running_loop()
        self._calls = asyncio.Queue[_PendingCall]()
        self._messages: list[Message] = []
        self._model_calls_at_last_turn = 0
        self._late_calls = 0
        self._quitting = _RETURNED

    async def play(self, solve: Solve) -> None:
        """Return once the rollout is done. What the agent leaves unplayed is lost to it."""
        await self._skip_side_questions()
        if self._rollout.done:
            return
        view = self._rollout.observe()
        task = Task(
            view, self._news(with_replies=True), self._prompt.tools(view), self._gateway, self._submit
        )
        async with self._gateway.supervised():
            solving = asyncio.ensure_future(solve(task))
            try:
                while call := await self._next_call(solving):
                    result = await self._carry_out(call)
                    with suppress(InvalidStateError):  # the agent has stopped waiting for it
                        call.result.set_result(result)
            except PluginError:
                # One that fails over its model's own fault is scored, since a retry would end alike.
                last = self._gateway.last_forwarded
                if last and passthrough.is_error(last.message):
                    self._quitting = _OVERFLOWED if last.finish == "overflow" else _RETURNED
                elif not self._rollout.done:  # a crash or a hang after the last action takes no score away
                    raise
            finally:
                solving.cancel()
                await asyncio.gather(solving, return_exceptions=True)
                while not self._calls.empty():
                    self._calls.get_nowait().result.cancel()
        while not self._rollout.done:
            await self._take(Action("", fault=self._quitting))
            await self._skip_side_questions()

    def _submit(self, name: str, arguments: Arguments) -> Future[ToolResult]:
        """Called from the agent's thread."""
        if not isinstance(arguments, str):
            try:
                arguments = encode(dict(arguments or {})).decode()
            except (TypeError, ValueError) as error:
                raise PluginError(f"a tool's arguments are a dict of JSON data: {error}") from None
        call = _PendingCall(name, arguments, Future())
        self._loop.call_soon_threadsafe(self._calls.put_nowait, call)
        return call.result

    async def _next_call(self, solving: asyncio.Future[object]) -> _PendingCall | None:
        """None if no more will be carried out."""
        getting = asyncio.ensure_future(self._calls.get())
        last_active, model_calls = time.monotonic(), self._gateway.calls_begun
        try:
            while True:
                await asyncio.wait([getting, solving], timeout=_TICK_SECONDS, return_when="FIRST_COMPLETED")
                self._gateway.raise_if_failed()
                if self._gateway.calls_begun - self._model_calls_at_last_turn > MAX_MODEL_CALLS_PER_TURN:
                    self._quitting = _LOOPING
                    return None
                if self._late_calls > _MAX_LATE_CALLS:
                    return None
                if getting.done():
                    return getting.result()
                if solving.done():
                    solving.result()
                    return None
                self._task.stop_if_asked()
                if self._gateway.is_busy or self._gateway.calls_begun > model_calls:
                    last_active, model_calls = time.monotonic(), self._gateway.calls_begun
                elif time.monotonic() - last_active > self._timeout_seconds:
                    seconds = f"{self._timeout_seconds:g} seconds"
                    raise PluginError(
                        f"the agent made no call for {seconds}, and was stopped (--agent-timeout)"
                    )
        finally:
            getting.cancel()

    async def _carry_out(self, call: _PendingCall) -> ToolResult:
        if self._rollout.done:
            self._late_calls += 1
        else:
            self._model_calls_at_last_turn = self._gateway.calls_begun
            written = ToolCall("", str(call.name), str(call.arguments))
            reply = Reply(Message("assistant", calls=(written,)))
            await self._take(self._prompt.reader.read(reply, self._rollout.observe().tools))
            await self._skip_side_questions()
        if self._rollout.done:
            told = self._task.debrief(self._rollout.result()) if self._task.debrief else ""
            return ToolResult(f"{told}\n{_OVER}".lstrip(), done=True)
        return ToolResult(self._news(with_replies=False))

    async def _take(self, action: Action) -> None:
        await self._task.take(self._gateway.acted(action))

    async def _skip_side_questions(self) -> None:
        """Such an agent could not forget one, and its timing would give the change away."""
        while not self._rollout.done and self._rollout.is_side_question:
            await self._take(NOT_ASKED)

    def _news(self, *, with_replies: bool) -> str:
        """What a model's conversation has gained since this was last asked."""
        earlier, self._messages = self._messages, self._prompt.messages(self._rollout.observe())
        texts = []
        for message in added_messages(earlier, self._messages):
            if message.role != "assistant":
                texts.append(message.text)
            elif with_replies:  # the turns that a fork inherits
                texts += (f"You called {call.name} with {call.arguments}" for call in message.calls)
        return "\n\n".join(filter(None, texts))
