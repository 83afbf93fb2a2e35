"""All that a run reaches outside its process: a model for each role, and its protocol's resource."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from ..config.model_profile import ModelProfile
from ..core.caller import Caller
from ..core.protocol import Playthrough, protocol_named
from ..models.rate_limit import Limiter, NewLimiter
from .gateway import Model
from .run_config import RunConfig

if TYPE_CHECKING:
    from ..models.client import ModelClient


class Services:
    """The services of one run. With no arguments but the protocol, there are none."""

    def __init__(
        self,
        protocol: str,
        models: Mapping[str, Model] | None = None,
        resource: AbstractAsyncContextManager[Any] | None = None,
    ) -> None:
        self.models = models or {}
        self.resource: Any = None
        """Set while the services are `opened`."""
        self._protocol = protocol_named(protocol)
        self._unopened = resource or nullcontext()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self._unopened as self.resource:
            yield

    async def consult(self, query: object, caller: Caller, playthrough: Playthrough[Any, Any]) -> Any:
        return await self._protocol.consult(query, caller, playthrough)


class Connections:
    """Builds the real services of one command's runs. Equal profiles share a client, and so its limits."""

    def __init__(self, new_limiter: NewLimiter = Limiter) -> None:
        self._new_limiter = new_limiter
        self._clients: dict[str, ModelClient] = {}
        self._services: list[Services] = []

    def services(self, config: RunConfig) -> Services:
        """Raises `InputError` if a key or a file is missing. Nobody is called."""
        resource = None
        if not config.rejudging:
            resource = protocol_named(config.protocol).resource(config.settings, self._new_limiter)
        models = {role: self._client(profile) for role, profile in config.profiles().items()}
        self._services.append(Services(config.protocol, models, resource))
        return self._services[-1]

    def _client(self, profile: ModelProfile) -> ModelClient:
        from ..models.client import ModelClient  # a run without a model need not load an HTTP library

        key = profile.model_dump_json()
        if key not in self._clients:
            self._clients[key] = ModelClient(profile, self._new_limiter)
        return self._clients[key]

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Within the block, all the services that were built can be called."""
        async with AsyncExitStack() as stack:
            for client in self._clients.values():
                await stack.enter_async_context(client)
            for services in self._services:
                await stack.enter_async_context(services.opened())
            yield
