"""A task's tools over MCP's Streamable HTTP.

A server with a fixed list of tools needs little of the protocol: each request is one JSON-RPC message and
gets one back, with no session and no stream. That serves both the revisions that begin with `initialize`, and
the later ones that begin with `server/discover`.
"""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

from ...eventlog.encoding import encode
from ..core.agent import Task
from ..models.passthrough import RawReply
from ..models.providers.base import Json, arguments_text

_HANDSHAKE_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_LATER_REVISIONS = ("2026-07-28",)
_NOT_CACHED = {"ttlMs": 0, "cacheScope": "private"}
_HARMLESS = {"destructiveHint": False, "openWorldHint": False}
"""Tools act only on a simulation. Unless they say so, an unattended agent may refuse to call them."""
_INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMS = -32600, -32601, -32602


async def answer(task: Task, message: Json) -> RawReply:
    if "id" not in message:  # a notification
        return RawReply(202, "")
    outcome = await _outcome(task, message.get("method"), message.get("params") or {})
    return RawReply(200, encode({"jsonrpc": "2.0", "id": message["id"], **outcome}).decode())


async def _outcome(task: Task, method: object, params: Any) -> Json:
    if not isinstance(params, dict):
        return _error(_INVALID_REQUEST, "`params` must be an object.")
    match method:
        case "initialize":
            asked = params.get("protocolVersion")
            revision = asked if asked in _HANDSHAKE_REVISIONS else _HANDSHAKE_REVISIONS[0]
            server = {"name": "driftlab", "version": version("driftlab")}
            return _result(protocolVersion=revision, capabilities={"tools": {}}, serverInfo=server)
        case "server/discover":
            return _result(supportedVersions=_LATER_REVISIONS, capabilities={"tools": {}}, **_NOT_CACHED)
        case "ping":
            return {"result": {}}
        case "tools/list":
            tools = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "inputSchema": tool.parameters,
                    "annotations": _HARMLESS,
                }
                for tool in task.tools
            ]
            return _result(tools=tools, **_NOT_CACHED)
        case "tools/call" if "name" in params:
            # Nothing is checked here, so a bad call reaches the environment and is scored like a model's.
            result = await task.call(params["name"], arguments_text(params.get("arguments")))
            return _result(content=[{"type": "text", "text": result.text}], isError=result.is_error)
        case "tools/call":
            return _error(_INVALID_PARAMS, "A call needs the tool's `name`.")
    return _error(_NO_SUCH_METHOD, "This server has only tools.")


def _result(**fields: object) -> Json:
    return {"result": {"resultType": "complete", **fields}}


def _error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}
