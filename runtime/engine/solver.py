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
from ...eventlog.records import Action, Fault
from ..core.agent import Arguments, Task, ToolResult
from ..core.prompt_builder import added_messages
from ..errors import CaughtUp, PluginError, ServiceError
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
        self._gateway = task.gateway(starts_over=True)
        self._timeout_seconds = task.context.settings.agent_timeout
        self._loop = asyncio.get_running_loop()
        self._calls = asyncio.Queue[_PendingCall]()
        self._messages: list[Message] = []
        self._chats_at_last_turn = 0
        self._late_calls = 0
        self._quitting = _RETURNED
        self.has_called_a_tool = False

    async def play(self, solve: Solve) -> None:
        """Return once `solve` has, or has been stopped. Raises `PluginError` whenever it crashes."""
        # Such an agent could not forget a side question, and its timing would give the change away.
        await self._task.skip_side_questions()
        self._stop_if_verified()
        if self._rollout.done:
            return
        view, crash = self._rollout.observe(), None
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
            except PluginError as error:
                crash = error
            finally:
                solving.cancel()
                await asyncio.gather(solving, return_exceptions=True)
                while not self._calls.empty():
                    self._calls.get_nowait().result.cancel()
        if self._task.recorder.is_verifying:
            raise CaughtUp
        has_given_up = not self._rollout.done and self._quitting is _RETURNED
        if why := self._task.access.why_unserved(has_given_up=has_given_up):
            raise ServiceError(why)
        last = self._gateway.last_forwarded
        if has_given_up and last and passthrough.is_error(last.message):
            # One that fails over its model's own fault is scored, since a retry would end alike.
            self._quitting = _OVERFLOWED if last.finish == "overflow" else _RETURNED
        elif crash:
            raise crash

    async def lose_the_rest(self) -> None:
        await self._task.lose_the_rest(self._gateway.acted(Action("", fault=self._quitting)).action)

    def _stop_if_verified(self) -> None:
        if self._task.recorder.is_verifying and self._gateway.has_caught_up:
            raise CaughtUp

    @property
    def _chats(self) -> int:
        return self._gateway.calls_begun - self._gateway.embeddings_begun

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
                self._stop_if_verified()
                if self._chats - self._chats_at_last_turn > MAX_MODEL_CALLS_PER_TURN:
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
            self._chats_at_last_turn, self.has_called_a_tool = self._chats, True
            written = ToolCall("", str(call.name), str(call.arguments))
            reply = Reply(Message("assistant", calls=(written,)))
            action = self._prompt.reader.read(reply, self._rollout.observe().tools)
            await self._task.take(self._gateway.acted(action))
            await self._task.skip_side_questions()
        if self._rollout.done:
            told = self._task.debrief(self._rollout.result()) if self._task.debrief else ""
            return ToolResult(f"{told}\n{_OVER}".lstrip(), done=True)
        fault = getattr(self._rollout.observe().observation, "fault", None)
        return ToolResult(self._news(with_replies=False), is_error=fault is not None)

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
