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


def unlogged_session(stage: RunContext, episode: BaseEpisode) -> EpisodeRunner:
    tasks = tuple(stage.protocol.tasks(episode, stage.settings))
    plan = Event(
        stage.script.run, episode.id, 0, "", "", 0, Planned(episode.scenario, episode.labels, "", tasks, 0)
    )
    recording = Recording(stage.script.run, plan, encode_episode(episode), [], {})
    return EpisodeRunner(stage, recording, Recorder(recording, MemorySink()))
