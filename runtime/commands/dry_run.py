"""`run --dry-run`: what a run would take, found by letting a stub agent play a sample of it.

The real prompts are written and counted on every turn, but nothing is sent and nothing is logged. The worst
case comes from a few of the same tasks, played by a stub that repeats one reply until a limit ends it.
"""

from __future__ import annotations

import copy
import dataclasses
import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import Any, cast

import anyio
from msgspec import Struct
from msgspec.structs import asdict

from ...compiler import BaseEpisode, InputError
from ...compiler.datasets.dataset import fair_subset
from ...eventlog import Log
from ...eventlog.encoding import encode
from ...eventlog.errors import EmptyLog
from ...eventlog.events import Called, Errored, Searched
from ...eventlog.messages import Message, Reply, Request, Tokens
from ...eventlog.records import Action, Fault
from ..config import plugins
from ..config.model_profile import ModelProfile
from ..config.options import Options
from ..core.agent import Agent, Turn
from ..core.caller import Caller
from ..core.protocol import Playthrough, protocol_named
from ..engine import scheduler
from ..engine.players import TurnPlayer, player_for
from ..engine.recorder import MemorySink
from ..engine.run_config import RunConfig
from ..engine.run_state import RunState
from ..engine.runner import EpisodeRunner, RunContext
from ..engine.services import Services
from ..errors import Unfinished
from ..models import passthrough
from ..models.body import BodyBuilder
from ..models.caching import Marking, least_cached
from .grid import Grid, Sources

SAMPLE = 12

_LOOPED_TASKS = 6
_MOST_TURNS = 2000
"""After so many the looping stub plays properly, in case a protocol sets no limit of its own."""
_UNUSABLE = Action("", fault=Fault("invalid", "It held no tool call."))

# Roughly as common tokenisers cut: short words whole, digits in threes, other scripts by the character.
_TOKEN = re.compile(r"[A-Za-z]{1,7}|\d{1,3}|[!-/:-@\[-`{-~]{1,2}|\S")
_NOTES = "word " * 300

_next_reply = ContextVar("next_reply", default=_NOTES)
"""What a stub model says. Whoever is about to ask sets it, and concurrent tasks each have their own."""


class RoleEstimate(Struct, frozen=True):
    """Output leaves out reasoning. `cost` is None without a price."""

    calls: int
    input_tokens: int
    cached_input_tokens: int
    """The part of the input that the provider would read from its cache."""
    output_tokens: int
    cost: float | None


class RunEstimate(RoleEstimate, frozen=True):
    """The totals of one run, scaled up from `sampled` of its `episodes`.

    `worst_case` is for a model that loops in every task. `left_out` names the plug-ins that were not run.
    """

    name: str
    episodes: int
    sampled: int
    searches: int
    by_role: dict[str, RoleEstimate]
    worst_case: RoleEstimate
    left_out: list[str]


def estimate(sources: Sources, options: Options, *, run_plugins: bool = False) -> list[RunEstimate]:
    """An estimate for each run that the experiment has left to play. It needs no key.

    A plug-in may have a paid client of its own, so none is even imported without `run_plugins`.
    """
    grid = Grid(sources, options)
    unfinished = _unfinished_plays(grid, options.log)
    estimates = []
    for cells in grid.by_dataset():
        dataset = cells[0].dataset
        available = len(dataset.only_split())
        episodes = min(available, options.limit or available)
        _, shards = options.share()
        plays = math.ceil(episodes * options.repeats / shards)
        left = [(cell.config, unfinished.get(cell.config.run, plays)) for cell in cells]
        if any(count for _, count in left):
            sample = list(fair_subset(dataset, min(episodes, SAMPLE)))
            estimates += [_estimate(config, sample, count, run_plugins) for config, count in left if count]
    return estimates


def total(estimates: Sequence[RunEstimate]) -> tuple[RoleEstimate, RoleEstimate]:
    """What all the runs would take, and its worst case."""
    return _total(estimates), _total([each.worst_case for each in estimates])


def _unfinished_plays(grid: Grid, path: str) -> dict[str, int]:
    """For each cell that the log has. An episode that was begun counts in full."""
    left = {}
    if grid.goes_on and os.path.exists(path):
        with suppress(EmptyLog), Log(path) as log:
            grid.locate(log)
            for cell in (cell for cell in grid.cells if cell.logged):
                plays = () if cell.stays_settled else scheduler.unfinished(log, cell.config.run)
                left[cell.config.run] = len(list(plays))
    return left


