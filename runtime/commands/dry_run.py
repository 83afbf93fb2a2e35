"""`run --dry-run`: what a run would take, found by letting a stand-in play a sample of it.

The real prompts are written and counted on every turn, but nothing is sent and nothing is logged.
"""

from __future__ import annotations

import copy
import re
from collections import Counter, defaultdict
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import lru_cache
from itertools import islice
from typing import Any, cast

import anyio
from msgspec import Struct

from ...compiler import BaseEpisode, InputError
from ...eventlog.encoding import encode
from ...eventlog.events import Called, Errored, Searched
from ...eventlog.messages import Message, Reply, Request, Tokens
from ...eventlog.records import Action, Hit
from ..config.model_profile import ModelProfile
from ..config.options import Options
from ..core.agent import Agent, Turn
from ..engine.episode_runner import EpisodeRunner
from ..engine.executor import Executor
from ..engine.gateway import Gateway
from ..engine.run_context import RunConfig, RunContext
from ..engine.unlogged import unlogged_session
from .run import Source, prepare

SAMPLE = 12

# Roughly as common tokenisers cut: short words whole, digits in threes, other scripts by the character.
_TOKEN = re.compile(r"[A-Za-z]{1,7}|\d{1,3}|[!-/:-@\[-`{-~]{1,2}|\S")
_PAGE = Hit("A page", "word " * 40)
_NOTES = "word " * 300


class RoleEstimate(Struct, frozen=True):
    """Output leaves out reasoning. `cost` assumes no caching, and is None without a price."""

    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None


class RunEstimate(RoleEstimate, frozen=True):
    """The totals of one run, scaled up from `sampled` of its `episodes`."""

    name: str
    episodes: int
    sampled: int
    searches: int
    by_role: dict[str, RoleEstimate]


def estimate(source: Source, options: Options) -> list[RunEstimate]:
    """An estimate for each run that the options ask for. It needs no key."""
    dataset, stages = prepare(source, options, _DryExecutor())
    split = dataset.only_split()
    episodes = min(len(split), options.limit or len(split))
    sample = list(islice(split, min(episodes, SAMPLE)))
    plays = -(-episodes * options.repeats // options.share()[1])
    return [_estimate(cast("_DryContext", stage), sample, plays) for stage in stages]


def _estimate(stage: _DryContext, sample: list[BaseEpisode], episodes: int) -> RunEstimate:
    used: dict[str, Counter[str]] = defaultdict(Counter)
    searches, scale = 0, episodes / len(sample)
    for episode in sample:
        session = unlogged_session(stage, episode)
        anyio.run(stage.play, session)
        for event in session.journal.sink.batch.events:
            match event.data:
                case Called(role=role, tokens=Tokens(input=read, output=written)):
                    used[role].update(calls=1, input=read, output=written)
                case Searched():
                    searches += 1
                case Errored(message=message):
                    raise InputError(f"{stage.script.run} would fail at {event.place}: {message}")

    by_role = {}
    for role, counts in sorted(used.items()):
        calls, read, written = (round(counts[name] * scale) for name in ("calls", "input", "output"))
        price = stage.models[role].profile.prices()
        by_role[role] = RoleEstimate(calls, read, written, price and price.of(Tokens(read, output=written)))
    costs = [role.cost for role in by_role.values() if role.cost is not None]
    return RunEstimate(
        calls=sum(role.calls for role in by_role.values()),
        input_tokens=sum(role.input_tokens for role in by_role.values()),
        output_tokens=sum(role.output_tokens for role in by_role.values()),
        cost=sum(costs) if len(costs) == len(by_role) else None,
        name=stage.script.run,
        episodes=episodes,
        sampled=len(sample),
        searches=round(searches * scale),
        by_role=by_role,
    )


@lru_cache(maxsize=4096)
def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


class _DryExecutor(Executor):
    def stage(self, script: RunConfig) -> RunContext:
        return _DryContext(script, {})


class _DryContext(RunContext):
    """Its models count what they are sent, and say whatever `next_reply` was set to just before."""

    def __init__(self, script: RunConfig, clients: dict[str, Any]) -> None:
        super().__init__(script, clients)
        self.next_reply = _NOTES
        real = self.protocol
        if self.settings.model:
            self.build_agent = lambda environment: _StubAgent(real.stand_in(environment), self)

        async def consult(query: Any, gateway: Gateway, session: EpisodeRunner) -> Any:
            self.next_reply = real.stand_in_reply(query)
            return await real.consult(query, gateway, session)

        self.protocol = copy.copy(real)
        self.protocol.consult = consult

    def connect(self, profile: ModelProfile) -> _CountingModel:
        return _CountingModel(profile, self)

    def build_resource(self) -> AbstractAsyncContextManager[Any]:
        if self.settings.search not in (None, "local"):
            return nullcontext(_WebSearch())
        return super().build_resource()

    async def play(self, session: EpisodeRunner) -> None:
        async with self.build_resource() as session.resource:
            await session.play_all()


class _CountingModel:
    def __init__(self, profile: ModelProfile, stage: _DryContext) -> None:
        self.profile = profile
        self._stage = stage

    async def complete(self, request: Request, watcher: object) -> Reply:
        said, self._stage.next_reply = self._stage.next_reply, _NOTES
        texts = [text for m in request.messages for text in (m.text, *(call.arguments for call in m.calls))]
        read = sum(map(_tokens, texts)) + _tokens(encode(request.tools).decode())
        return Reply(Message("assistant", said), tokens=Tokens(read, output=_tokens(said)))


class _WebSearch:
    name = "web"

    async def search(self, query: str, watcher: object) -> list[Hit]:
        return [_PAGE] * 5


class _StubAgent(Agent):
    """Sends what a model would be sent, and then plays as a built-in agent does."""

    def __init__(self, agent: Agent, stage: _DryContext) -> None:
        self._agent, self._stage = agent, stage

    def __deepcopy__(self, memo: dict[int, Any]) -> _StubAgent:
        return _StubAgent(copy.deepcopy(self._agent, memo), self._stage)

    async def act(self, turn: Turn) -> Action:
        action = cast("Action", self._agent.act(turn))
        self._stage.next_reply = encode([action.tool, action.arguments]).decode()
        await turn.decide()
        return action
