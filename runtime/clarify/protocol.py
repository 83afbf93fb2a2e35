"""Clarify, as the engine sees it. An episode has one task, its question."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from ...compiler.clarify.episode import ClarifyEpisode
from ...compiler.clarify.library import RESULTS
from ...compiler.errors import InputError
from ...eventlog.records import Hit
from ..core.agent import Agent
from ..core.caller import Caller
from ..core.environment import TaskResult, View
from ..core.ladder import Ladder
from ..core.prompt_builder import Conversation
from ..core.protocol import ForkPoint, Playthrough, ProtocolRuntime
from ..models.rate_limit import Limiter, NewLimiter
from .baselines import Unhurried
from .environment import TASK, ClarifyEnvironment
from .explainer import ClarifyExplainer
from .local_search import EXCERPT_CHARACTERS, corpus_search, library_search
from .modes import LOCAL, MODES, check_services, mode_of, rules_of
from .queries import Query, SearchQuery, ask_model
from .settings import ClarifySettings


class _StubWebSearch:
    name = "web"

    async def search(self, query: str, watcher: object) -> list[Hit]:
        return [Hit("A page", "word " * 40)] * RESULTS


class ClarifyRuntime(ProtocolRuntime[ClarifyEpisode, ClarifySettings]):
    settings_type = ClarifySettings

    def tasks(self, episode: ClarifyEpisode, settings: ClarifySettings) -> list[str]:
        check_services(episode, rules_of(episode, settings), settings)
        return [TASK]

    def notes(self, episode: ClarifyEpisode, settings: ClarifySettings) -> list[str]:
        rules, notes = rules_of(episode, settings), []
        if episode.visible.library and {"search", "ask"} <= set(rules.actions):
            if rules.rounds < episode.certificate.get("rounds", 0):
                notes.append(f"some questions are certified only for more than its {rules.rounds} rounds.")
            if settings.corpus or settings.search not in (None, LOCAL):
                notes.append("it does not search the questions' own pages, so they are not certified.")
        return notes

    def resource(
        self, settings: ClarifySettings, new_limiter: NewLimiter
    ) -> AbstractAsyncContextManager[Any]:
        """The search engine, or None where each question's own pages serve."""
        engine = settings.search or LOCAL
        if engine not in (LOCAL, "serper") and not engine.startswith(("http://", "https://")):
            raise InputError("--search takes `local`, `serper`, or a SearXNG address: http://127.0.0.1:8888.")
        if settings.corpus and engine != LOCAL:
            raise InputError("--corpus is searched locally. Give it or --search, not both.")
        searches = "search" in MODES[mode_of(settings)]
        if engine == LOCAL:
            return nullcontext(corpus_search(settings.corpus) if settings.corpus and searches else None)

        from ..retrieval.web_search import SearXNG, Serper

        if engine == "serper":
            return Serper(RESULTS, EXCERPT_CHARACTERS, new_limiter) if searches else nullcontext()
        # It is built even if unused, since the log must not get an address with a password.
        return SearXNG(engine, RESULTS, EXCERPT_CHARACTERS, new_limiter)

    def environment(
        self, episode: ClarifyEpisode, task: str, settings: ClarifySettings
    ) -> ClarifyEnvironment:
        return ClarifyEnvironment(episode, settings)

    async def consult(
        self, query: Query, caller: Caller, playthrough: Playthrough[ClarifyEpisode, ClarifySettings]
    ) -> Any:
        if not isinstance(query, SearchQuery):
            return await ask_model(query, caller, playthrough.prompts)
        engine = playthrough.resource or library_search(playthrough.episode.visible.library)
        return await caller.search(engine, query.query)

    def ladder(self) -> Ladder[ClarifyEpisode]:
        from .ladder import ClarifyLadder  # no run needs what it imports

        return ClarifyLadder()

    def stub_agent(self, environment: ClarifyEnvironment) -> Agent:
        return Unhurried()

    def stub_resource(self, settings: ClarifySettings) -> AbstractAsyncContextManager[Any]:
        if settings.search in (None, LOCAL):
            return self.resource(settings, Limiter)
        return nullcontext(_StubWebSearch())

    def stub_reply(self, query: Query) -> str:
        return "yes"

    def build_messages(self, view: View, conversation: Conversation) -> None:
        """The question and every turn so far. Nothing is ever left out, so each request extends the last."""
        briefing, render = view.briefing, conversation.render
        first, *later = [*(step.observation for step in view.history), view.observation]
        conversation.system(render("system", briefing=briefing))
        conversation.user(render("question", briefing=briefing))
        conversation.user(render("result", observation=first, briefing=briefing))
        for step, observation in zip(view.history, later, strict=True):
            conversation.exchange(step, render("result", observation=observation, briefing=briefing))

    def position(self, episode: ClarifyEpisode, place: str) -> int:
        return int(place.split("/")[1].removeprefix("r"))

    def fork_points(self, episode: ClarifyEpisode, settings: ClarifySettings) -> dict[str, ForkPoint]:
        return {f"r{round}": ForkPoint(round) for round in range(1, rules_of(episode, settings).rounds + 1)}

    def explainer(
        self, episode: ClarifyEpisode, results: Mapping[str, TaskResult], settings: ClarifySettings
    ) -> ClarifyExplainer:
        return ClarifyExplainer(episode, results, rules_of(episode, settings).rounds)
