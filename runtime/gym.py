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

from .. import compiler
from ..compiler.language.spec_text import Overrides
from ..eventlog.encoding import safe
from ..eventlog.messages import Message, Reply
from ..eventlog.records import NOT_ASKED, Action
from ..eventlog.registry import scorer_of
from .commands.run import Source
from .config.options import Options
from .core.protocol import default_templates, protocol_named
from .engine.rollout import Rollout
from .engine.run_config import RunConfig
from .engine.run_context import RunContext
from .engine.services import Services
from .engine.unlogged import MemorySink, unlogged_runner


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

    The reward is a task's score from 0 to 1, given when it ends, and is true under any `feedback`. A serve
    episode is its stream's serving tasks, never its tests. `info` has the prompt as chat `messages`, and the
    typed `briefing` and `observation`.

    Args:
        source: As for `run`.
        seed: The seed that the episodes are compiled with.
        episodes: How many episodes to compile for each scenario.
        set: Attributes to change in each scenario, as for `run`.
        **protocol_options: The protocol's own options, such as `branch` or `mode`.
    """

    def __init__(
        self,
        source: Source,
        *,
        seed: int = 0,
        episodes: int | None = None,
        set: Overrides = (),
        **protocol_options: str | int | None,
    ) -> None:
        if not isinstance(source, compiler.Dataset):
            source = compiler.compile(source, seed=seed, episodes=episodes, set=set)
        elif set:
            raise compiler.InputError("This dataset is compiled already. Give `set` to `compile` instead.")
        split = source.only_split()
        self._protocol = protocol_named(split.protocol)
        settings_type = self._protocol.settings_type
        self._settings = settings_type(
            **Options.gather(protocol_options).settings(settings_type, split.protocol)
        )
        config = RunConfig("gym", split.protocol, self._settings, default_templates(split.protocol))
        self._context = RunContext(config, lambda _: Services(split.protocol))
        self._episodes = list(split)
        self._protocol.tasks(self._episodes[0], self._settings)  # refuses what needs a judge or a responder
        self._tasks: Iterator[str] | None = None
        self.observation_space, self.action_space = AnyText(), AnyText()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """Begin an episode at random, or the one at `options["episode"]`, counted from 0."""
        super().reset(seed=seed)
        index = (options or {}).get("episode", self.np_random.integers(len(self._episodes)))
        self._runner = unlogged_runner(self._context, self._episodes[index], MemorySink())
        is_test = scorer_of(self._context.config.protocol).covers
        training_tasks = [task for task in self._runner.tasks if not is_test(task)]
        self._tasks = iter(training_tasks or self._runner.tasks[:1])
        self._begin(next(self._tasks))
        return self._observe()

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if self._tasks is None:
            raise gymnasium.error.ResetNeeded(
                "Call reset() before step(), and again once an episode has ended."
            )
        reply = Reply(Message("assistant", safe(action)))
        self._take(self._prompt.reader.read(reply, self._rollout.observe().tools), reply.message)
        while not self._rollout.done and self._rollout.is_side_question:
            self._take(NOT_ASKED)

        reward = 0.0
        if self._rollout.done:
            reward = self._reward()
            task = next(self._tasks, None)
            if task is None:
                self._tasks = None
                return "", reward, True, False, {}
            self._begin(task)
        prompt, info = self._observe()
        return prompt, reward, False, False, info

    def _begin(self, task: str) -> None:
        self._task = task
        self._rollout = Rollout(self._protocol.environment(self._runner.episode, task, self._settings))
        self._prompt = self._context.config.prompt_builder(self._context.prompts, native=False)

    def _take(self, action: Action, message: Message | None = None) -> None:
        answer = None
        query = self._rollout.query(action)
        if query is not None:
            gateway = self._runner.gateway(self._task, self._rollout.place)
            with ThreadPoolExecutor(1) as thread:  # this thread may have a running loop
                answer = thread.submit(anyio.run, self._runner.consult, query, gateway).result()
        self._rollout.step(action, answer, message=message)

    def _reward(self) -> float:
        results = {self._task: self._rollout.result()}
        explainer = self._protocol.explainer(self._runner.episode, results, self._settings)
        return fmean(decision.score for decision in explainer.decisions(self._task))

    def _observe(self) -> tuple[str, dict[str, Any]]:
        view = self._rollout.observe()
        messages = [{"role": each.role, "content": each.text} for each in self._prompt.messages(view)]
        info = {"messages": messages, "briefing": view.briefing, "observation": view.observation}
        return "\n\n".join(f"{each['role']}: {each['content']}" for each in messages), info
