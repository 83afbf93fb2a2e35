"""Messages and tools in OpenAI's chat format, which trainers and chat templates take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...eventlog.messages import Message, Tool, ToolCall
from ..models.providers.base import arguments_text

ChatMessage = dict[str, Any]


def chat_message(message: Message) -> ChatMessage:
    written: ChatMessage = {"role": message.role, "content": message.text}
    if message.calls:
        written["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    if message.role == "tool":
        written["tool_call_id"] = message.call_id
    return written


def chat_tool(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def assistant_message(reply: str | Mapping[str, Any], default_id: str) -> Message:
    """From a reply's text, a whole assistant message, or one tool call with or without its `function`."""
    if isinstance(reply, str):
        return Message("assistant", reply)
    is_message = "role" in reply or "tool_calls" in reply  # which may have a `name` too, its author's
    is_one_call = not is_message and ("function" in reply or "name" in reply)
    written = [reply] if is_one_call else reply.get("tool_calls") or []
    calls = []
    for number, call in enumerate(written):
        function = call.get("function", call)
        arguments = arguments_text(function.get("arguments"))
        calls.append(
            ToolCall(call.get("id") or f"{default_id}_{number}", str(function.get("name")), arguments)
        )
    content = reply.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    return Message("assistant", content, tuple(calls))
