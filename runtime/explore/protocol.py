"""Explore, as the engine sees it. Each branch of an episode is a task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from ...compiler.errors import InputError, suggest
from ...compiler.explore.episode import FIXED_RULES, ExploreEpisode
from ...eventlog.explore.records import ExploreBriefing, ExploreObservation
from ..core.agent import Agent
from ..core.environment import TaskResult, View
from ..core.ladder import Ladder
from ..core.prompt_builder import Conversation
from ..core.protocol import ForkPoint, ProtocolRuntime
from .environment import ExploreEnvironment
from .explainer import ExploreExplainer
from .settings import ExploreSettings


class ExploreRuntime(ProtocolRuntime[ExploreEpisode, ExploreSettings]):
    settings_type = ExploreSettings
    solver_note = (
        "its agent owns its loop, so the side questions were left out and there is no factor or change "
        "recognition. It may also have kept the cases of finished batches, which a model loses."
    )

    def tasks(self, episode: ExploreEpisode, settings: ExploreSettings) -> list[str]:
        known = [branch.name for branch in episode.hidden.branches]
        for name in settings.branch:
            if name not in (*known, "all"):
                raise InputError(
                    f"{episode.scenario} has no branch `{name}`. {suggest(name, [*known, 'all'])}"
                )
        if "all" in settings.branch:
            return known
        return [name for name in known if name in settings.branch] or known[:1]

    def more_tasks(
        self, episode: ExploreEpisode, settings: ExploreSettings, planned: Sequence[str]
    ) -> list[str]:
        return self.tasks(episode, settings.changed({"branch": [*planned, *settings.branch]}))

    def notes(self, episode: ExploreEpisode, settings: ExploreSettings) -> list[str]:
        notes = []
        if FIXED_RULES in episode.certificate:
            notes.append(
                "the spec fixes what the rules depend on, so an agent that knows it may score without "
                "learning. See `driftlab audit`."
            )
        played = self.tasks(episode, settings)
        keeps_all = all(branch.keep_cases for branch in episode.hidden.branches if branch.name in played)
        if settings.append_only and not keeps_all:
            return [*notes, "with `append_only`, it kept finished batches but was not told their utilities."]
        if keeps_all or settings.agent in (None, "oracle", "random"):
            return notes
        # What a plug-in does with `turn.history` cannot be known.
        kept = "it kept" if settings.agent == "scientist" else "its code could keep"
        return [
            *notes,
            f"{kept} the cases of finished batches, which a model loses unless a branch has `keep_cases`.",
        ]

    def environment(
        self, episode: ExploreEpisode, task: str, settings: ExploreSettings
    ) -> ExploreEnvironment:
        return ExploreEnvironment(episode, task, append_only=settings.append_only)

    def ladder(self) -> Ladder[ExploreEpisode]:
        from .ladder import ExploreLadder  # no run needs what it imports

        return ExploreLadder()

    def stub_agent(self, environment: ExploreEnvironment) -> Agent:
        from .scientist.agent import ExploreScientist  # only a dry run needs what it imports

        return ExploreScientist()

    def build_messages(self, view: View, conversation: Conversation) -> None:
        """All turns so far, except that of a finished batch only the feedback stays.

        Nothing that stays was ever preceded by what goes, so earlier reasoning stays valid.
        """
        briefing: ExploreBriefing = view.briefing
        now: ExploreObservation = view.observation
        render = conversation.render

        def is_kept(observation: ExploreObservation) -> bool:
            keeps_batches = briefing.keep_cases or briefing.append_only
            return observation.phase == "probe" or (observation.phase == "act" and keeps_batches)

        def stays(observation: ExploreObservation) -> bool:
            return is_kept(observation) or (observation.batch, observation.phase) == (now.batch, now.phase)

        def open_phase(observation: ExploreObservation) -> None:
            if observation.opens and stays(observation):
                lasts = "" if is_kept(observation) else "phase"
                if observation.notice and observation.phase != "assess":
                    conversation.user(render("notice", notice=observation.notice), lasts)
                conversation.user(render("ask", observation=observation, briefing=briefing), lasts)

        observations = [*(step.observation for step in view.history), now]
        conversation.system(render("system", briefing=briefing))
        open_phase(observations[0])
        for step, (before, after) in zip(view.history, pairwise(observations), strict=True):
            feedback = render("feedback", feedback=after.feedback) if after.feedback else ""
            if stays(before):
                result = render("result", observation=after, action=step.action)
                conversation.exchange(step, "\n".join(filter(None, (result, feedback))))
            else:
                conversation.user(feedback)
            open_phase(after)

    def position(self, episode: ExploreEpisode, place: str) -> int:
        return int(place.partition("/")[0].removeprefix("b"))

    def fork_points(self, episode: ExploreEpisode, settings: ExploreSettings) -> dict[str, ForkPoint]:
        windows = episode.hidden.windows
        starts = [1 + sum(window.batches for window in windows[:index]) for index in range(len(windows))]
        batches = {f"w{index}": start for index, start in enumerate(starts)}
        batches |= {f"b{number}": number for number in range(1, episode.visible.batches + 1)}
        batches |= {window.name: start for window, start in zip(windows, starts, strict=True)}
        return {name: ForkPoint(batch, f"b{batch}") for name, batch in batches.items()}

    def explainer(
        self, episode: ExploreEpisode, results: Mapping[str, TaskResult], settings: ExploreSettings
    ) -> ExploreExplainer:
        return ExploreExplainer(episode, results)
