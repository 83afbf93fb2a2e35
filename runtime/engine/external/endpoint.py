"""The recording endpoint: an HTTP server that takes the place of OpenAI's and Anthropic's for an agent."""

from __future__ import annotations

import asyncio
import secrets
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ...core.calls import Endpoint
from ...errors import CaughtUp, Diverged, Paused
from ...models.passthrough import ROUTES, RawReply, error_reply

MAX_REQUEST_BYTES = 64_000_000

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
        port = _server().server_port
    token = f"driftlab-{secrets.token_urlsafe(24)}"
    _grants[token] = _Grant(loop, forward)
    return Endpoint(f"http://127.0.0.1:{port}/v1", token)


def revoke(endpoint: Endpoint) -> None:
    del _grants[endpoint.api_key]


@cache
def _server() -> ThreadingHTTPServer:
    server = _EndpointServer(("127.0.0.1", 0), _EndpointHandler)
    threading.Thread(target=server.serve_forever, name="driftlab-endpoint", daemon=True).start()
    return server


class _EndpointServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request: object, client_address: object) -> None:
        """An agent that is stopped leaves its connections broken. Its calls are logged all the same."""


class _EndpointHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # headers and body go out in one packet

    def log_message(self, format: str, *args: Any) -> None:
        """The log has every call."""

    def do_POST(self) -> None:
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        granted = _grants.get(bearer) or _grants.get(self.headers.get("x-api-key", ""))
        # Anthropic's clients add /v1 to the address that they are given, and OpenAI's do not.
        route = urlsplit(self.path).path.removeprefix("/v1").removeprefix("/v1")
        length = self.headers.get("content-length", "")
        if granted is None:
            self._refuse(401, "This key belongs to no task that is being played.")
        elif route not in ROUTES:
            self._refuse(404, f"driftlab's endpoint takes only POST to {', '.join(ROUTES)}.")
        elif not length.isdecimal() or int(length) > MAX_REQUEST_BYTES:
            self._refuse(411, f"A request needs a Content-Length of at most {MAX_REQUEST_BYTES:,}.")
        else:
            self._forward(granted, route, self.rfile.read(int(length)))

    def do_GET(self) -> None:
        self._refuse(404, f"driftlab's endpoint takes only POST to {', '.join(ROUTES)}.")

    def _forward(self, granted: _Grant, route: str, body: bytes) -> None:
        try:
            reply = asyncio.run_coroutine_threadsafe(granted.forward(route, body), granted.loop).result()
        except (Exception, CancelledError, Paused, Diverged, CaughtUp) as failure:
            self._refuse(400, f"driftlab has stopped this task: {failure}")
        else:
            self._send(reply)

    def _refuse(self, status: int, message: str) -> None:
        self.close_connection = True  # the request's body may be unread
        self._send(error_reply(status, message))

    def _send(self, reply: RawReply) -> None:
        body = reply.text.encode()
        self.send_response(reply.status)
        self.send_header("content-type", "text/event-stream" if reply.is_stream else "application/json")
        self.send_header("content-length", str(len(body)))
        self.send_header("x-should-retry", "false")  # the gateway has done all retrying
        if self.close_connection:
            self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(body)
