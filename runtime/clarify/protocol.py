"""Clarify, as the runner sees it. An episode has one task, its question."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from ...compiler.clarify.episode import ClarifyEpisode
from ...compiler.errors import InputError
from ..config.settings import Settings
from ..core.agent import Agent, View
from ..core.prompt_builder import Conversation
from ..core.protocol import ForkPoint, ProtocolRuntime
from ..engine.episode_runner import EpisodeRunner
from ..engine.gateway import Gateway
from ..engine.task_runner import TaskResult
from .baselines import Oracle, Random, Unhurried
from .environment import TASK, ClarifyEnvironment
from .explainer import ClarifyExplainer
from .local_search import corpus_search, library_search
from .modes import LOCAL, MODES, check_services, mode_of, rules_of
from .prompt import tell
from .queries import Query, SearchQuery, ask_model
from .scientist import ClarifyScientist


class Clarify(ProtocolRuntime[ClarifyEpisode]):
    options = frozenset({"mode", "rounds", "min_asks", "judge", "responder", "search", "corpus"})
    agents = {"oracle": Oracle, "random": lambda _: Random(), "scientist": lambda _: ClarifyScientist()}

    def tasks(self, episode: ClarifyEpisode, settings: Settings) -> list[str]:
        check_services(episode, rules_of(episode, settings), settings)
        return [TASK]

    def notes(self, episode: ClarifyEpisode, settings: Settings) -> list[str]:
        rules, notes = rules_of(episode, settings), []
        if episode.visible.library and {"search", "ask"} <= set(rules.actions):
            if rules.rounds < episode.certificate.get("rounds", 0):
                notes.append(f"some questions are certified only for more than its {rules.rounds} rounds.")
            if settings.corpus or settings.search not in (None, LOCAL):
                notes.append("it does not search the questions' own pages, so they are not certified.")
        return notes

    def resource(self, settings: Settings) -> AbstractAsyncContextManager[Any]:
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
            return Serper() if searches else nullcontext()
        return SearXNG(engine)  # even if unused, since the log must not get an address with a password

    def environment(self, episode: ClarifyEpisode, task: str, settings: Settings) -> ClarifyEnvironment:
        return ClarifyEnvironment(episode, settings)

    async def consult(self, query: Query, gateway: Gateway, session: EpisodeRunner) -> Any:
        if not isinstance(query, SearchQuery):
            return await ask_model(query, gateway, session.prompts)
        assert isinstance(session.episode, ClarifyEpisode)
        return await gateway.search(
            session.resource or library_search(session.episode.visible.library), query.query
        )

    def stand_in(self, environment: ClarifyEnvironment) -> Agent:
        return Unhurried()

    def stand_in_reply(self, query: Query) -> str:
        return "yes"

    def tell(self, view: View, conversation: Conversation) -> None:
        tell(view, conversation)

    def position(self, episode: ClarifyEpisode, place: str) -> int:
        return int(place.split("/")[1].removeprefix("r"))

    def cuts(self, episode: ClarifyEpisode, settings: Settings) -> dict[str, ForkPoint]:
        return {f"r{round}": ForkPoint(round) for round in range(1, rules_of(episode, settings).rounds + 1)}

    def explainer(
        self, episode: ClarifyEpisode, outcomes: Mapping[str, TaskResult], settings: Settings
    ) -> ClarifyExplainer:
        return ClarifyExplainer(episode, outcomes, rules_of(episode, settings).rounds)
