"""What all episodes of one run share while it plays."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import anyio

from ...compiler.errors import InputError
from ...prompts import Prompts
from ..config import registry
from ..config.plugin_errors import users_code
from ..core.agent import Agent, Baseline, ModelAgent
from ..core.environment import Environment
from ..core.protocol import protocol_named
from .budget import Budget
from .run_config import RunConfig
from .run_state import RunState
from .services import Services


@dataclass(frozen=True)
class AgentFactory:
    """Builds the agent of each task."""

    build: Callable[[Environment[Any]], Agent]
    is_plugin: bool = False

    @classmethod
    def of(cls, config: RunConfig) -> AgentFactory:
        """Raises `InputError` if the run's agent cannot be found or loaded."""
        if config.settings.agent is None or config.rejudging:
            return cls(lambda _: ModelAgent())
        component = registry.find("agent", config.protocol, config.settings.agent)
        agent = component.load()
        if component.is_built_in and issubclass(agent, Baseline):
            return cls(agent)
        return cls(lambda _: agent(), is_plugin=not component.is_built_in)

    def running(self) -> AbstractContextManager[None]:
        """For a block in which the agent's code runs."""
        return users_code() if self.is_plugin else nullcontext()


class RunContext:
    """Building one checks that the run can be played, and calls nobody.

    Args:
        config: How the run is to be played.
        connect: Builds its services, once its settings are known to be sound.
        agents: Who plays, if not the agent that the settings name. A dry run gives a stub.
        state: Where progress and pauses go. A worker passes them on to its coordinator.
        slots: What limits the tasks in play at once. A worker's are its coordinator's.
    """

    def __init__(
        self,
        config: RunConfig,
        connect: Callable[[RunConfig], Services],
        *,
        agents: AgentFactory | None = None,
        state: RunState | None = None,
        slots: AbstractAsyncContextManager[Any] | None = None,
    ) -> None:
        self.config = config
        self.settings = config.settings
        self.protocol = protocol_named(config.protocol)
        for profile in config.profiles().values():
            if self.settings.max_cost is not None and profile.price is None:
                raise InputError(f"--max-cost needs a `price` in the profile of {profile.model}.")
        self.agents = agents or AgentFactory.of(config)
        if not config.rejudging:
            self.protocol.check(self.settings)
        self.services = connect(config)
        budget = None if self.settings.max_cost is None else Budget(self.settings.max_cost)
        self.state = state or RunState(config.run, budget)
        self.slots = slots or anyio.Semaphore(self.settings.tasks_at_once)

    @cached_property
    def prompts(self) -> Prompts:
        return self.config.prompts()
