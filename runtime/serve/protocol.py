"""Serve, as the runner sees it. An episode is a stream, and each request or pitch in it a task."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, cast

from ...compiler.serve.episode import ServeEpisode
from ...eventlog.encoding import encode
from ...eventlog.serve.metrics import STRETCH
from ...eventlog.serve.records import Review
from ..config.settings import Settings
from ..core.agent import Agent, View
from ..core.prompt_builder import Conversation
from ..core.protocol import ForkPoint, ProtocolRuntime
from ..engine.episode_runner import EpisodeRunner
from ..engine.gateway import Gateway
from ..engine.task_runner import TaskResult
from . import baselines, literal_judge
from .base_environment import BaseServeEnvironment
from .environment import ServeEnvironment
from .episode_context import EpisodeContext
from .explainer import ServeExplainer
from .method_runner import METHODS, block_of, check_method
from .model_judge import Submission, ask_judge
from .pitch_environment import PitchEnvironment
from .prompt import tell
from .stream_runner import StreamRunner


class Serve(ProtocolRuntime[ServeEpisode]):
    options = frozenset({"method", "judge"})
    agents = {"oracle": baselines.oracle, "docs": baselines.docs, "random": baselines.Random}
    methods = METHODS

    def tasks(self, episode: ServeEpisode, settings: Settings) -> list[str]:
        return list(EpisodeContext.of(episode).tasks)

    def notes(self, episode: ServeEpisode, settings: Settings) -> list[str]:
        if settings.judge is None and any(kind.pitch for kind in episode.visible.kinds):
            return [
                "pitches were scored by the literal judge, which only matches words and values. See --judge."
            ]
        return []

    def resource(self, settings: Settings) -> AbstractAsyncContextManager[Any]:
        check_method(settings)
        return super().resource(settings)

    def environment(self, episode: ServeEpisode, task: str, settings: Settings) -> BaseServeEnvironment[Any]:
        scene = EpisodeContext.of(episode)
        is_pitch = scene.referee.kinds[scene.tasks[task].task.kind].pitch
        return PitchEnvironment(scene, task) if is_pitch else ServeEnvironment(scene, task)

    async def play(self, session: EpisodeRunner) -> None:
        await StreamRunner(session, EpisodeContext.of(cast("ServeEpisode", session.episode))).play()

    async def consult(self, query: Submission, gateway: Gateway, session: EpisodeRunner) -> Review:
        if judge := session.settings.judge:
            return await ask_judge(query, judge.model, gateway, session.prompts)
        return literal_judge.review(query)

    def stand_in(self, environment: BaseServeEnvironment[Any]) -> Agent:
        return baselines.oracle(environment)

    def stand_in_reply(self, query: Submission) -> str:
        return encode({"attributes": literal_judge.review(query).marks, "invented": []}).decode()

    def tell(self, view: View, conversation: Conversation) -> None:
        tell(view, conversation)

    def position(self, episode: ServeEpisode, place: str) -> int:
        return EpisodeContext.of(episode).positions["/".join(place.split("/")[:3])]

    def cuts(self, episode: ServeEpisode, settings: Settings) -> dict[str, ForkPoint]:
        windows = episode.hidden.windows
        indexes = {window.name: index for index, window in enumerate(windows)}
        indexes |= {f"w{index}": index for index in range(len(windows)) if f"w{index}" not in indexes}
        cuts, blocks = {}, {}
        for name, index in indexes.items():
            start, window = sum(each.serve + each.test for each in windows[:index]), windows[index]
            cuts[name] = ForkPoint(start, window.name)
            for first in range(0, window.serve, block_of(settings) or STRETCH):
                blocks[f"{name}/serve/{first}"] = ForkPoint(start + first) if first else cuts[name]
        return cuts | blocks

    def explainer(
        self, episode: ServeEpisode, outcomes: Mapping[str, TaskResult], settings: Settings
    ) -> ServeExplainer:
        return ServeExplainer(EpisodeContext.of(episode), outcomes, block_of(settings))
