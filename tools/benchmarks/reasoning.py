"""The size of the log when the built-in model agent reasons at length through all branches of `card_fraud`.

Only bytes are measured, so the model is a plain server in this process. It speaks all three wire formats.
"""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from ...eventlog import score
from .bench import DRIFTLAB, Bench, Measurement
from .traffic import words

Json = dict[str, Any]

TARGET = 1.3
CHARACTERS = 32_000
"""Of reasoning in each reply: 8,000 tokens."""


class _Move(NamedTuple):
    tool: str
    arguments: Json


def _chat(move: _Move, **fields: object) -> Json:
    function = {"name": move.tool, "arguments": json.dumps(move.arguments)}
    message = {"tool_calls": [{"id": "call", "type": "function", "function": function}], **fields}
    return {"choices": [{"message": message, "finish_reason": "tool_calls"}]}


def _responses(move: _Move, reasoning: str) -> Json:
    thought = {"type": "reasoning", "id": "thought", "summary": [], "encrypted_content": reasoning}
    call = {"type": "function_call", "call_id": "call", "name": move.tool}
    return {"status": "completed", "output": [thought, call | {"arguments": json.dumps(move.arguments)}]}


def _messages(move: _Move, reasoning: str) -> Json:
    thought = {"type": "thinking", "thinking": reasoning, "signature": "signed"}
    call = {"type": "tool_use", "id": "call", "name": move.tool, "input": move.arguments}
    return {"content": [thought, call], "stop_reason": "tool_use"}


FORMS: dict[str, tuple[str, Callable[[_Move, str], Json]]] = {
    "reasoning_content": ("openai-chat", lambda move, text: _chat(move, reasoning_content=text)),
    "reasoning_details": ("openai-chat", lambda move, text: _chat(move, reasoning_details=[{"text": text}])),
    "think-tags": ("openai-chat", lambda move, text: _chat(move, content=f"<think>{text}</think>")),
    "encrypted_content": ("openai-responses", _responses),
    "thinking": ("anthropic", _messages),
}
"""By where a reply has its reasoning: the wire format, and what writes such a reply."""


def rows(bench: Bench, branch: str = "all") -> Iterator[Measurement]:
    """The distinct text is taken to be the reasoning alone, which errs against the log."""
    model = bench.folder / "reasoner.yaml"
    with _serving() as url:
        for form, (api, _) in FORMS.items():
            log = bench.folder / f"reasoning-{form}.db"
            model.write_text(json.dumps({"model": form, "api": api, "base_url": url}), encoding="utf-8")
            options = ("--model", model, "--episodes", 1, "--branch", branch, "--log", log)
            bench.measure(*DRIFTLAB, "run", "card_fraud", *options)
            stored, distinct = log.stat().st_size, score(log)[0].usage.calls * CHARACTERS
            measure = f"log size, {api} with {form}"
            yield Measurement(measure, "MB", stored / 1e6, "the distinct text", distinct / 1e6, TARGET)


def _move(body: Json) -> _Move:
    """It makes no probes, and approves every case."""
    asked = json.dumps((body.get("messages") or body["input"])[-1])
    if "report_factors" in json.dumps(body["tools"]):
        return _Move("report_factors", {"factors": []})
    if "submit_action_batch" not in asked:
        return _Move("request_next_batch", {})
    actions = [{"context_id": case, "action_id": "approve"} for case in re.findall(r"(case_\d+) \{", asked)]
    return _Move("submit_action_batch", {"actions": actions})


class _Reasoner(BaseHTTPRequestHandler):
    """The model's name says which of `FORMS` to reply in."""

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        body = json.loads(request)
        _, write = FORMS[body["model"]]
        reply = json.dumps(write(_move(body), words(request, CHARACTERS))).encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal is for the figures."""


@contextmanager
def _serving() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Reasoner) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
