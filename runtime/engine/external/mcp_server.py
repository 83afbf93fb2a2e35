"""A task's tools over MCP (Streamable HTTP). It needs the extra `mcp`.

The server keeps no sessions, which the newest revision of MCP has dropped. The token in the URL says which
task a request is for.
"""

from __future__ import annotations

import logging
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

import uvicorn
from mcp import types
from mcp.server import Server, ServerRequestContext
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from ...core.task import Task

_tasks: dict[str, Task] = {}


@contextmanager
def serving(task: Task) -> Iterator[str]:
    """The URL at which the task's tools can be called, within the block."""
    token = secrets.token_urlsafe(24)
    _tasks[token] = task
    try:
        yield f"http://127.0.0.1:{_port()}/{token}/mcp"
    finally:
        del _tasks[token]


def _task_of(context: ServerRequestContext[Any, Any]) -> Task:
    assert context.request is not None
    return context.request.scope["driftlab.task"]


async def _list_tools(context: ServerRequestContext[Any, Any], _: object) -> types.ListToolsResult:
    tools = [
        types.Tool(name=tool.name, description=tool.description, input_schema=tool.parameters)
        for tool in _task_of(context).tools
    ]
    return types.ListToolsResult(tools=tools)


async def _call_tool(
    context: ServerRequestContext[Any, Any], call: types.CallToolRequestParams
) -> types.CallToolResult:
    """The SDK checks no arguments, so a bad call reaches the environment and is scored like a model's."""
    result = await _task_of(context).call(call.name, call.arguments)
    return types.CallToolResult(content=[types.TextContent(text=result.text)])


@cache
def _port() -> int:
    server = Server(
        "driftlab", version=version("driftlab"), on_list_tools=_list_tools, on_call_tool=_call_tool
    )
    server.middleware.clear()  # its only one reports to OpenTelemetry
    mcp_app = server.streamable_http_app(json_response=True, stateless_http=True)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            token, _, rest = scope["path"].removeprefix("/").partition("/")
            if token not in _tasks:
                await PlainTextResponse("No task is being played here.", 404)(scope, receive, send)
                return
            scope = {**scope, "path": f"/{rest}", "driftlab.task": _tasks[token]}
        await mcp_app(scope, receive, send)

    for name in ("mcp.server", "uvicorn"):  # they log a traceback for each program that is stopped
        logging.getLogger(name).setLevel(logging.CRITICAL)
    listening = socket.create_server(("127.0.0.1", 0), backlog=1024)
    http = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    threading.Thread(target=http.run, args=([listening],), name="driftlab-mcp", daemon=True).start()
    return listening.getsockname()[1]
