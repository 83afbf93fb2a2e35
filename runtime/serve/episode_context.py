"""What all tasks of one stream share. It is worked out once, so that a task costs the same in any stream."""

from __future__ import annotations

from functools import cached_property
from typing import ClassVar
from weakref import WeakValueDictionary

from ...compiler.serve.episode import Placed, ServeEpisode
from ...compiler.serve.outcome import Referee
from ...compiler.serve.policy import Policy, documented, in_force, notices
from ...compiler.serve.world import World
from .request_data import Handbook, RequestData, request_data
from .tools import Toolbox


class EpisodeContext:
    """`tasks` are in stream order, by names such as `w1/serve/24` and `w1/test/0`."""

    _in_use: ClassVar[WeakValueDictionary[int, EpisodeContext]] = WeakValueDictionary()
    _latest: ClassVar[EpisodeContext | None] = None

    def __init__(self, episode: ServeEpisode) -> None:
        self.episode = episode
        self.windows = episode.hidden.windows
        self.tasks: dict[str, Placed] = {
            f"{self.windows[placed.window].name}/{placed.phase}/{placed.position}": placed
            for placed in episode.stream()
        }
        self.positions = {name: position for position, name in enumerate(self.tasks)}

    @classmethod
    def of(cls, episode: ServeEpisode) -> EpisodeContext:
        """The episode's context. It is cached while anyone holds it, and while it is the latest."""
        context = cls._in_use.get(id(episode)) or cls(episode)
        cls._in_use[id(episode)] = cls._latest = context
        return context

    @cached_property
    def referee(self) -> Referee:
        return Referee(World(self.episode.visible))

    @cached_property
    def toolbox(self) -> Toolbox:
        return Toolbox(self.referee.world)

    @cached_property
    def handbook(self) -> Handbook:
        return Handbook(self.episode.visible)

    def request(self, task: str) -> RequestData:
        return request_data(self.handbook, self.referee, self.tasks[task].task)

    @cached_property
    def documented(self) -> Policy:
        return documented(self.episode.visible)

    @cached_property
    def notices(self) -> list[str]:
        """What is on show in each window."""
        return notices(self.episode.hidden)

    @cached_property
    def policies(self) -> list[Policy]:
        """The truth in each window."""
        return [in_force(self.episode.hidden, window) for window in range(len(self.windows))]
