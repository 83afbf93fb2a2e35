"""Serve, as the engine sees it. An episode is a stream, and each request or pitch in it a task."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from ...compiler.errors import InputError
from ...compiler.serve.episode import MOST_UNEARNED, UNEARNED, ServeEpisode
from ...eventlog.encoding import encode
from ...eventlog.serve.metrics import STRETCH
from ...eventlog.serve.records import Review
from ..config import plugins
from ..core.agent import Agent
from ..core.caller import Caller
from ..core.environment import TaskResult, View
from ..core.ladder import Ladder
from ..core.prompt_builder import Conversation
from ..core.protocol import ForkPoint, Playthrough, ProtocolRuntime
from . import baselines
from .environment.base import BaseServeEnvironment, EpisodeContext
from .environment.customer import Dialogue, ask_customer
from .explainer import ServeExplainer
from .harness import Harness
from .judges import literal as literal_judge
from .judges.model import Submission, ask_judge
from .methods.memory import Schedule, StreamMemory, block_of, check_method
from .published import PublishedHarness
from .settings import ServeSettings
from .stream import StreamRunner

_STUB_EXCHANGES = 4


class ServeRuntime(ProtocolRuntime[ServeEpisode, ServeSettings]):
    settings_type = ServeSettings
    training_method = "history"

    def tasks(self, episode: ServeEpisode, settings: ServeSettings) -> list[str]:
        if settings.model and not settings.literal_judge and _uses_literal_judge(episode, settings):
            raise InputError(
                f"{episode.scenario} has pitches, so say who judges them: --judge PROFILE for a model, or "
                "--judge literal for one that only matches words and values, and so misses paraphrases."
            )
        if episode.hidden.briefs and not settings.responder and _talks(settings):
            raise InputError(
                f"{episode.scenario} has tasks with a `brief`, so a model must play their customers. "
                "Give --responder PROFILE.yaml."
            )
        return list(EpisodeContext.of(episode).tasks)

    def tests(self, episode: ServeEpisode) -> dict[str, str | None]:
        classes = {True: "hidden", False: "fully_specified", None: None}
        tasks = EpisodeContext.of(episode).tasks
        return {name: classes[task.tag.hidden] for name, task in tasks.items() if task.phase == "test"}

    def notes(self, episode: ServeEpisode, settings: ServeSettings) -> list[str]:
        notes = []
        if UNEARNED not in episode.certificate:
            notes.append(
                "its policy was not drawn after its tasks were made, or a tool may show it, so nothing "
                "proves that a score takes learning."
            )
        elif episode.certificate[UNEARNED] > MOST_UNEARNED:
            notes.append(
                "an agent that knows the spec may score without learning, as on any fixed timeline. "
                "See `driftlab audit`."
            )
        if _uses_literal_judge(episode, settings):
            notes.append(
                "pitches were scored by the literal judge, which only matches words and values. See --judge."
            )
        cannot_read = settings.agent in ("docs", "random", "scientist")
        if cannot_read and (episode.hidden.intended or episode.visible.published):
            notes.append(
                "this agent cannot read given tasks that no rules judge, so its score on those says nothing."
            )
        return notes

    def check(self, settings: ServeSettings) -> None:
        check_method(settings)

    def environment(
        self, episode: ServeEpisode, task: str, settings: ServeSettings
    ) -> BaseServeEnvironment[Any]:
        context = EpisodeContext.of(episode)
        kind = _harness(episode.visible.published).environment(context, task)
        return kind(context, task, settings.former.literal_cells)

    async def play(self, playthrough: Playthrough[ServeEpisode, ServeSettings]) -> None:
        await StreamRunner(playthrough, self.memory(playthrough)).play()

    def memory(self, playthrough: Playthrough[ServeEpisode, ServeSettings]) -> StreamMemory:
        return StreamMemory(playthrough, _harness(playthrough.episode.visible.published))

    async def consult(
        self,
        query: Submission | Dialogue,
        caller: Caller,
        playthrough: Playthrough[ServeEpisode, ServeSettings],
    ) -> Review | str:
        if isinstance(query, Dialogue):
            return (
                await ask_customer(query, caller, playthrough.prompts) if _talks(playthrough.settings) else ""
            )
        if judge := playthrough.settings.judge:
            return await ask_judge(query, judge.model, caller, playthrough.prompts)
        return literal_judge.review(query, verbatim=playthrough.settings.former.verbatim_pitches)

    def ladder(self) -> Ladder[ServeEpisode]:
        from .ladder import ServeLadder  # no run needs what it imports

        return ServeLadder()

    def stub_agent(self, environment: BaseServeEnvironment[Any]) -> Agent:
        has_customer = environment.placed.task.id in environment.context.episode.hidden.briefs
        return baselines.Follower(environment, environment.policy, _STUB_EXCHANGES * has_customer)

    def stub_reply(self, query: Submission | Dialogue) -> str:
        if isinstance(query, Dialogue):
            return "word " * 30
        return encode({"attributes": literal_judge.review(query).marks, "invented": []}).decode()

    def build_messages(self, view: View, conversation: Conversation) -> None:
        _harness(view.briefing.published).open_conversation(view, conversation)
        results = [*(step.observation for step in view.history), view.observation][1:]
        for step, result in zip(view.history, results, strict=True):
            conversation.exchange(step, conversation.render("result", observation=result))

    def position(self, episode: ServeEpisode, place: str) -> int:
        return EpisodeContext.of(episode).positions["/".join(place.split("/")[:3])]

    def fork_points(self, episode: ServeEpisode, settings: ServeSettings) -> dict[str, ForkPoint]:
        windows = episode.hidden.windows
        indexes = {window.name: index for index, window in enumerate(windows)}
        indexes |= {f"w{index}": index for index in range(len(windows)) if f"w{index}" not in indexes}
        starts, blocks = {}, {}
        block = block_of(settings)
        schedule = Schedule.of(block, episode, settings) if block else Schedule(STRETCH, is_by_window=True)
        stream = list(EpisodeContext.of(episode).tasks.values())
        for name, index in indexes.items():
            window = windows[index]
            start = sum(earlier.serve + earlier.test for earlier in windows[:index])
            starts[name] = ForkPoint(start, window.name)  # a change can go only between windows
            for task in stream[start : start + window.serve]:
                if 0 in (task.position % schedule.block, schedule.served_in_block(task)):
                    point = ForkPoint(start + task.position) if task.position else starts[name]
                    blocks[f"{name}/serve/{task.position}"] = point
        return starts | blocks

    def explainer(
        self, episode: ServeEpisode, results: Mapping[str, TaskResult], settings: ServeSettings
    ) -> ServeExplainer:
        has_folder = bool(settings.command) and not settings.stateless  # it is told each score at once
        block = 1 if has_folder else block_of(settings)
        schedule = Schedule.of(block, episode, settings) if block else None
        environment = partial(self.environment, episode, settings=settings)
        return ServeExplainer(EpisodeContext.of(episode), results, schedule, environment)


def _uses_literal_judge(episode: ServeEpisode, settings: ServeSettings) -> bool:
    return settings.judge is None and any(kind.pitch for kind in episode.visible.kinds)


def _talks(settings: ServeSettings) -> bool:
    """The built-in agents get each request as data, so nobody is paid to answer them."""
    return settings.agent is None or not plugins.find("agent", "serve", settings.agent).is_built_in


def _harness(published: object) -> Harness:
    return PublishedHarness() if published else Harness()
