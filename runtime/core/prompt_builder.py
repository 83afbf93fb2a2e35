"""Telling a task to a model: from typed records, through the prompt templates, to messages.

The conversation is a pure function of what the agent was shown, so nothing hidden can reach it, and any
model can take over at any turn.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ...eventlog.encoding import encode
from ...eventlog.messages import Message, Tool, ToolCall
from ...eventlog.records import Action
from ...prompts import Prompts
from .agent import Step, View


class PromptBuilder:
    """Writes the conversations of one task. `native` is false for a model without tool calls."""

    def __init__(
        self, protocol: str, tell: Callable[[View, Conversation], None], prompts: Prompts, native: bool
    ) -> None:
        self.native = native
        self._protocol = protocol
        self._tell = tell
        self._prompts = prompts
        self._rendered: dict[tuple[object, ...], tuple[str, object]] = {}

    def render(self, template: str, **variables: Any) -> str:
        """Each turn retells the earlier ones, so a text is kept for as long as its records are the same."""
        key = (template, *map(id, variables.values()))
        if key not in self._rendered:
            text = self._prompts.render(f"{self._protocol}/{template}.j2", **variables)
            self._rendered[key] = (text, variables)  # holding them keeps their ids from being reused
        return self._rendered[key][0]

    def described(self, view: View) -> tuple[Tool, ...]:
        """The tools as the protocol's `tools.j2` describes them. It gets the spec's words as `about`."""
        return tuple(
            replace(
                t, description=self.render("tools", name=t.name, about=t.description, briefing=view.briefing)
            )
            for t in view.tools
        )

    def reply_format(self, view: View) -> str:
        return self._prompts.render("shared/reply_format.j2", native=self.native, tools=self.described(view))

    def messages(self, view: View) -> list[Message]:
        conversation = Conversation(self, view)
        self._tell(view, conversation)
        return conversation.messages

    def as_a_model_would(self, action: Action, position: int) -> Message:
        """An action as the reply at some position of a conversation."""
        if not action.tool:
            return Message("assistant")
        if not self.native:
            return Message("assistant", encode({"tool": action.tool, "arguments": action.arguments}).decode())
        call = ToolCall(f"call_{position}", action.tool, encode(action.arguments).decode())
        return Message("assistant", calls=(call,), rewritten=True)


class Conversation:
    """What a protocol writes one request with."""

    def __init__(self, narrator: PromptBuilder, view: View) -> None:
        self.messages: list[Message] = []
        self.render = narrator.render
        self._narrator = narrator
        self._view = view

    def system(self, text: str) -> None:
        """The system prompt, to which the way of replying is added."""
        self.messages.append(Message("system", f"{text}\n\n{self._narrator.reply_format(self._view)}"))

    def user(self, text: str) -> None:
        if text:
            self.messages.append(Message("user", text))

    def exchange(self, step: Step, result: str, *, rewritten: bool = False) -> None:
        """An earlier reply and what came of it. With `rewritten`, what preceded it then is different now."""
        message = step.message
        if message is None or (message.calls and not self._narrator.native):
            message = self._narrator.as_a_model_would(step.action, len(self.messages))
        self.messages.append(replace(message, rewritten=True) if rewritten else message)
        if message.calls:
            self.messages += (Message("tool", result, call_id=call.id) for call in message.calls)
        else:
            self.user(result)
