"""driftlab as a Gymnasium environment, for training. It needs the extra `gym`.

env = DriftEnv("adaexplore:train")
prompt, info = env.reset(seed=0)
prompt, reward, terminated, truncated, info = env.step('{"tool": "request_next_batch", "arguments": {}}')
"""

from __future__ import annotations

import string
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import Any

import anyio
import gymnasium
import msgspec

from .. import compiler, prompts
from ..eventlog.encoding import encode, safe
from ..eventlog.messages import Message, Reply
from ..eventlog.records import Action, BaseJudgement, Fault
from ..eventlog.registry import scorer_of
from .commands.run import Source
from .config.settings import Settings
from .core.agent import Step, View
from .core.environment import TimeStep
from .core.prompt_builder import PromptBuilder
from .core.tool_calls import read_action
from .engine.run_context import RunConfig, RunContext
from .engine.task_runner import TaskResult
from .engine.unlogged import unlogged_session

_UNANSWERED = Action("", fault=Fault("invalid", "Side questions are not put in training."))


class AnyText(gymnasium.Space[str]):
    """Gymnasium's `Text` needs a fixed alphabet and length, which prompts and replies do not have."""

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return "".join(self.np_random.choice(list(string.ascii_letters), 16))

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyText)


class DriftEnv(gymnasium.Env[str, str]):
    """An observation is the whole prompt, and an action a reply that holds one JSON tool call.

    The reward is a task's score from 0 to 1, given when it ends. A serve episode is its stream's serving
    tasks, never its tests. `info` has the prompt as chat `messages`, and the typed `briefing` and
    `observation`.
    """

    def __init__(
        self,
        source: Source,
        *,
        seed: int = 0,
        episodes: int | None = None,
        branch: str | None = None,
        mode: str | None = None,
    ) -> None:
        if not isinstance(source, compiler.Dataset):
            source = compiler.compile(source, seed=seed, episodes=episodes)
        split = source.only_split()
        settings = Settings(branch=(branch,) if branch else (), mode=mode)
        self._stage = RunContext(
            RunConfig("gym", split.protocol, settings, prompts.bundled(split.protocol)), {}
        )
        self._episodes = list(split)
        self._stage.protocol.tasks(self._episodes[0], settings)  # refuses what needs a judge or a responder
        self._tasks: Iterator[str] | None = None
        self.observation_space, self.action_space = AnyText(), AnyText()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """Begin an episode at random, or the one at `options["episode"]`, counted from 0."""
        super().reset(seed=seed)
        index = (options or {}).get("episode", self.np_random.integers(len(self._episodes)))
        self._session = unlogged_session(self._stage, self._episodes[index])
        tasks, is_test = self._session.tasks, scorer_of(self._stage.script.protocol).covers
        self._tasks = iter([task for task in tasks if not is_test(task)] or tasks[:1])
        self._begin(next(self._tasks))
        return self._observe()

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if self._tasks is None:
            raise gymnasium.error.ResetNeeded(
                "Call reset() before step(), and again once an episode has ended."
            )
        reply = Reply(Message("assistant", safe(action)))
        self._history.append(
            step := Step(self._now.observation, read_action(reply, native=False), reply.message)
        )
        judgement = self._advance(step.action)
        while judgement is None and self._now.aside:
            judgement = self._advance(_UNANSWERED)
        if judgement is None:
            prompt, info = self._observe()
            return prompt, 0.0, False, False, info

        stage, outcome = self._stage, TaskResult(self._environment.briefing, tuple(self._history), judgement)
        explainer = stage.protocol.explainer(self._session.episode, {self._task: outcome}, stage.settings)
        reward = fmean(decision.score for decision in explainer.decisions(self._task))
        if (task := next(self._tasks, None)) is None:
            self._tasks = None
            return "", reward, True, False, {}
        self._begin(task)
        prompt, info = self._observe()
        return prompt, reward, False, False, info

    def _begin(self, task: str) -> None:
        stage = self._stage
        self._task = task
        self._environment = stage.protocol.environment(self._session.episode, task, stage.settings)
        self._narrator = PromptBuilder(
            stage.script.protocol, stage.protocol.tell, stage.prompts, native=False
        )
        self._now: TimeStep[Any] = self._environment.start()
        self._history: list[Step] = []

    def _advance(self, action: Action) -> BaseJudgement | None:
        answer, now = None, self._now
        if (query := self._environment.query(now.state, action)) is not None:
            gateway = self._session.gateway(self._task, now.place)
            with ThreadPoolExecutor(1) as thread:  # this thread may have a running loop
                asked = thread.submit(anyio.run, self._stage.protocol.consult, query, gateway, self._session)
            answer = msgspec.json.decode(encode(asked.result()))
        following = self._environment.step(now.state, action, answer)
        if not isinstance(following, TimeStep):
            return following
        self._now = following
        return None

    def _observe(self) -> tuple[str, dict[str, Any]]:
        view = View(
            self._environment.briefing, self._now.observation, tuple(self._history), self._now.tools, ()
        )
        messages = [{"role": m.role, "content": m.text} for m in self._narrator.messages(view)]
        info = {"messages": messages, "briefing": view.briefing, "observation": view.observation}
        return "\n\n".join(f"{m['role']}: {m['content']}" for m in messages), info
