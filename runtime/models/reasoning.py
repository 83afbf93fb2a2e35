"""The reasoning behind a reply, as far as its provider gave it in words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...eventlog.messages import Message


def reasoning_and_reply(message: Message) -> tuple[str, str]:
    """A message's reasoning, from the provider's fields or `<think>` tags, and the rest of its text."""
    inline, _, reply = message.text.rpartition("</think>")
    if reply.lstrip().startswith("<think>"):  # cut off while it reasoned
        inline, reply = reply, ""
    given = "\n".join(_texts(message.native.body)) if message.native else ""
    return (given or inline.replace("<think>", "")).strip(), reply.strip()


def _texts(body: Any) -> Iterator[str]:
    if isinstance(body, dict):  # Chat Completions
        whole = body.get("reasoning_content") or body.get("reasoning")
        parts = [{"text": whole}] if whole else body.get("reasoning_details", ())
    else:  # the blocks of Messages, or the items of Responses
        parts = [item for item in body if item.get("type") == "thinking"]
        for item in body:
            if item.get("type") == "reasoning":
                parts += item.get("content") or item.get("summary") or ()
    for part in parts:
        text = part.get("thinking") or part.get("text") or part.get("summary")
        if isinstance(text, str):
            yield text
