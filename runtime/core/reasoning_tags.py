"""Telling what a model said from the reasoning that its server left in the same text."""

from __future__ import annotations

import re

_UP_TO_THINK = re.compile(r"\A.*</think>", re.DOTALL)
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
_ANY_BLOCK = "|".join(rf"{opening}.*?(?:{closing}|\Z)" for opening, closing in _BLOCKS)
# Many chat templates write the opening tag themselves, so that a reply holds only the closing one.
_UP_TO_CLOSING = rf".*(?:</{_THINK}>|<\|close\|>think<\|sep\|>)"
_REASONING = re.compile(rf"(?:{_UP_TO_CLOSING})?(?:\s*(?:{_ANY_BLOCK}))*", re.DOTALL | re.IGNORECASE)


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning that a text begins with, and the rest. A block that is never closed is all reasoning."""
    reasoning = _REASONING.match(text)
    end = reasoning.end() if reasoning else 0
    return text[:end], text[end:]


def without_thinking(text: str) -> str:
    """A text less all up to its last `</think>`, which is the only tag that revision 1 knows."""
    return _UP_TO_THINK.sub("", text)
