"""The recording endpoint: an HTTP server that takes the place of OpenAI's and Anthropic's for an agent."""

from __future__ import annotations

import asyncio
import logging
import secrets
import socket
import threading
from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any, NamedTuple

from aiohttp import web

from ...core.calls import Endpoint
from ...core.crossing import on_loop
from ...errors import CaughtUp, Diverged, Paused
from ...models.passthrough import ROUTES, RawReply, error_reply

MAX_REQUEST_BYTES = 64_000_000

_BACKLOG = 1024
_NO_SUCH_ROUTE = error_reply(404, f"driftlab's endpoint takes only POST to {', '.join(ROUTES)}.")

Forward = Callable[[str, bytes], Coroutine[Any, Any, RawReply]]
"""Makes one call, given its route and its body."""


class _Grant(NamedTuple):
    loop: asyncio.AbstractEventLoop
    forward: Forward


_grants: dict[str, _Grant] = {}
_starting = threading.Lock()


def grant(loop: asyncio.AbstractEventLoop, forward: Forward) -> Endpoint:
    """A new token. Until it is revoked, calls that bear it go to `forward`, which runs on `loop`."""
    with _starting:
        port = _port()
    token = f"driftlab-{secrets.token_urlsafe(24)}"
    _grants[token] = _Grant(loop, forward)
    return Endpoint(f"http://127.0.0.1:{port}/v1", token)


def revoke(endpoint: Endpoint) -> None:
    del _grants[endpoint.api_key]


@cache
def _port() -> int:
    """Start the server. It has a thread of its own, since it outlives the event loop of any run."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
    threading.Thread(target=_serve, args=(listener,), name="driftlab-endpoint", daemon=True).start()
    return listener.getsockname()[1]


def _serve(listener: socket.socket) -> None:
    # An agent that is stopped leaves its connections broken. Its calls are logged all the same.
    silent = logging.Logger(__name__)
    silent.disabled = True
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_route("*", "/{path:.*}", _handle)
    runner = web.AppRunner(app, access_log=None, logger=silent)
    loop = asyncio.new_event_loop()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.SockSite(runner, listener, backlog=_BACKLOG).start())
    loop.run_forever()


async def _handle(request: web.Request) -> web.Response:
    reply = await _reply_to(request)
    return web.Response(
        status=reply.status,
        body=reply.text.encode(),
        content_type="text/event-stream" if reply.is_stream else "application/json",
        headers={"x-should-retry": "false"},  # the gateway has done all retrying
    )


async def _reply_to(request: web.Request) -> RawReply:
    bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
    granted = _grants.get(bearer) or _grants.get(request.headers.get("x-api-key", ""))
    # Anthropic's clients add /v1 to the address that they are given, and OpenAI's do not.
    route = request.path.removeprefix("/v1").removeprefix("/v1")
    if request.method != "POST":
        return _NO_SUCH_ROUTE
    if granted is None:
        return error_reply(401, "This key belongs to no task that is being played.")
    if route not in ROUTES:
        return _NO_SUCH_ROUTE
    try:
        body = await request.read()
    except web.HTTPRequestEntityTooLarge:
        return error_reply(413, f"A request may have at most {MAX_REQUEST_BYTES:,} bytes.")
    try:
        return await on_loop(granted.loop, granted.forward(route, body))
    except (Exception, asyncio.CancelledError, Paused, Diverged, CaughtUp) as failure:
        return error_reply(400, f"driftlab has stopped this task: {failure}")
