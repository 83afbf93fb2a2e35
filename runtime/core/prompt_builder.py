"""Rendering the prompt: from typed records, through the templates, to the messages that a model is sent.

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
from .view import Step, View


class PromptBuilder:
    """Renders the conversations of one task. `native` is false for a model without tool calls."""

    def __init__(
        self,
        protocol: str,
        build_messages: Callable[[View, Conversation], None],
        prompts: Prompts,
        *,
        native: bool,
    ) -> None:
        self.native = native
        self._protocol = protocol
        self._build_messages = build_messages
        self._prompts = prompts
        self._rendered: dict[tuple[object, ...], tuple[str, object]] = {}

    def render(self, template: str, **variables: Any) -> str:
        """Each turn repeats the earlier ones, so a text is cached for as long as its records are the same."""
        key = (template, *map(id, variables.values()))
        if key not in self._rendered:
            text = self._prompts.render(f"{self._protocol}/{template}.j2", **variables)
            self._rendered[key] = (text, variables)  # holding them keeps their ids from being reused
        return self._rendered[key][0]

    def tools(self, view: View) -> tuple[Tool, ...]:
        """The tools as the protocol's `tools.j2` describes them. It gets the spec's words as `about`."""
        described = []
        for tool in view.tools:
            text = self.render("tools", name=tool.name, about=tool.description, briefing=view.briefing)
            described.append(replace(tool, description=text))
        return tuple(described)

    def reply_format(self, view: View) -> str:
        return self._prompts.render("shared/reply_format.j2", native=self.native, tools=self.tools(view))

    def messages(self, view: View) -> list[Message]:
        conversation = Conversation(self, view)
        self._build_messages(view, conversation)
        return conversation.messages

    def as_reply(self, action: Action, position: int) -> Message:
        """An action as a model would have written it, at some position of a conversation."""
        if not action.tool:
            return Message("assistant")
        if not self.native:
            return Message("assistant", encode({"tool": action.tool, "arguments": action.arguments}).decode())
        call = ToolCall(f"call_{position}", action.tool, encode(action.arguments).decode())
        return Message("assistant", calls=(call,), rewritten=True)


class Conversation:
    """What a protocol writes one request with."""

    def __init__(self, builder: PromptBuilder, view: View) -> None:
        self.messages: list[Message] = []
        self.render = builder.render
        self._builder = builder
        self._view = view

    def system(self, text: str) -> None:
        """The system prompt, to which the way of replying is added."""
        self.messages.append(Message("system", f"{text}\n\n{self._builder.reply_format(self._view)}"))

    def user(self, text: str) -> None:
        if text:
            self.messages.append(Message("user", text))

    def exchange(self, step: Step, result: str, *, rewritten: bool = False) -> None:
        """An earlier reply and what came of it. With `rewritten`, what preceded it then is different now."""
        message = step.message
        if message is None or (message.calls and not self._builder.native):
            message = self._builder.as_reply(step.action, len(self.messages))
        if rewritten:
            message = replace(message, rewritten=True)
        self.messages.append(message)
        if message.calls:
            self.messages += (Message("tool", result, call_id=call.id) for call in message.calls)
        else:
            self.user(result)
