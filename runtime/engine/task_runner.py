"""Playing one task of a run: a rollout, with actions from the agent and every event on record.

An unfinished task always plays from its start. At each turn the action comes from one of three sources:

- Nothing is recorded: the agent is asked, and may call its model.
- This run recorded it before it stopped: the agent is asked again, with the recorded replies, so that it
  regains whatever it remembers. It must act as it did then.
- An ancestor recorded it, before a fork: the action is taken as it is.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from ...eventlog.events import Acted, Answered, Data
from ...eventlog.messages import Message
from ...eventlog.records import Action
from ..core.agent import Agent, ModelAgent, Turn, takes_data
from ..core.calls import Caller
from ..core.environment import Environment
from ..core.view import TaskResult
from ..errors import CaughtUp, Diverged, Paused, PluginError, ServiceError
from .gateway import Gateway
from .recorder import Recorder
from .rollout import Rollout
from .run_context import RunContext

Consult = Callable[[object, Caller], Awaitable[Any]]


class TaskRunner:
    """`place` is how far it has come, for the error that may end it."""

    def __init__(
        self,
        context: RunContext,
        recorder: Recorder,
        task: str,
        build_environment: Callable[[], Environment[Any]],
        consult: Consult,
    ) -> None:
        self.place = ""
        self._context = context
        self._recorder = recorder
        self._task = task
        self._build_environment = build_environment
        self._consult = consult
        self._prompt = context.config.prompt_builder(context.prompts)

    @cached_property
    def _environment(self) -> Environment[Any]:
        return self._build_environment()

    @cached_property
    def _agent(self) -> Agent:
        with self._context.agents.running():
            return self._context.agents.build(self._environment)

    @cached_property
    def _request(self) -> object | None:
        """It follows from the episode, so it is not logged."""
        return self._environment.request() if takes_data(type(self._agent)) else None

    async def play(self, memory: tuple[str, ...]) -> TaskResult:
        self._stop_if_asked()
        is_plugin = self._context.agents.is_plugin
        rollout = Rollout(self._environment, memory, listener=self._record, copies=is_plugin)
        if not self._context.config.rejudging:  # a rejudged run has no method, and inherits this
            self._recorder.record_memory(self._task, rollout.place, memory)

        plan = self._recorder.plan
        while not rollout.done:
            self._stop_if_asked()
            self._context.state.advance(plan.episode, plan.repeat, self._task, rollout.progress)
            action, message = await self._next_action(rollout)
            answer = await self._answer(rollout.query(action))
            rollout.step(action, answer, message=message)
        await self._recorder.sink.commit()
        return rollout.result()

    def _stop_if_asked(self) -> None:
        if self._context.state.reason:
            raise Paused(self._context.state.reason)

    def _record(self, place: str, data: Data) -> None:
        self.place = place
        self._recorder.record(self._task, place, data)

    def _gateway(self, *, recorded_only: bool = False) -> Gateway:
        models, state = self._context.services.models, self._context.state
        return Gateway(self._recorder, models, state, self._task, self.place, recorded_only=recorded_only)

    async def _next_action(self, rollout: Rollout) -> tuple[Action, Message | None]:
        """The action, and the model's message that it was read from."""
        config = self._context.config
        recorded = self._recorder.find(self._task, self.place, Acted)
        if recorded is None and config.rejudging:
            raise ServiceError(
                "the parent run never got this far, and a rejudge calls no agent. "
                "Resume the parent, then rejudge it under another --name."
            )
        if recorded is None or recorded.run == config.run:
            acted = await self._ask_agent(rollout, recorded_only=recorded is not None)
            self._record(self.place, acted)
            return acted.action, self._message(acted)

        message = self._message(recorded.data)
        if recorded.run not in config.same_agent:
            # Another model's reasoning and signatures must not be sent as this one's.
            return recorded.data.action, message and msgspec.structs.replace(message, rewritten=True)
        if not rollout.is_side_question and not isinstance(self._agent, ModelAgent):
            # The same agent goes through its inherited turns again, for whatever it remembers of them.
            with suppress(Diverged, CaughtUp):
                await self._ask_agent(rollout, recorded_only=True)
        return recorded.data.action, message

    def _message(self, acted: Acted) -> Message | None:
        return None if acted.reply is None else self._recorder.message(acted.reply)

    async def _ask_agent(self, rollout: Rollout, *, recorded_only: bool) -> Acted:
        plan, gateway = self._recorder.plan, self._gateway(recorded_only=recorded_only)
        seed = f"{self._context.settings.seed}/{plan.episode}/{plan.repeat}/{self.place}"
        turn = Turn(rollout.observe(), self._prompt, gateway, seed, self._request)
        agent = self._agent
        if type(agent) is ModelAgent:  # it makes one call and awaits it, so it needs no supervision
            return gateway.acted(await agent.act(turn))

        async with gateway.supervised():
            with self._context.agents.running():
                if rollout.is_side_question:
                    agent = _disposable_copy(agent)
                action = agent.act(turn)
                if inspect.isawaitable(action):
                    action = await action
        if not isinstance(action, Action):
            raise PluginError(f"{type(agent).__name__}.act must return an Action, not {action!r:.80}")
        return gateway.acted(action)

    async def _answer(self, query: object | None) -> Any:
        if query is None:
            return None
        if recorded := self._recorder.find(self._task, self.place, Answered):
            return recorded.data.answer
        answer = await self._consult(query, self._gateway())
        self._record(self.place, Answered(answer))
        return answer


def _disposable_copy(agent: Agent) -> Agent:
    """A copy to put a side question to: when it is asked would tell the agent that a change is due."""
    try:
        return copy.deepcopy(agent)
    except Exception:  # it holds something like a lock or a socket
        return copy.copy(agent)
