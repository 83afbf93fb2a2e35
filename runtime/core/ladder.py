"""What a protocol gives `driftlab audit`: agents from one that knows everything down to those that cheat.

A ladder only measures. `commands/audit.py` samples the episodes, plays the agents and draws the conclusions.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, Literal, Protocol, TypeVar

from ...compiler import BaseEpisode
from ...compiler.scenario import Scenario

E = TypeVar("E", bound=BaseEpisode)
K = TypeVar("K")
R = TypeVar("R")

RungRole = Literal["ceiling", "learner", "reference", "shortcut"]

CEILING = 0.95
"""The least that an agent may score which knows the hidden state."""

NEEDS_OTHERS = "A shortcut that goes by other episodes needs two of a scenario."


@dataclass(frozen=True)
class Rung:
    """One agent's scores on one metric.

    Attributes:
        name: What the table calls it.
        role: A `ceiling` or a `learner` must score above `bound`, and a `shortcut` must not. A `reference`
            is only shown.
        metric: What `scores` and `bound` measure. Higher is better.
        scores: By the episode's id. One that it did not play is left out, and one with no score has None.
        about: What it does, as a phrase that can follow its name: "follows another episode's rules".
        certain: The scenarios in which its score owes nothing to sampling, so that one episode is proof.
        is_check: A proof holds it below the bound already, so it can fail but never be undecided.
        remedy: What an author can do if it fails, as a sentence. By default, the usual advice for its role.
        why_unscored: Why an episode may have no score, as a sentence.
    """

    name: str
    role: RungRole
    metric: str
    bound: float
    scores: Mapping[str, float | None]
    about: str
    certain: frozenset[str] = frozenset()
    is_check: bool = False
    remedy: str = ""
    why_unscored: str = ""


@dataclass(frozen=True)
class AgentMetrics:
    """The metrics that an agent earned, by the episode's id."""

    metrics: Mapping[str, Mapping[str, float]]

    def scores(self, metric: str) -> dict[str, float | None]:
        return {episode: found.get(metric) for episode, found in self.metrics.items()}


class Examinee(Protocol[E]):
    """The episodes of one split while they are audited."""

    episodes: list[E]
    to_play: list[E]
    """The first of them. Playing is slow, so agents get fewer than the shortcuts that are only computed."""

    def play(self, episodes: Sequence[E], **options: str) -> AgentMetrics:
        """Play episodes as `run` would. `options` are its keywords, such as `agent`."""
        ...

    def map(self, stage: str, job: Callable[[K], R], items: Sequence[K]) -> list[R]:
        """Do slow work, with progress shown as `stage`. The job and the items must be picklable."""
        ...

    def scenario(self, episode: E) -> Scenario | None:
        """What an episode was sampled from. None if it was imported."""

    def others(self, episode: E) -> list[E]:
        """Some other episodes of the same scenario."""
        ...


class Ladder(ABC, Generic[E]):
    """A protocol's rungs. The two sizes are the least for a split, where nobody gives one."""

    episodes: ClassVar[int] = 16
    played: ClassVar[int] = 8

    @abstractmethod
    def rungs(self, split: Examinee[E]) -> Iterable[Rung]:
        """From the top down. Raises `InputError` if these episodes cannot be audited without a model."""

    def is_proven(self, episode: E) -> bool:
        """Whether an episode's certificate holds every shortcut below its bound."""
        return False