def _estimate(config: RunConfig, sample: list[BaseEpisode], episodes: int, run_plugins: bool) -> RunEstimate:
    left_out = [] if run_plugins else [each for each in config.components() if not each.is_built_in]
    settings = config.settings
    for each in left_out:
        settings = settings.changed({each.kind: None, f"{each.kind}_args": {}})
    names = [plugins.label(each.name) for each in left_out]
    if settings.command and not run_plugins:
        names.insert(0, settings.agent_label)
        settings = settings.changed({"command": ()})
    config = dataclasses.replace(config, settings=settings)

    script, scale = _Script(), episodes / len(sample)
    context = _dry_context(config, script)
    events = [event for episode in sample for event in _play(context, episode)]
    by_role = _by_role(config, events, scale)

    worst = dict(by_role)
    if settings.model:
        for role, looping in _looping(context, script, sample, scale).items():
            worst[role] = max(looping, worst.get(role, looping), key=_size)
    return RunEstimate(
        **asdict(_total(by_role.values())),
        name=config.run,
        episodes=episodes,
        sampled=len(sample),
        searches=round(sum(isinstance(data, Searched) for data in events) * scale),
        by_role=by_role,
        worst_case=_total(worst.values()),
        left_out=names,
    )


def _looping(
    context: RunContext, script: _Script, sample: list[BaseEpisode], scale: float
) -> dict[str, RoleEstimate]:
    """What the run would take if the model kept to the dearest loop, and wrote `max_tokens` on each turn."""
    config = context.config
    tasks = [
        (episode, task) for episode in sample for task in context.protocol.tasks(episode, config.settings)
    ]
    chosen = tasks[:: math.ceil(len(tasks) / _LOOPED_TASKS)]
    script.is_verbose = True

    def play(loop: Action, some: list[tuple[BaseEpisode, str]]) -> dict[str, RoleEstimate]:
        looping = _dry_context(config, script, loop)
        events = [event for episode, task in some for event in _play(looping, episode, task, script.memory)]
        return _by_role(config, events, scale * len(tasks) / len(some))

    loops = [_UNUSABLE, *script.repeatable.values()]
    dearest = max(loops, key=lambda loop: _size(_total(play(loop, chosen[:1]).values())))
    return play(dearest, chosen)


def _play(
    context: RunContext, episode: BaseEpisode, task: str | None = None, memory: Sequence[str] = ()
) -> list[Called | Searched]:
    """The calls and searches of an episode, or of one of its tasks."""
    sink = MemorySink()

    async def play() -> None:
        async with context.services.opened():
            runner = EpisodeRunner.unlogged(context, episode, sink)
            with suppress(Unfinished):
                await (runner.play_all() if task is None else runner.play(task, memory))

    anyio.run(play)
    for event in sink.batch.events:
        if isinstance(event.data, Errored):
            raise InputError(f"{context.config.run} would fail at {event.place}: {event.data.message}")
    return [event.data for event in sink.batch.events if isinstance(event.data, Called | Searched)]


def _by_role(config: RunConfig, events: list[Called | Searched], scale: float) -> dict[str, RoleEstimate]:
    used: dict[str, list[Tokens]] = defaultdict(list)
    for data in events:
        if isinstance(data, Called) and data.tokens:
            used[data.role].append(data.tokens)
    by_role = {}
    for role, calls in sorted(used.items()):
        tokens, profile = sum(calls, Tokens()), config.profiles()[role]
        costs = [price.of(call) for call in calls if (price := profile.prices(prompt_tokens=call.prompt))]
        counts = (len(calls), tokens.prompt, tokens.cached_input, tokens.output)
        made, read, cached, written = (round(count * scale) for count in counts)
        by_role[role] = RoleEstimate(made, read, cached, written, sum(costs) * scale if costs else None)
    return by_role


def _total(roles: Collection[RoleEstimate]) -> RoleEstimate:
    costs = [role.cost for role in roles if role.cost is not None]
    return RoleEstimate(
        calls=sum(role.calls for role in roles),
        input_tokens=sum(role.input_tokens for role in roles),
        cached_input_tokens=sum(role.cached_input_tokens for role in roles),
        output_tokens=sum(role.output_tokens for role in roles),
        cost=sum(costs) if len(costs) == len(roles) else None,
    )


def _size(use: RoleEstimate) -> tuple[float, int]:
    return use.cost or 0, use.input_tokens + use.output_tokens


@lru_cache(maxsize=4096)
def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


@dataclass
class _Script:
    """What the stub agents and the stub models of one run tell each other."""

    is_verbose: bool = False
    """Whether a model bills all of its `max_tokens`, and caches nothing."""
    memory: tuple[str, ...] = ()
    """The longest that any task was given."""
    repeatable: dict[str, Action] = field(default_factory=dict)
    """By tool, a call that a model could loop on."""


