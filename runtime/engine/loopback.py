"""The one HTTP server through which agents reach driftlab: a task's tools, and the recording endpoint.

It listens on loopback, and runs on the engine's event loop for as long as that does. It admits a caller by a
token, which comes as the API key or as the first part of the path.
"""

from __future__ import annotations

import asyncio
import logging
import secrets
import socket
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any
from weakref import WeakKeyDictionary

import anyio
from aiohttp import web

from ..errors import CaughtUp, Diverged, Paused
from ..models.passthrough import ROUTES, RawReply, error_reply

MAX_REQUEST_BYTES = 64_000_000
_BACKLOG = 1024

Answer = Callable[[str, bytes], Coroutine[Any, Any, RawReply]]
"""Answers one POST, given its path and its body."""

_grants: dict[str, Answer] = {}
_ports: WeakKeyDictionary[asyncio.AbstractEventLoop, int] = WeakKeyDictionary()
_servers: set[Future[None]] = set()
_starting = threading.Lock()


def grant(loop: asyncio.AbstractEventLoop, answer: Answer) -> tuple[str, str]:
    """The server's address, and a new token. Requests that bear it go to `answer`, which runs on `loop`."""
    with _starting:
        if loop not in _ports:
            listener = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
            _ports[loop] = listener.getsockname()[1]
            server = asyncio.run_coroutine_threadsafe(_serve(listener), loop)
            _servers.add(server)  # a loop keeps no strong reference to its tasks
            server.add_done_callback(_servers.discard)
    token = f"driftlab-{secrets.token_urlsafe(24)}"
    _grants[token] = answer
    return f"http://127.0.0.1:{_ports[loop]}", token


def revoke(token: str) -> None:
    del _grants[token]


async def _serve(listener: socket.socket) -> None:
    # An agent that is stopped leaves its connections broken. Its calls are logged all the same.
    silent = logging.Logger(__name__)
    silent.disabled = True
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_route("*", "/{path:.*}", _handle)
    runner = web.AppRunner(app, access_log=None, logger=silent, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        await anyio.sleep_forever()
    finally:
        await runner.cleanup()


async def _handle(request: web.Request) -> web.Response:
    reply = await _reply_to(request)
    return web.Response(
        status=reply.status,
        body=reply.text.encode(),
        content_type="text/event-stream" if reply.is_stream else "application/json",
        headers={"x-should-retry": "false"},  # the gateway has done all retrying
    )


async def _reply_to(request: web.Request) -> RawReply:
    if request.method != "POST":
        return error_reply(405, f"driftlab's endpoint takes only POST to {', '.join(ROUTES)}.")
    first, _, rest = request.path.strip("/").partition("/")
    keys = (
        request.headers.get("authorization", "").removeprefix("Bearer "),
        request.headers.get("x-api-key"),
    )
    token = next((each for each in (first, *keys) if each and each in _grants), "")
    if not (answer := _grants.get(token)):
        return error_reply(401, "This key or address belongs to no task that is being played.")
    try:
        body = await request.read()
    except web.HTTPRequestEntityTooLarge:
        return error_reply(413, f"A request may have at most {MAX_REQUEST_BYTES:,} bytes.")
    path = f"/{rest}" if token == first else request.path
    try:
        return await answer(path, body)
    except (Exception, asyncio.CancelledError, Paused, Diverged, CaughtUp) as failure:
        return error_reply(400, f"driftlab has stopped this task: {failure}")
