"""What all episodes of one run share while it plays: its settings, prompts, agent and model clients."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import anyio

from ...compiler.errors import InputError, suggest
from ...eventlog.events import Resumed, Started
from ...eventlog.metrics.run_score import lineage
from ...eventlog.store.reader import Log, Run
from ...prompts import Prompts, bundled
from ..config import plugins
from ..config.model_profile import ModelProfile
from ..config.settings import PROTOCOL_OPTIONS, Settings
from ..core.agent import Agent, ModelAgent
from ..core.environment import Environment
from ..core.protocol import protocol_named
from .gateway import Model
from .run_state import RunState


@dataclass(frozen=True)
class RunConfig:
    """How a run is to be played, as plain data."""

    run: str
    protocol: str
    settings: Settings
    prompts: dict[str, str]
    same_player: frozenset[str] = frozenset()
    """The ancestors that were played by the same agent, model, method and prompts."""
    rejudging: bool = False
    """All actions are inherited, and no agent is called."""

    @classmethod
    def read(cls, log: Log, run: Run) -> RunConfig:
        started = run.started
        forked = next(log.events(run.name, Started, episode="")).id
        same_player = frozenset(
            event.run
            for link in lineage(log, run)
            for event in log.events(link.parent, episode="")
            if isinstance(event.data, Started | Resumed)
            and event.data.player == started.player
            and event.id < forked
        )
        return cls(
            run.name,
            started.protocol,
            Settings.model_validate(run.settings),
            log.load(started.prompts, dict[str, str]),
            same_player,
            started.lineage is not None and started.lineage.at is None,
        )

    def profiles(self) -> dict[str, ModelProfile]:
        """The models that it may call, by role."""
        roles = self.settings.profiles()
        if limit := self.settings.concurrency:  # it holds for each profile that states none of its own
            roles = {
                role: ModelProfile.model_validate({"concurrency": limit} | p.model_dump(exclude_unset=True))
                for role, p in roles.items()
            }
        return {role: profile for role, profile in roles.items() if role == "judge" or not self.rejudging}


class RunContext:
    """Building one checks that the run can be played, and calls nobody. `opened` connects it.

    Runs that play side by side pass the same `clients`, so that one profile has one set of limits.
    """

    def __init__(self, script: RunConfig, clients: dict[str, Any]) -> None:
        self.script = script
        self.settings = settings = script.settings
        self.protocol = protocol_named(script.protocol)
        self.control = RunState(script.run, settings.max_cost)
        self.slots: AbstractAsyncContextManager[Any] = anyio.Semaphore(settings.tasks_at_once)
        self.resource: Any = None
        self._check()
        self.build_agent = self._agent_factory()
        self._unopened: list[Any] = [] if script.rejudging else [self.build_resource()]
        self.models: dict[str, Model] = {}
        for role, profile in script.profiles().items():
            if (key := profile.model_dump_json()) not in clients:
                clients[key] = self.connect(profile)
                self._unopened.append(clients[key])
            self.models[role] = clients[key]

    def connect(self, profile: ModelProfile) -> Any:
        from ..models.client import ModelClient

        return ModelClient(profile)

    def build_resource(self) -> AbstractAsyncContextManager[Any]:
        return self.protocol.resource(self.settings)

    @cached_property
    def prompts(self) -> Prompts:
        """The run's own, and for templates that a later release added, the bundled ones."""
        return Prompts(bundled(self.script.protocol) | self.script.prompts)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            entered = [await stack.enter_async_context(each) for each in self._unopened]
            self.resource = None if self.script.rejudging else entered[0]
            yield

    def _check(self) -> None:
        for option in PROTOCOL_OPTIONS:
            if getattr(self.settings, option) not in (None, ()) and option not in self.protocol.options:
                flag = "--" + option.replace("_", "-")
                raise InputError(f"{flag} does not apply to the {self.script.protocol} protocol.")
        for profile in self.script.profiles().values():
            if self.settings.max_cost is not None and profile.price is None:
                raise InputError(f"--max-cost needs a `price` in the profile of {profile.model}.")

    def _agent_factory(self) -> Callable[[Environment[Any]], Agent]:
        name = self.settings.agent
        if name is None or self.script.rejudging:
            return lambda _: ModelAgent()
        if plugins.is_plugin(name):
            own = plugins.load(name, needs=("act",))
            return lambda _: own()
        if name not in self.protocol.agents:
            hint = suggest(name, self.protocol.agents)
            raise InputError(
                f"{self.script.protocol} has no agent `{name}`. {hint} Your own is `file.py:Name`."
            )
        return self.protocol.agents[name]