def _dry_context(config: RunConfig, script: _Script, loop: Action | None = None) -> RunContext:
    protocol = protocol_named(config.protocol)
    player = player_for(config)  # loads a plug-in, and so checks it
    if config.settings.model:
        player = TurnPlayer(lambda environment: _StubAgent(protocol.stub_agent(environment), script, loop))
    elif not config.settings.agent_label:  # a plug-in that was left out
        player = TurnPlayer(protocol.stub_agent)
    return RunContext(config, player, lambda _: _StubServices(config, script), state=RunState(config.run))


class _StubServices(Services):
    def __init__(self, config: RunConfig, script: _Script) -> None:
        models = {role: _CountingModel(profile, script) for role, profile in config.profiles().items()}
        super().__init__(
            config.protocol, models, protocol_named(config.protocol).stub_resource(config.settings)
        )

    async def consult(self, query: object, caller: Caller, playthrough: Playthrough[Any, Any]) -> Any:
        token = _next_reply.set(self._protocol.stub_reply(query))
        answer = await super().consult(query, caller, playthrough)
        _next_reply.reset(token)
        return answer


class _CountingModel:
    def __init__(self, profile: ModelProfile, script: _Script) -> None:
        self.profile = profile
        self._script = script
        self._bodies = BodyBuilder(profile)
        self._least_cached = least_cached(profile)
        self._cached: set[int] = set()

    def recall(self, request: Request, reply: Reply) -> None:
        """It keeps nothing from one call to the next."""

    async def complete(self, request: Request, watcher: object, call: object = None) -> Reply:
        if passthrough.route_of(request) == passthrough.EMBEDDINGS:
            return _stub_embeddings(passthrough.body_of(request)["input"])
        said = _next_reply.get()
        written = _tokens(said)
        if self._script.is_verbose and self.profile.max_tokens:
            written = self.profile.max_tokens
        return Reply(Message("assistant", said), tokens=self._prompt_tokens(request) + Tokens(output=written))

    def _prompt_tokens(self, request: Request) -> Tokens:
        """As a provider counts them whose cache forgets nothing."""
        messages, tools = self._bodies.messages(request), encode(request.tools).decode()
        texts = [" ".join((each.text, *(call.arguments for call in each.calls))) for each in messages]
        sizes = list(accumulate(map(_tokens, texts), initial=_tokens(tools)))[1:]
        if self._least_cached is None or self._script.is_verbose:
            return Tokens(sizes[-1])
        prefixes = list(accumulate(texts, lambda before, text: hash((before, text)), initial=hash(tools)))[1:]
        read = max(
            (size for size, key in zip(sizes, prefixes, strict=True) if key in self._cached), default=0
        )
        is_marked = Marking.of(self.profile) is not None
        ends = self._bodies.marked(request, messages) if is_marked else range(len(messages))
        kept = [end for end in ends if sizes[end] >= self._least_cached]
        self._cached.update(prefixes[end] for end in kept)
        written = max([read, *(sizes[end] for end in kept)]) - read if is_marked else 0
        long = written if self.profile.prompt_cache == "1h" else 0
        return Tokens(sizes[-1] - read - written, read, written, long_cache_write=long)


def _stub_embeddings(texts: str | list[Any]) -> Reply:
    texts = [texts] if isinstance(texts, str) else texts
    data = [{"index": index, "embedding": [1.0]} for index in range(len(texts))]
    response = passthrough.RawReply(200, encode({"data": data}).decode())
    message = passthrough.with_response(Message("assistant"), passthrough.EMBEDDINGS, response)
    return Reply(message, tokens=Tokens(sum(_tokens(str(text)) for text in texts)))


class _StubAgent(Agent):
    """Sends what a model would be sent, and then plays as a built-in agent does, or repeats a `loop`."""

    def __init__(self, agent: Agent, script: _Script, loop: Action | None) -> None:
        self._agent = agent
        self._script = script
        self._loop = loop

    def __deepcopy__(self, memo: dict[int, Any]) -> _StubAgent:
        twin = copy.copy(self)
        twin._agent = copy.deepcopy(self._agent, memo)
        return twin

    async def act(self, turn: Turn) -> Action:
        action = self._choose(turn)
        token = _next_reply.set(encode({"tool": action.tool, "arguments": action.arguments}).decode())
        await turn.decide()
        _next_reply.reset(token)
        return action

    def _choose(self, turn: Turn) -> Action:
        if self._loop is not None:
            return self._loop if len(turn.history) < _MOST_TURNS else cast("Action", self._agent.act(turn))
        action, script = cast("Action", self._agent.act(turn)), self._script
        script.memory = max(script.memory, turn.memory, key=lambda texts: sum(map(len, texts)))
        script.repeatable.setdefault(action.tool, action)
        for tool in turn.tools:
            if not tool.parameters.get("required"):
                script.repeatable.setdefault(tool.name, Action(tool.name))
        return action
