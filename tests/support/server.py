"""A scripted model server on loopback that speaks all three wire formats, streaming or not.

    with ModelServer(lambda seen: Call("answer", {"text": seen.last.text})) as server:
        profile = server.profile(tmp_path, api="anthropic", stream=True)

A script returns text, a `Call`, a list of calls, an `Answer`, a `Raw` response or a `Fault`. Each request
has a thread of its own, so a script holds its reply back by waiting, as on `server.closing`.
Like a real provider, the server answers 400 to a history with malformed or unanswered tool calls.
"""

import json
import random
import re
import socket
import sys
import threading
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.support.wires import ROUTES, WIRES, Answer, Call, Said, Usage

__all__ = ["APIS", "Answer", "Call", "Fault", "ModelServer", "Raw", "Said", "Seen", "Usage", "in_turn"]

APIS = tuple(WIRES)
MOST_FAULTS_IN_A_ROW = 3

Fault = Enum(
    "Fault", "THROTTLED SERVER_ERROR OVERLOADED ERROR_IN_200 EMPTY_200 BROKEN_STREAM BROKEN_JSON DROPPED"
)
"""The ways in which an attempt can fail and be worth another."""


@dataclass(frozen=True)
class Raw:
    """An HTTP response as given. `body` is bytes, text, a dict for JSON, or a list of stream events."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    missing_bytes: int = 0
    """The connection is closed this many bytes short of the length that was promised."""


@dataclass(frozen=True)
class Seen:
    """A request, whatever its wire format. Header names are in lower case; `tools` holds names."""

    api: str
    path: str
    headers: dict
    body: dict
    messages: list
    tools: list

    @property
    def model(self):
        return self.body["model"]

    @property
    def last(self):
        return self.messages[-1]

    @property
    def text(self):
        return "\n\n".join(message.text for message in self.messages)


def in_turn(*replies):
    """A script that gives these replies one after another, and then repeats the last."""
    remaining = iter(replies)
    return lambda seen: next(remaining, replies[-1])


class ModelServer:
    """`requests` holds every attempt, `answered` those that the script answered, `injected` the faults.

    `faults` is the share of attempts that fail. Which ones do depends on `seed`, the request and how often
    it was tried, not on timing. `latency` holds every reply back by that many seconds.
    """

    def __init__(self, script, *, faults=0.0, seed=0, latency=0.0):
        self.script, self.faults, self.seed, self.latency = script, faults, seed, latency
        self.requests, self.answered, self.injected = [], [], []
        self.embedded = []
        self.closing = threading.Event()
        self._tries, self._streak, self._lock = Counter(), Counter(), threading.Lock()
        self._errors = []
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner, self._http.connections = self, set()
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *raised):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._http.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._errors:
            raise self._errors[0]

    def profile(self, folder, name="m", **settings):
        """Write NAME.yaml, a profile of the model `name` on this server, and return its path."""
        path = folder / f"{name}.yaml"
        path.write_text(yaml.safe_dump({"model": name, "base_url": self.url, **settings}), encoding="utf-8")
        return path

    def respond(self, path, headers, data):
        if path.endswith("/embeddings"):
            return self._embeddings(json.loads(data))
        api = ROUTES.get(path.partition("?")[0].rpartition("/")[2])
        if api is None:
            return Raw(404, {"error": {"message": "no such route"}})
        wire = WIRES[api]
        try:
            body = json.loads(data)
            seen = Seen(api, path, headers, body, list(wire.messages(body)), wire.tools(body))
            _check_calls(seen.messages)
        except (ValueError, KeyError) as error:
            return Raw(400, wire.error("invalid_request_error", repr(error)))
        self.requests.append(seen)
        reply = self._draw_fault(data) or self._run_script(seen)
        self.closing.wait(self.latency)
        if isinstance(reply, Fault):
            return _faulty(reply, seen)
        if isinstance(reply, Raw):
            return reply
        self.answered.append(seen)
        return Raw(200, _body(reply, seen))

    def _embeddings(self, body):
        """Counts of hashed words, so that texts which share words are near each other."""
        self.embedded.append(body)
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        data = []
        for index, text in enumerate(texts):
            buckets = [zlib.crc32(word.encode()) % 32 for word in text.split()]
            data.append({"index": index, "embedding": [float(buckets.count(each)) for each in range(32)]})
        return Raw(200, {"data": data, "usage": {"prompt_tokens": sum(len(text.split()) for text in texts)}})

    def _run_script(self, seen):
        try:
            return self.script(seen)
        except Exception as error:
            self._errors.append(error)
            return Raw(400, {"error": {"message": f"the script raised {error!r}"}})

    def _draw_fault(self, data):
        if not self.faults:
            return None
        with self._lock:
            self._tries[data] += 1
            rng = random.Random(f"{self.seed}/{self._tries[data]}/".encode() + data)
            if rng.random() >= self.faults or self._streak[data] == MOST_FAULTS_IN_A_ROW:
                self._streak[data] = 0
                return None
            self._streak[data] += 1
            self.injected.append(rng.choice(list(Fault)))
            return self.injected[-1]


def _check_calls(messages):
    used, waiting = set(), set()
    for message in messages:
        if message.role == "tool":
            waiting.remove(message.call_id)
        elif waiting:
            break
        for call in message.calls:
            well_formed = all(re.fullmatch(r"[\w-]{1,64}", word, re.A) for word in (call.id, call.name))
            if not well_formed or call.id in used or not isinstance(call.arguments, dict):
                raise ValueError("a tool call is malformed, or its id is not unique")
            used.add(call.id)
            waiting.add(call.id)
    if waiting:
        raise ValueError("a tool call has no result")


def _body(reply, seen):
    if isinstance(reply, str):
        reply = Answer(reply)
    elif not isinstance(reply, Answer):
        reply = Answer(calls=[reply] if isinstance(reply, Call) else reply)
    calls = [
        replace(call, id=f"call_{len(seen.messages)}_{index}") if call.id is None else call
        for index, call in enumerate(reply.calls)
    ]
    written = len(reply.text) + len(reply.reasoning) + sum(len(call.text) for call in calls)
    answer = replace(
        reply, calls=calls, usage=reply.usage or Usage(len(seen.text) // 4 + 1, written // 4 + 1)
    )
    wire = WIRES[seen.api]
    return (
        list(wire.events(answer, seen.model)) if seen.body.get("stream") else wire.whole(answer, seen.model)
    )


def _faulty(fault, seen):
    error, soon = WIRES[seen.api].error, {"retry-after-ms": "5", "retry-after": "1"}
    lost = _body("This reply never arrives whole.", seen)
    overloaded = error("overloaded_error", "Overloaded")
    streams = isinstance(lost, list)
    return {
        Fault.THROTTLED: Raw(429, error("rate_limit_exceeded", "Slow down"), soon),
        Fault.SERVER_ERROR: Raw(502, "<html><h1>Bad Gateway</h1></html>", soon),
        Fault.OVERLOADED: Raw(529, overloaded, soon),
        Fault.ERROR_IN_200: Raw(200, [lost[0], overloaded] if streams else overloaded),
        Fault.EMPTY_200: Raw(200, _body(Answer(usage=Usage(0, 0)), seen)),
        Fault.BROKEN_STREAM: Raw(200, lost[:2]) if streams else Raw(200, lost, missing_bytes=20),
        Fault.BROKEN_JSON: Raw(
            200, [lost[0], '{"cut": "o', *lost[1:]] if streams else json.dumps(lost)[:-20]
        ),
        Fault.DROPPED: None,
    }[fault]


def _encode(body):
    if isinstance(body, list):
        return "text/event-stream", "".join(map(_event, body)).encode()
    text = json.dumps(body) if isinstance(body, dict) else body
    return "application/json", text.encode() if isinstance(text, str) else text


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class _Http(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # a client that was killed is no fault of ours
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_CONNECT(self):
        """As a proxy, it opens no tunnel, and asks for a password."""
        self.send_error(407)

    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        raw = self.server.owner.respond(self.path, headers, data)
        if raw is None or raw.missing_bytes:
            self.close_connection = True
        if raw is None:
            return
        kind, body = _encode(raw.body)
        self.send_response(raw.status)
        for name, value in {"content-type": kind, "content-length": len(body), **raw.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) - raw.missing_bytes])

    def log_message(self, *arguments):
        pass
