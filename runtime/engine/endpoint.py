"""What an agent or a method reaches over HTTP: the recording endpoint, and for a program its tools."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from ...eventlog.encoding import encode, made_safe
from ...eventlog.messages import Reply, Request
from ..config.model_profile import ModelProfile
from ..config.settings import EXTRA_ROLE
from ..core.agent import Task
from ..core.caller import Endpoint
from ..errors import ServiceError
from ..models import passthrough
from ..models.passthrough import MAX_REQUEST_BYTES, ClientCall, RawReply, error_reply
from ..models.providers.base import Json, decode
from ..models.truncation import estimated_tokens
from . import mcp

_COUNTING_ROUTES = ("/messages/count_tokens", "/responses/input_tokens")


class ForwardingTarget(Protocol):
    def forward(self, role: str, request: Request, call: ClientCall) -> asyncio.Future[Reply]: ...

    def fail(self, failure: BaseException) -> None: ...


class _Purchase(NamedTuple):
    """A call as it was `first` made, and the `latest` request for its reply, which may be a retry."""

    first: ClientCall
    latest: ClientCall
    reply: asyncio.Future[Reply]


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
        self._purchases: list[_Purchase] = []
        """The latest, and those whose reply no client has."""
        self._refusal = ""
        """Why the latest request for a model was not passed on, if it was not."""

    def direct_to(self, gateway: ForwardingTarget) -> None:
        self.gateway, self._purchases, self._refusal = gateway, [], ""

    def why_unserved(self, *, has_given_up: bool) -> str:
        """Why the caller lacked a reply through no fault of its own, if it did.

        One that plays on may have chosen not to wait, unless the provider held the call up.
        """
        for first, latest, _ in self._purchases:
            if not latest.is_delivered and (first.was_held_up or (has_given_up and first.is_live)):
                return f"the {self._role} stopped waiting for a slow or throttled reply. A resume has it"
        return self._refusal if has_given_up else ""

    @property
    def endpoint(self) -> Endpoint:
        """The server starts when it is first needed, from any thread."""
        from . import loopback

        address, token = self._granted = self._granted or loopback.grant(self._loop, self._answer)
        return Endpoint(f"{address}/v1", token)

    @property
    def is_in_use(self) -> bool:
        return self._granted is not None

    def close(self) -> None:
        if self._granted:
            from . import loopback

            loopback.revoke(self._granted[1])
            self._granted = None

    async def _answer(self, call: ClientCall) -> RawReply:
        # Anthropic's clients add /v1 to the address that they are given, and OpenAI's do not.
        route = call.path.removeprefix("/v1").removeprefix("/v1")
        is_for_tools = self.task is not None and route == "/mcp"
        if call.method != "POST":
            is_listing = call.method == "GET" and route.split("/")[:2] == ["", "models"]
            return self._models(route) if is_listing else error_reply(405, "This route takes only POST.")
        if not is_for_tools and route not in (*passthrough.ROUTES, *_COUNTING_ROUTES):
            return self._refuse(404, f"it offers {', '.join(passthrough.ROUTES)}, and not {route[:80]}")
        if self.gateway is None:
            return error_reply(400, "The endpoint takes calls only while driftlab is waiting for your code.")
        try:
            body = made_safe(decode(call.data))
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            return self._refuse(400, f"the body is not a JSON object of at most {MAX_REQUEST_BYTES:,} bytes")
        if self.task and is_for_tools:
            return await mcp.answer(self.task, body)
        if route in _COUNTING_ROUTES:
            return RawReply(
                200, encode({"input_tokens": estimated_tokens(call.data.decode(errors="replace"))}).decode()
            )
        self._refusal, call.is_stream = "", bool(body.get("stream"))
        reply = await asyncio.shield(self._buy(self.gateway, route, body, call))
        return passthrough.response_to(route, body, reply.message)

    def _refuse(self, status: int, why: str) -> RawReply:
        self._refusal = f"driftlab's endpoint refused a call of the {self._role}: {why}."
        return error_reply(status, self._refusal)

    def _models(self, route: str) -> RawReply:
        """The run's models, or the one that is asked for, in a form that both kinds of client read."""
        names = [profile.model for role, profile in self._profiles.items() if role == self._role]
        names += (role.removeprefix(EXTRA_ROLE) for role in self._profiles if role.startswith(EXTRA_ROLE))
        asked = route.removeprefix("/models").lstrip("/")
        common = {"object": "model", "type": "model", "created": 0, "owned_by": "driftlab"}
        models = [{"id": name, "display_name": name, **common} for name in ([asked] if asked else names)]
        listing = models[0] if asked else {"object": "list", "data": models, "has_more": False}
        return RawReply(200, encode(listing).decode())

    def _buy(
        self, gateway: ForwardingTarget, route: str, body: Json, call: ClientCall
    ) -> asyncio.Future[Reply]:
        """A client's retry gets the call that it gave up on. A fresh request is another sample."""
        alike = [each for each in self._purchases if each.first.data == call.data]
        retried = [each for each in alike if each.latest.is_abandoned] or (
            alike[-1:] if call.is_retry else []
        )
        if retried:
            purchase = retried[0]._replace(latest=call)
            call.reply_headers = purchase.first.reply_headers
            self._purchases.remove(retried[0])
        else:
            try:
                role = self._role_for(route, body.get("model"))
            except ServiceError as error:
                gateway.fail(error)  # no reply could have avoided this, so it must not be scored
                raise
            purchase = _Purchase(call, call, gateway.forward(role, passthrough.as_request(route, body), call))
        self._purchases = [*(each for each in self._purchases if not each.latest.is_delivered), purchase]
        return purchase.reply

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
