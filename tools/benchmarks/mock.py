"""A model server on loopback that costs little, run as a process of its own. It prints its port.

POST /talk/SECONDS/chat/completions   some words after a wait; the request is hashed, and never parsed
POST /play/chat/completions           a valid move in the explore or the serve starter
POST /bundled/chat/completions        some words and a valid move in `adaexplore` or a retail stream
POST /calls                           how many calls came since this was last asked, and their bytes
"""

from __future__ import annotations

import asyncio
import re
import socket
import zlib
from typing import Any

import msgspec
from aiohttp import web

from .players import Explorer, retail_move
from .traffic import REPLY_CHARACTERS, words

_PROBE = {"air_heat": 25, "soil_heat": 20, "dry_days": 9, "soil_water": 30}


class Mock:
    def __init__(self) -> None:
        self._calls = self._request_bytes = self._reply_bytes = 0
        self._explorer = Explorer()

    async def talk(self, request: web.Request) -> web.Response:
        text = words(str(zlib.crc32(await request.read())), REPLY_CHARACTERS)
        await asyncio.sleep(float(request.match_info["seconds"]))
        return self._reply(request, {"content": text})

    async def play(self, request: web.Request) -> web.Response:
        body = msgspec.json.decode(await request.read())
        move = _starter_move({tool["function"]["name"] for tool in body["tools"]}, body["messages"])
        call = _tool_call(f"call_{len(body['messages'])}", *move)
        return self._reply(request, {"content": None, "tool_calls": [call]})

    async def bundled(self, request: web.Request) -> web.Response:
        data = await request.read()
        body, checksum = msgspec.json.decode(data), zlib.crc32(data)
        tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body["tools"]}
        messages = body["messages"]
        move = retail_move(messages) if "finish" in tools else self._explorer.move(tools, messages)
        text, call = words(str(checksum), REPLY_CHARACTERS), _tool_call(f"call_{checksum}", *move)
        return self._reply(request, {"content": text, "tool_calls": [call]})

    async def calls(self, _: web.Request) -> web.Response:
        counts = (self._calls, self._request_bytes, self._reply_bytes)
        self._calls = self._request_bytes = self._reply_bytes = 0
        return web.json_response(counts)

    def _reply(self, request: web.Request, message: dict[str, Any]) -> web.Response:
        """Every call is billed one output token, so that `--max-cost` can count calls."""
        self._calls += 1
        completion = {
            "id": f"mock-{self._calls}",
            "object": "chat.completion",
            "created": 0,
            "model": "mock",
            "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 1, "total_tokens": 1001},
        }
        body = msgspec.json.encode(completion)
        self._request_bytes += request.content_length or 0
        self._reply_bytes += len(body)
        return web.Response(body=body, content_type="application/json")


def _tool_call(call_id: str, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    function = {"name": name, "arguments": msgspec.json.encode(arguments).decode()}
    return {"id": call_id, "type": "function", "function": function}


def _starter_move(tools: set[str], messages: list[dict[str, Any]]) -> tuple[str, dict[str, Any]]:
    last = messages[-1]
    if "finish" in tools:
        return ("finish", {}) if last["role"] == "tool" else ("read_docs", {})
    if "report_factors" in tools:
        return "report_factors", {"factors": [{"field": "dry_days", "direction": "rising"}]}
    if cases := re.findall(r"^(case_\d+) \{", last["content"], re.MULTILINE):
        return "submit_action_batch", {"actions": [{"context_id": c, "action_id": "drip"} for c in cases]}
    probes = [{"values": _PROBE | {"humidity": (len(messages) + 25 * index) % 100}} for index in range(4)]
    return "probe_batch", {"probes": probes}


def main() -> None:
    mock, app = Mock(), web.Application(client_max_size=2**26)
    app.router.add_post("/talk/{seconds}/chat/completions", mock.talk)
    app.router.add_post("/play/chat/completions", mock.play)
    app.router.add_post("/bundled/chat/completions", mock.bundled)
    app.router.add_post("/calls", mock.calls)
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, backlog=4096, access_log=None, print=None)


if __name__ == "__main__":
    main()
