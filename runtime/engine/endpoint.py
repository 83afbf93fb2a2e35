"""What an agent or a method reaches over HTTP: the recording endpoint, and for a program its tools."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Protocol

from ...eventlog.encoding import made_safe
from ...eventlog.messages import Reply, Request
from ..config.model_profile import ModelProfile
from ..config.settings import EXTRA_ROLE
from ..core.agent import Task
from ..core.caller import Endpoint
from ..errors import ServiceError
from ..models import passthrough
from ..models.passthrough import RawReply, error_reply
from ..models.providers.base import decode
from . import mcp


class ForwardingTarget(Protocol):
    async def forward(self, role: str, request: Request) -> Reply: ...

    def fail(self, failure: BaseException) -> None: ...


class Access:
    """One token of the loopback server, and where its requests go for now.

    The token outlives each gateway, so that a plug-in can build its client once.

    Args:
        profiles: The run's models, by role.
        role: Who makes the calls, unless one names an extra model.
    """

    def __init__(self, profiles: Mapping[str, ModelProfile], role: str) -> None:
        self.gateway: ForwardingTarget | None = None
        self.task: Task | None = None
        self._profiles = profiles
        self._role = role
        self._loop = asyncio.get_running_loop()
        self._granted: tuple[str, str] | None = None

    @property
    def endpoint(self) -> Endpoint:
        address, token = self._grant()
        return Endpoint(f"{address}/v1", token)

    @property
    def mcp_url(self) -> str:
        return "/".join((*self._grant(), "mcp"))

    def _grant(self) -> tuple[str, str]:
        """The server starts when it is first needed, from any thread."""
        from . import loopback

        self._granted = self._granted or loopback.grant(self._loop, self._answer)
        return self._granted

    @property
    def is_in_use(self) -> bool:
        return self._granted is not None

    def close(self) -> None:
        if self._granted:
            from . import loopback

            loopback.revoke(self._granted[1])
            self._granted = None

    async def _answer(self, path: str, data: bytes) -> RawReply:
        # Anthropic's clients add /v1 to the address that they are given, and OpenAI's do not.
        route = path.removeprefix("/v1").removeprefix("/v1")
        if route not in passthrough.ROUTES and not (self.task and route == "/mcp"):
            return error_reply(
                404, f"driftlab's endpoint takes only POST to {', '.join(passthrough.ROUTES)}."
            )
        if self.gateway is None:
            return error_reply(400, "The endpoint takes calls only while driftlab is waiting for your code.")
        try:
            body = made_safe(decode(data))
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            return error_reply(400, "The request's body is not a JSON object.")
        if self.task and route == "/mcp":
            return await mcp.answer(self.task, body)
        try:
            role = self._role_for(route, body.get("model"))
        except ServiceError as error:
            self.gateway.fail(error)  # no reply could have avoided this, so it must not be scored
            raise
        reply = await self.gateway.forward(role, passthrough.as_request(route, body))
        return passthrough.response_to(route, body, reply.message)

    def _role_for(self, route: str, model: object) -> str:
        """Raises `ServiceError` if the run has no model that can take the call."""
        role = self._extra_named(route, model) or self._role
        if route == passthrough.EMBEDDINGS and role == self._role:
            raise ServiceError(
                f"the {role} asked for embeddings from {model!r:.80}, and the run has no such model. "
                "Give its profile with --extra-model."
            )
        if role in self._profiles and not passthrough.serves(self._profiles[role], route):
            profile = self._profiles[role]
            raise ServiceError(
                f"the {self._role} called {route}, but {profile.model} has `api: {profile.api}`. "
                "Calls are passed on in their own format, so give a profile that speaks it."
            )
        return role

    def _extra_named(self, route: str, model: object) -> str | None:
        """The role of the extra model that a request names, by its file or else by its `model`."""
        extras = {role: profile for role, profile in self._profiles.items() if role.startswith(EXTRA_ROLE)}
        if f"{EXTRA_ROLE}{model}" in extras:
            return f"{EXTRA_ROLE}{model}"
        # Two profiles can have one `model`: local servers take any name, or only their settings differ.
        own = self._profiles.get(self._role)
        if own and own.model == model and route != passthrough.EMBEDDINGS:
            return None
        return next((role for role, profile in extras.items() if profile.model == model), None)
