"""The loop that plays one task, for every protocol and every agent."""

from __future__ import annotations

import copy
import inspect
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from ...eventlog.encoding import encode
from ...eventlog.events import Acted, Answered, Briefed, Judged, Observed
from ...eventlog.records import Action
from ..config.plugins import is_plugin
from ..core.agent import Agent, ModelAgent, Step, Turn, View
from ..core.environment import Environment, TimeStep
from ..core.prompt_builder import PromptBuilder
from ..errors import CaughtUp, Diverged, Paused, PluginError, ServiceError
from .recorder import Recorder

if TYPE_CHECKING:
    from .episode_runner import EpisodeRunner

T = TypeVar("T")


@dataclass(frozen=True)
class TaskResult:
    """A finished task. Its steps carry no messages, so it is the same whether it was played or read."""

    briefing: Any
    steps: tuple[Step, ...]
    judgement: Any


def recorded_outcome(journal: Recorder, task: str) -> TaskResult:
    records = [event.data for event in journal.events(task)]
    observations = (data.observation for data in records if isinstance(data, Observed))
    actions = (data.action for data in records if isinstance(data, Acted))
    return TaskResult(
        next(data.briefing for data in records if isinstance(data, Briefed)),
        tuple(map(Step, observations, actions)),
        next(data.judgement for data in records if isinstance(data, Judged)),
    )


class TaskRunner:
    def __init__(self, session: EpisodeRunner, name: str, memory: tuple[str, ...]) -> None:
        self.place = ""
        self._session = session
        self._stage = session.stage
        self._journal = session.journal
        self._name = name
        self._memory = memory

    @cached_property
    def _environment(self) -> Environment[Any]:
        return self._stage.protocol.environment(self._session.episode, self._name, self._stage.settings)

    @cached_property
    def _agent(self) -> Agent:
        return self._stage.build_agent(self._environment)

    @cached_property
    def _narrator(self) -> PromptBuilder:
        stage = self._stage
        native = stage.settings.model is None or stage.settings.model.output_format == "tools"
        return PromptBuilder(stage.script.protocol, stage.protocol.tell, stage.prompts, native)

    async def play(self) -> TaskResult:
        self._stop_if_asked()
        environment, session = self._environment, self._session
        now = environment.start()
        self.place = now.place
        self._record(Briefed(environment.briefing))
        steps: list[Step] = []
        history: list[Step] = []
        aside: list[Step] = []
        briefing = self._shown(environment.briefing)
        while isinstance(now, TimeStep):
            self._stop_if_asked()
            self.place = now.place
            self._stage.control.advance(session.episode.id, session.repeat, self._name, now.progress)
            self._record(Observed(now.observation))
            aside = aside if now.aside else []
            observation, tools = self._shown((now.observation, now.tools))
            view = View(briefing, observation, (*history, *aside), tools, self._memory)
            step = await self._step(view, now.aside)
            (aside if now.aside else history).append(
                Step(observation, self._shown(step.action), step.message)
            )
            steps.append(Step(now.observation, step.action))
            now = environment.step(now.state, step.action, await self._answer(now.state, step.action))
        self._record(Judged(now))
        await self._journal.sink.commit()
        return TaskResult(environment.briefing, tuple(steps), now)

    def _shown(self, records: T) -> T:
        """A plug-in gets copies, since the log and the environment hold the records themselves."""
        return copy.deepcopy(records) if is_plugin(self._stage.settings.agent or "") else records

    def _stop_if_asked(self) -> None:
        if self._stage.control.reason:
            raise Paused(self._stage.control.reason)

    def _record(self, data: Briefed | Observed | Acted | Answered | Judged) -> None:
        self._journal.record(self._name, self.place, data)

    async def _step(self, view: View, aside: bool) -> Step:
        script = self._stage.script
        recorded = self._journal.find(self._name, self.place, Acted)
        if recorded is None and script.rejudging:
            raise ServiceError(
                "the parent run never got this far, and a rejudge calls no agent. "
                "Resume the parent, then rejudge it under another --name."
            )
        if recorded is None or recorded.run == script.run:
            acted, is_own = await self._ask(view, aside, recorded_only=recorded is not None), True
            self._record(acted)
        else:
            acted, is_own = recorded.data, recorded.run in script.same_player
            # The same agent goes through its inherited turns again, for whatever it remembers of them.
            if is_own and not aside and not isinstance(self._agent, ModelAgent):
                with suppress(Diverged, CaughtUp):
                    await self._ask(view, aside, recorded_only=True)
        message = None if acted.reply is None else self._journal.message(acted.reply)
        if message and not is_own:
            message = msgspec.structs.replace(message, rewritten=True)
        return Step(view.observation, acted.action, message)

    async def _ask(self, view: View, aside: bool, *, recorded_only: bool) -> Acted:
        session = self._session
        gateway = session.gateway(self._name, self.place, recorded_only=recorded_only)
        seed = f"{self._stage.settings.seed}/{session.episode.id}/{session.repeat}/{self.place}"
        agent = _double(self._agent) if aside else self._agent
        async with nullcontext() if type(agent) is ModelAgent else gateway.lent():
            action = agent.act(Turn(view, self._narrator, gateway, seed))
            if inspect.isawaitable(action):
                action = await action
        if not isinstance(action, Action):
            raise PluginError(f"{type(agent).__name__}.act must return an Action, not {action!r:.80}")
        return gateway.acted(action)

    async def _answer(self, state: Any, action: Action) -> Any:
        if (query := self._environment.query(state, action)) is None:
            return None
        if recorded := self._journal.find(self._name, self.place, Answered):
            return recorded.data.answer
        gateway = self._session.gateway(self._name, self.place)
        answer = msgspec.json.decode(
            encode(await self._stage.protocol.consult(query, gateway, self._session))
        )
        self._record(Answered(answer))
        return answer


def _double(agent: Agent) -> Agent:
    """A copy to put a side question to: when it is asked would tell the agent that a change is due."""
    try:
        return copy.deepcopy(agent)
    except Exception:  # it holds something like a lock or a socket
        return copy.copy(agent)
