"""A model server on loopback that costs little, run as a process of its own. It prints its port.

POST /chat/completions   some words and, if the request has tools, a valid move
GET /calls               how many calls came since this was last asked
"""

import hashlib
import socket
import zlib

import msgspec

from .players import Explorer, serve_move

REPLY_CHARACTERS = 300

_LETTERS = (b"eeetttaaooiinnsshrdlcumwf" + b" " * 7) * 8


def words(key: str, characters: int) -> str:
    """Text that depends only on the key."""
    return f"A{hashlib.shake_128(key.encode()).digest(characters - 2).translate(_LETTERS).decode()}."


def _completion(request: bytes, explorer: Explorer) -> bytes:
    """Every call is billed one output token, so that `--max-cost` can count calls."""
    body, checksum = msgspec.json.decode(request), zlib.crc32(request)
    message = {"role": "assistant", "content": words(str(checksum), REPLY_CHARACTERS)}
    if tools := {each["function"]["name"]: each["function"]["parameters"] for each in body.get("tools", ())}:
        name, arguments = (serve_move if "finish" in tools else explorer.move)(tools, body["messages"])
        function = {"name": name, "arguments": msgspec.json.encode(arguments).decode()}
        message["tool_calls"] = [{"id": f"call_{checksum}", "type": "function", "function": function}]
    read = len(request) // 2
    completion = {
        "id": f"mock-{checksum}",
        "object": "chat.completion",
        "created": 0,
        "model": "mock",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": {"prompt_tokens": read, "completion_tokens": 1, "total_tokens": read + 1},
    }
    return msgspec.json.encode(completion)


def main() -> None:
    from aiohttp import (
        web,  # A child's peak memory starts from its parent's, so importing this must be light.
    )

    explorer, calls = Explorer(), 0

    async def complete(request: web.Request) -> web.Response:
        nonlocal calls
        calls += 1
        return web.Response(body=_completion(await request.read(), explorer), content_type="application/json")

    async def count(_: web.Request) -> web.Response:
        nonlocal calls
        counted, calls = calls, 0
        return web.json_response(counted)

    app = web.Application(client_max_size=2**26)
    app.add_routes([web.post("/chat/completions", complete), web.get("/calls", count)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, backlog=4096, access_log=None, print=None)


if __name__ == "__main__":
    main()
