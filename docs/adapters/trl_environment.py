"""Explore as an environment of TRL's `GRPOTrainer`: `python trl_environment.py MODEL`.

TRL makes a tool of each public method, and describes it by its type hints and docstring. It can only append
to a conversation, hence `append_only`. This was tried on TRL 1.21, for one training step on scripted replies.
"""

import sys

from driftlab import compiler
from driftlab.runtime import Session

SOURCE = "frontier:explore_train"


class Explore:
    def reset(self, seed: int, episode: int, **row) -> str:
        self._session = Session(SOURCE, seed=seed, episode=episode, append_only=True)
        self._session.open()
        self._reward = 0.0
        return _text(self._session.messages)

    def get_reward(self) -> float:
        return self._reward

    def probe_batch(self, probes: list[dict]) -> str:
        """Learn the utility of every action for cases of your own design.

        Args:
            probes: Each has `values`, with a number for every field, or else the `base_context_id` of an
                earlier probe and `changes` to it.
        """
        return self._call("probe_batch", probes=probes)

    def request_next_batch(self) -> str:
        """End this exploration window without probing."""
        return self._call("request_next_batch")

    def submit_action_batch(self, actions: list[dict]) -> str:
        """Choose an action for each case of the current batch.

        Args:
            actions: Each has a `context_id` and an `action_id`.
        """
        return self._call("submit_action_batch", actions=actions)

    def calculator(self, expression: str) -> str:
        """Work out arithmetic.

        Args:
            expression: Such as `0.4 * (12 - 7.5)`.
        """
        return self._call("calculator", expression=expression)

    def _call(self, tool: str, **arguments) -> str:
        if self._session.done:
            return "The task is over."
        transition = self._session.step({"name": tool, "arguments": arguments})
        self._reward += transition.reward
        return _text(transition.messages)


def _text(messages) -> str:
    return "\n\n".join(message["content"] for message in messages)


def rows(seed: int = 0) -> list[dict]:
    """TRL passes a row to `reset`, and adds what that returns to the row's prompt."""
    episodes = range(len(compiler.compile(SOURCE).only_split()))
    return [{"prompt": [{"role": "user", "content": ""}], "seed": seed, "episode": each} for each in episodes]


if __name__ == "__main__":
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    config = GRPOConfig("trained", max_completion_length=32_000, max_tool_calling_iterations=150)
    GRPOTrainer(
        sys.argv[1], args=config, train_dataset=Dataset.from_list(rows()), environment_factory=Explore
    ).train()
