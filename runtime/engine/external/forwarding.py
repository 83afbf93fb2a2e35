"""Passing the calls that reach the recording endpoint on to the gateway."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Protocol

from ....eventlog.encoding import made_safe
from ....eventlog.messages import Reply, Request
from ...config.model_profile import ModelProfile
from ...config.settings import EXTRA_ROLE
from ...core.calls import Endpoint
from ...errors import ServiceError
from ...models import passthrough
from ...models.passthrough import RawReply
from ...models.providers.base import decode


class ForwardingTarget(Protocol):
    async def forward(self, role: str, request: Request) -> Reply: ...

    def fail(self, failure: BaseException) -> None: ...


class Forwarder:
    """One token of the endpoint, and the gateway that its calls go to for now.

    The token outlives each gateway, so that a plug-in can build its client once.

    Args:
        profiles: The run's models, by role.
        role: Who makes the calls, unless one names an extra model.
    """

    def __init__(self, profiles: Mapping[str, ModelProfile], role: str) -> None:
        self.target: ForwardingTarget | None = None
        self._profiles = profiles
        self._role = role
        self._loop = asyncio.get_running_loop()
        self._endpoint: Endpoint | None = None

    @property
    def endpoint(self) -> Endpoint:
        """The server starts when this is first asked for, from any thread."""
        from . import endpoint

        if self._endpoint is None:
            self._endpoint = endpoint.grant(self._loop, self._forward)
        return self._endpoint

    @property
    def is_in_use(self) -> bool:
        return self._endpoint is not None

    def close(self) -> None:
        if self._endpoint is not None:
            from . import endpoint

            endpoint.revoke(self._endpoint)
            self._endpoint = None

    async def _forward(self, route: str, data: bytes) -> RawReply:
        if self.target is None:
            return passthrough.error_reply(
                400, "The endpoint takes calls only while driftlab is waiting for your code."
            )
        try:
            body = made_safe(decode(data))
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            return passthrough.error_reply(400, "The request's body is not a JSON object.")
        try:
            role = self._role_for(route, body.get("model"))
        except ServiceError as error:
            self.target.fail(error)  # no reply could have avoided this, so it must not be scored
            raise
        reply = await self.target.forward(role, passthrough.as_request(route, body))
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
