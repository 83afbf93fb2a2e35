"""The HTTP server through which agents reach driftlab: a task's tools, and the recording endpoint.

It listens on loopback, and runs on the engine's event loop for as long as that does. It admits a caller by a
token, which comes as the API key or as the first part of the path.
"""

from __future__ import annotations

import asyncio
import logging
import secrets
import socket
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

import anyio
from aiohttp import web

from ..errors import CaughtUp, Diverged, Paused
from ..models.passthrough import MAX_REQUEST_BYTES, ClientCall, RawReply, error_reply

KEEP_ALIVE_SECONDS = 10
_BACKLOG = 1024

Answer = Callable[[ClientCall], Coroutine[Any, Any, RawReply]]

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
            server = asyncio.run_coroutine_threadsafe(_serve_forever(listener), loop)
            _servers.add(server)  # a loop keeps no strong reference to its tasks
            server.add_done_callback(_servers.discard)
    token = f"driftlab-{secrets.token_hex(24)}"
    _grants[token] = answer
    return f"http://127.0.0.1:{_ports[loop]}", token


def revoke(token: str) -> None:
    del _grants[token]


@asynccontextmanager
async def serving(listener: socket.socket) -> AsyncIterator[None]:
    """Answer on a socket, such as one that listens inside a sandbox, and close it after the block."""
    # An agent that is stopped leaves its connections broken. Its calls are logged all the same.
    silent = logging.Logger(__name__)
    silent.disabled = True
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_route("*", "/{path:.*}", _handle)
    runner = web.AppRunner(app, access_log=None, logger=silent, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        yield
    finally:
        await runner.cleanup()


async def _serve_forever(listener: socket.socket) -> None:
    async with serving(listener):
        await anyio.sleep_forever()


async def _handle(request: web.Request) -> web.StreamResponse:
    first, _, rest = request.path.strip("/").partition("/")
    headers = request.headers
    keys = (headers.get("authorization", "").removeprefix("Bearer "), headers.get("x-api-key"))
    token = next((each for each in (first, *keys) if each and each in _grants), "")
    if not (answer := _grants.get(token)):
        return _whole(error_reply(401, "This key or address belongs to no task that is being played."))
    try:
        data = await request.read()
    except web.HTTPRequestEntityTooLarge:
        data = b""
    call = ClientCall(
        request.method,
        f"/{rest}" if token == first else request.path.rstrip("/"),
        request.rel_url.raw_query_string,
        {name.lower(): ",".join(headers.getall(name)) for name in headers if token not in headers[name]},
        data,
        is_waiting=lambda: request.transport is not None and not request.transport.is_closing(),
    )
    return await _deliver(request, call, asyncio.ensure_future(_reply_to(call, answer)))


async def _reply_to(call: ClientCall, answer: Answer) -> RawReply:
    try:
        return await answer(call)
    except (Exception, asyncio.CancelledError, Paused, Diverged, CaughtUp) as failure:
        return error_reply(400, f"driftlab has stopped this task: {failure}")


async def _deliver(
    request: web.Request, call: ClientCall, answering: asyncio.Future[RawReply]
) -> web.StreamResponse:
    """A reply is saved before any of it is sent. Until then, a client is sent what its parser skips."""
    begun: web.StreamResponse | None = None
    while not (await asyncio.wait([answering], timeout=KEEP_ALIVE_SECONDS))[0]:
        if begun is None:
            begun = web.StreamResponse(headers=_headers(call.is_stream, call.reply_headers))
            await begun.prepare(request)
        await begun.write(b": waiting\n\n" if call.is_stream else b" ")
    reply = answering.result()
    if begun and (reply.status, reply.is_stream) != (200, call.is_stream):
        # It is too late for another status. The client's retry gets this reply at once.
        raise ConnectionAbortedError
    call.is_delivered = call.is_waiting()
    if begun is None:
        return _whole(reply, call.reply_headers)
    await begun.write(reply.text.encode())
    return begun


def _whole(reply: RawReply, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        status=reply.status, body=reply.text.encode(), headers=_headers(reply.is_stream, headers)
    )


def _headers(is_stream: bool, providers: dict[str, str] | None) -> dict[str, str]:
    content_type = "text/event-stream" if is_stream else "application/json"
    return {**(providers or {}), "content-type": content_type, "x-should-retry": "false"}  # we have retried
