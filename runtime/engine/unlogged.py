"""Playing an episode with no log behind it, for what calls no service: a dry run, or a training loop."""

from __future__ import annotations

from ...compiler import BaseEpisode
from ...compiler.datasets.dataset import encode_episode
from ...eventlog.events import Event, Planned
from ...eventlog.store.batch import Batch
from .episode_runner import EpisodeRunner
from .recorder import Recorder
from .recording import Recording
from .run_context import RunContext


class MemorySink:
    """Keeps all rows in its one batch."""

    def __init__(self) -> None:
        self.batch = Batch()

    async def commit(self) -> None:
        pass

    def clear(self) -> None:
        self.batch = Batch()


def unlogged_runner(context: RunContext, episode: BaseEpisode, sink: MemorySink) -> EpisodeRunner:
    tasks = tuple(context.protocol.tasks(episode, context.settings))
    planned = Planned(episode.scenario, episode.labels, content="", tasks=tasks, position=0)
    plan = Event(context.config.run, episode.id, repeat=0, task="", place="", time=0, data=planned)
    recording = Recording(context.config.run, plan, encode_episode(episode), events=[], replies={})
    return EpisodeRunner(context, Recorder(recording, sink))
