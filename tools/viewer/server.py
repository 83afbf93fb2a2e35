"""The viewer's web server. It listens on 127.0.0.1 alone, and only ever reads.

It answers only `GET` and `HEAD`, and refuses any `Host` but this machine. It has no login, but on Linux
it answers no other user.
"""

from __future__ import annotations

import os
import re
import socketserver
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from ...compiler import InputError
from ...eventlog import LogError
from .cache import load_page, page_file, save_page
from .log_index import LogIndex, NotFound, Paths, Snapshot

_HOST = "127.0.0.1"
# A foreign site can point its own name at this address, but the browser then sends that name.
# Any port will do, since a tunnel may arrive on another.
_OWN_NAME = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_ASSETS = {"/style.css": "text/css", "/follow.js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Viewer(ThreadingHTTPServer):
    """A web server for the pages of some logs, at `url`. Call `serve_forever`, in a `with` block.

    Args:
        logs: The paths of the logs to show. They are only read, and may still be being written.
        port: The port on 127.0.0.1. The default, 0, picks a free one.
        wait: Accept a log that does not exist yet. The pages say so, and fill in once it does.
        cache: A folder in which to keep pages of scores, so that the next viewer of the same logs starts at
            once. By default, nothing is kept on disk.

    Raises:
        LogError: One of `logs` is not a log.
        InputError: The port cannot be used.
    """

    allow_reuse_address = sys.platform != "win32"  # there it would take a port that is in use

    def __init__(
        self, logs: Paths, port: int = 0, *, wait: bool = False, cache: str | os.PathLike[str] | None = None
    ) -> None:
        self._index = LogIndex(logs, wait=wait)
        self._cache = Path(cache) if cache else None
        self._one_at_a_time = threading.Lock()  # neither the caches nor matplotlib can be shared
        try:
            super().__init__((_HOST, port), _Handler)
        except OSError as error:
            raise InputError(f"Port {port} cannot be used: {error.strerror}. Choose another.") from None

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.server_address[1]}/"

    def server_bind(self) -> None:
        socketserver.TCPServer.server_bind(self)  # HTTPServer would also look up a host name

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """The pages show the hidden truth, which a log's own permissions would keep from other users."""
        ports = [f"{port:04X}" for port in (client_address[1], self.server_address[1])]
        tables = (path.read_text() for path in Path("/proc/net").glob("tcp*"))
        for _, near, far, _, _, _, _, user, *_ in map(str.split, "".join(tables).splitlines()):
            if [near[-4:], far[-4:]] == ports and int(user) not in (os.geteuid(), 0):
                return False
        return True

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a reader who moved on
            super().handle_error(request, client_address)

    def page(self, path: str, query: str) -> tuple[HTTPStatus, str]:
        file = self._cache and page_file(self._cache, self._index.paths, path, query)
        if file and (html := load_page(file)):
            return HTTPStatus.OK, html
        with self._one_at_a_time, self._index.open() as snapshot:
            status, html = _made(snapshot, path, query)
            if file and status == HTTPStatus.OK and not (snapshot.problems or snapshot.is_running):
                save_page(file, html)
            return status, html


def _made(snapshot: Snapshot, path: str, query: str) -> tuple[HTTPStatus, str]:
    from .routes import PageRequest, page  # it imports the runtime, which takes longer than a saved page

    request = PageRequest(snapshot, path, dict(parse_qsl(query)))
    try:
        return HTTPStatus.OK, page(request)
    except NotFound as missing:
        return HTTPStatus.NOT_FOUND, request.render("problem", title="Not found", message=str(missing))
    except (LogError, InputError) as error:
        text = request.render("problem", title="The log cannot be read", message=str(error))
        return HTTPStatus.INTERNAL_SERVER_ERROR, text


class _Handler(BaseHTTPRequestHandler):
    timeout = 60

    def do_GET(self) -> None:
        assert isinstance(self.server, Viewer)
        path, _, query = self.path.partition("?")
        if not _OWN_NAME.fullmatch(",".join(self.headers.get_all("Host", []))):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", f"Open the viewer at {self.server.url}\n")
        elif self.command not in ("GET", "HEAD"):
            self._send(HTTPStatus.METHOD_NOT_ALLOWED, "text/plain", "The viewer is read-only.\n")
        elif path in _ASSETS:
            self._send(HTTPStatus.OK, _ASSETS[path], Path(__file__).with_name(path[1:]).read_text("utf-8"))
        else:
            status, html = self.server.page(path, query)
            self._send(status, "text/html", html)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body), "Allow": "GET, HEAD"}
        for name, value in (_HEADERS | own).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A page that follows a log asks every few seconds, which would flood the terminal."""
