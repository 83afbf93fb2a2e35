"""Explore, as the runner sees it. Each branch of an episode is a task."""

from __future__ import annotations

from collections.abc import Mapping

from ...compiler.errors import InputError, suggest
from ...compiler.explore.episode import ExploreEpisode
from ..config.settings import Settings
from ..core.agent import Agent, View
from ..core.prompt_builder import Conversation
from ..core.protocol import ForkPoint, ProtocolRuntime
from ..engine.task_runner import TaskResult
from .baselines import Oracle, Random
from .environment import ExploreEnvironment
from .explainer import ExploreExplainer
from .prompt import tell


def _scientist(_: ExploreEnvironment) -> Agent:
    from .scientist.agent import ExploreScientist

    return ExploreScientist()


class Explore(ProtocolRuntime[ExploreEpisode]):
    options = frozenset({"branch"})
    agents = {"oracle": Oracle, "random": lambda _: Random(), "scientist": _scientist}

    def tasks(self, episode: ExploreEpisode, settings: Settings) -> list[str]:
        known = [branch.name for branch in episode.hidden.branches]
        for name in settings.branch:
            if name not in (*known, "all"):
                raise InputError(
                    f"{episode.scenario} has no branch `{name}`. {suggest(name, [*known, 'all'])}"
                )
        return [name for name in known if name in settings.branch or "all" in settings.branch] or known[:1]

    def environment(self, episode: ExploreEpisode, task: str, settings: Settings) -> ExploreEnvironment:
        return ExploreEnvironment(episode, task)

    def stand_in(self, environment: ExploreEnvironment) -> Agent:
        return self.agents["scientist"](environment)

    def tell(self, view: View, conversation: Conversation) -> None:
        tell(view, conversation)

    def position(self, episode: ExploreEpisode, place: str) -> int:
        return int(place.partition("/")[0].removeprefix("b"))

    def cuts(self, episode: ExploreEpisode, settings: Settings) -> dict[str, ForkPoint]:
        windows = episode.hidden.windows
        starts = [1 + sum(window.batches for window in windows[:index]) for index in range(len(windows))]
        batches = {f"w{index}": start for index, start in enumerate(starts)}
        batches |= {f"b{number}": number for number in range(1, episode.visible.batches + 1)}
        batches |= {window.name: start for window, start in zip(windows, starts, strict=True)}
        return {name: ForkPoint(batch, f"b{batch}") for name, batch in batches.items()}

    def explainer(
        self, episode: ExploreEpisode, outcomes: Mapping[str, TaskResult], settings: Settings
    ) -> ExploreExplainer:
        return ExploreExplainer(episode, outcomes)
