"""`run --dry-run`: what a run would take, found by letting a stub agent play a sample of it.

The real prompts are written and counted on every turn, but nothing is sent and nothing is logged.
"""

from __future__ import annotations

import copy
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, cast

import anyio
from msgspec import Struct

from ...compiler import BaseEpisode, InputError
from ...eventlog.encoding import encode
from ...eventlog.events import Called, Errored, Searched
from ...eventlog.messages import Message, Reply, Request, Tokens
from ...eventlog.records import Action
from ..config.model_profile import ModelProfile
from ..config.options import Options
from ..core.agent import Agent, Turn
from ..core.calls import Caller
from ..core.protocol import Playthrough, protocol_named
from ..engine.episode_runner import EpisodeRunner
from ..engine.run_config import RunConfig
from ..engine.run_context import AgentFactory, RunContext
from ..engine.services import Services
from ..engine.unlogged import MemorySink, unlogged_runner
from .run import Source, prepare

SAMPLE = 12

# Roughly as common tokenisers cut: short words whole, digits in threes, other scripts by the character.
_TOKEN = re.compile(r"[A-Za-z]{1,7}|\d{1,3}|[!-/:-@\[-`{-~]{1,2}|\S")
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
    dataset, configs = prepare(source, options)
    split = dataset.only_split()
    episodes = min(len(split), options.limit or len(split))
    sample = list(islice(split, min(episodes, SAMPLE)))
    _, shards = options.share()
    plays = math.ceil(episodes * options.repeats / shards)
    return [_estimate(config, sample, plays) for config in configs]


def _estimate(config: RunConfig, sample: list[BaseEpisode], episodes: int) -> RunEstimate:
    context = _dry_context(config)
    used: dict[str, Counter[str]] = defaultdict(Counter)
    searches, scale = 0, episodes / len(sample)
    for episode in sample:
        sink = MemorySink()
        anyio.run(_play, context, unlogged_runner(context, episode, sink))
        for event in sink.batch.events:
            match event.data:
                case Called(role=role, tokens=Tokens(input=read, output=written)):
                    used[role].update(calls=1, input=read, output=written)
                case Searched():
                    searches += 1
                case Errored(message=message):
                    raise InputError(f"{config.run} would fail at {event.place}: {message}")

    by_role = {}
    for role, counts in sorted(used.items()):
        calls, read, written = (round(counts[name] * scale) for name in ("calls", "input", "output"))
        price = config.profiles()[role].prices()
        by_role[role] = RoleEstimate(calls, read, written, price and price.of(Tokens(read, output=written)))
    costs = [role.cost for role in by_role.values() if role.cost is not None]
    return RunEstimate(
        calls=sum(role.calls for role in by_role.values()),
        input_tokens=sum(role.input_tokens for role in by_role.values()),
        output_tokens=sum(role.output_tokens for role in by_role.values()),
        cost=sum(costs) if len(costs) == len(by_role) else None,
        name=config.run,
        episodes=episodes,
        sampled=len(sample),
        searches=round(searches * scale),
        by_role=by_role,
    )


@lru_cache(maxsize=4096)
def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


@dataclass
class _NextReply:
    """What the stub models say to their next request. Whoever is about to ask sets it."""

    text: str = _NOTES


def _dry_context(config: RunConfig) -> RunContext:
    reply, protocol = _NextReply(), protocol_named(config.protocol)
    agents = AgentFactory.of(config)
    if config.settings.model:
        agents = AgentFactory(lambda environment: _StubAgent(protocol.stub_agent(environment), reply))
    return RunContext(config, lambda _: _StubServices(config, reply), agents=agents)


async def _play(context: RunContext, runner: EpisodeRunner) -> None:
    async with context.services.opened():
        await runner.play_all()


class _StubServices(Services):
    def __init__(self, config: RunConfig, reply: _NextReply) -> None:
        models = {role: _CountingModel(profile, reply) for role, profile in config.profiles().items()}
        super().__init__(
            config.protocol, models, protocol_named(config.protocol).stub_resource(config.settings)
        )
        self._reply = reply

    async def consult(self, query: object, caller: Caller, playthrough: Playthrough[Any, Any]) -> Any:
        self._reply.text = self._protocol.stub_reply(query)
        return await super().consult(query, caller, playthrough)


class _CountingModel:
    def __init__(self, profile: ModelProfile, reply: _NextReply) -> None:
        self.profile = profile
        self._reply = reply

    async def complete(self, request: Request, watcher: object) -> Reply:
        said, self._reply.text = self._reply.text, _NOTES
        read = _tokens(encode(request.tools).decode())
        for message in request.messages:
            read += _tokens(message.text) + sum(_tokens(call.arguments) for call in message.calls)
        return Reply(Message("assistant", said), tokens=Tokens(read, output=_tokens(said)))


class _StubAgent(Agent):
    """Sends what a model would be sent, and then plays as a built-in agent does."""

    def __init__(self, agent: Agent, reply: _NextReply) -> None:
        self._agent = agent
        self._reply = reply

    def __deepcopy__(self, memo: dict[int, Any]) -> _StubAgent:
        return _StubAgent(copy.deepcopy(self._agent, memo), self._reply)

    async def act(self, turn: Turn) -> Action:
        action = cast("Action", self._agent.act(turn))
        self._reply.text = encode([action.tool, action.arguments]).decode()
        await turn.decide()
        return action
