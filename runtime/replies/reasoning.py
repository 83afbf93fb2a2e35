"""Telling what a model said from its reasoning, which a server gives apart or leaves in the same text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ...eventlog.messages import Message

_TAG = r"(?:\w+[:|_])?(?:{})(?::\w+)?"  # some models put a namespace before or after the name
_THINK = _TAG.format("think")
_ANY_TAG = _TAG.format("think|thinking|thought|reasoning")
_BLOCKS = (
    (f"<{_ANY_TAG}>", f"</{_ANY_TAG}>"),
    (r"<\|think\|>", r"<\|end\|>"),
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"◁think▷", r"◁/think▷"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    (r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>", r"<\|end\|>"),
)
_TAGS = re.compile("|".join(tag for block in _BLOCKS for tag in block), re.IGNORECASE)
_ANY_BLOCK = "|".join(rf"{opening}.*?(?:{closing}|\Z)" for opening, closing in _BLOCKS)
# Many chat templates write the opening tag themselves, so that a reply holds only the closing one.
_UP_TO_CLOSING = rf".*(?:</{_THINK}>|<\|close\|>think<\|sep\|>)"
_REASONING = re.compile(rf"(?:{_UP_TO_CLOSING})?(?:\s*(?:{_ANY_BLOCK}))*", re.DOTALL | re.IGNORECASE)


def said(message: Message) -> str:
    """A message's text, less the reasoning that it begins with. An unclosed block is all reasoning."""
    return _REASONING.sub("", message.text, count=1).strip()


def reasoning_of(message: Message) -> str:
    """The reasoning behind a message, as far as its provider gave it in words."""
    # One that was passed through to an agent's own client names no model, and holds the raw response.
    apart = "\n".join(_texts(message.native.body)) if message.native and message.native.model else ""
    inline = _REASONING.match(message.text)
    return (apart or _TAGS.sub("", inline[0] if inline else "").strip() or message.reasoning).strip()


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
