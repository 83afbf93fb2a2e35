"""What all episodes of one run share while it plays."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import anyio

from ...compiler.errors import InputError
from ...prompts import Prompts
from ..config import plugins, registry
from ..core.agent import Baseline, ModelAgent, defines, owns_loop
from ..core.environment import Environment
from ..core.plugin_thread import call_here, call_plugin
from ..core.protocol import protocol_named
from .budget import Budget
from .external.program import Program
from .run_config import RunConfig
from .run_state import RunState
from .services import Services


@dataclass(frozen=True)
class AgentFactory:
    """Builds the agent of each task."""

    build: Callable[[Environment[Any]], Any]
    is_plugin: bool = False
    owns_loop: bool = False

    @classmethod
    def of(cls, config: RunConfig) -> AgentFactory:
        """Raises `InputError` if the run's agent cannot be found or loaded."""
        name, arguments = config.settings.agent, config.settings.agent_args
        if arguments and (name is None or plugins.command_of(name)):
            raise InputError("--agent-arg is for an --agent. A program takes its arguments in its command.")
        if name is None or config.rejudging:
            return cls(lambda _: ModelAgent())
        if command := plugins.command_of(name):
            keys = (profile.key_variable() for profile in config.profiles().values())
            program = Program(command, filter(None, keys))
            return cls(lambda _: program, owns_loop=True)
        component = registry.find("agent", config.protocol, name)
        agent = component.load()
        if not defines(agent, "act") and not defines(agent, "solve"):
            raise InputError(f"{plugins.describe(name)} must be a class with the method `act` or `solve`.")
        component.check_arguments(arguments)
        if component.is_built_in and issubclass(agent, Baseline):
            return cls(partial(agent, **arguments))
        return cls(
            lambda _: agent(**copy.deepcopy(arguments)),  # no two tasks may share a list
            is_plugin=not component.is_built_in,
            owns_loop=owns_loop(agent),
        )

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run the agent's code: a plug-in's on the plug-ins' thread, and a built-in one's here."""
        return await (call_plugin if self.is_plugin else call_here)(function, *arguments)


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
            if self.settings.is_capped and profile.price is None:
                flag = "--max-total-cost" if self.settings.max_cost is None else "--max-cost"
                raise InputError(f"{flag} needs a `price` in the profile of {profile.model}.")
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
