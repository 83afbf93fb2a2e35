"""driftlab as a Gymnasium environment, for training. It needs the extra `gym`.

env = DriftEnv("adaexplore:train")
prompt, info = env.reset(seed=0)
prompt, reward, terminated, truncated, info = env.step('{"tool": "request_next_batch", "arguments": {}}')
"""

from __future__ import annotations

import string
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium

from .. import compiler
from ..compiler.language.spec_text import Overrides
from .commands.grid import Source
from .commands.run_setup import MethodName
from .commands.session import Session
from .core.protocol import protocol_named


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

    It is a `Session` in Gymnasium's terms, with the same rewards. A serve episode is its stream's serving
    tasks, never its tests. `info` has the prompt as chat `messages`, and the typed `briefing` and
    `observation`.

    Args:
        source: As for `run`.
        seed: The seed that the episodes are compiled with.
        episodes: How many episodes to compile for each scenario.
        set: Attributes to change in each scenario, as for `run`.
        method: The learning method. In serve it is `history` by default, which shows the policy its scores.
        method_args: Keywords for the method's class.
        **protocol_options: The protocol's own options, such as `branch` or `mode`.
    """

    def __init__(
        self,
        source: Source,
        *,
        seed: int = 0,
        episodes: int | None = None,
        set: Overrides = (),
        method: MethodName | None = None,
        method_args: Mapping[str, Any] | None = None,
        **protocol_options: str | int | None,
    ) -> None:
        if not isinstance(source, compiler.Dataset):
            source = compiler.compile(source, seed=seed, episodes=episodes, set=set)
        elif set:
            raise compiler.InputError("This dataset is compiled already. Give `set` to `compile` instead.")
        split = source.only_split()
        self._episodes = list(split)
        method = method or protocol_named(split.protocol).training_method
        self._new_session: Callable[[compiler.BaseEpisode], Session] = partial(
            Session, method=method, method_args=method_args, output_format="json", **protocol_options
        )
        self._new_session(self._episodes[0])  # refuses what needs a judge, or lacks a responder
        self._session: Session | None = None
        self.observation_space, self.action_space = AnyText(), AnyText()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """Begin an episode at random, or the one at `options["episode"]`, counted from 0."""
        super().reset(seed=seed)
        index = (options or {}).get("episode", self.np_random.integers(len(self._episodes)))
        self.close()
        self._session = self._new_session(self._episodes[index])
        self._session.open()
        return _observe(self._session)

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if self._session is None:
            raise gymnasium.error.ResetNeeded(
                "Call reset() before step(), and again once an episode has ended."
            )
        transition = self._session.step(action)
        if transition.done and not self._session.open():
            self.close()
            return "", transition.reward, True, False, {}
        prompt, info = _observe(self._session)
        return prompt, transition.reward, False, False, info

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
            self._session = None


def _observe(session: Session) -> tuple[str, dict[str, Any]]:
    messages = session.messages
    info = {"messages": messages, "briefing": session.briefing, "observation": session.observation}
    return "\n\n".join(f"{each['role']}: {each['content']}" for each in messages), info
