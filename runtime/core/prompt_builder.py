"""Rendering the prompt: from typed records, through the templates, to the messages that a model is sent.

The conversation is a pure function of what the agent was shown, so nothing hidden can reach it, and any
model can take over at any turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from ...eventlog.encoding import encode
from ...eventlog.messages import Message, Request, Tool, ToolCall
from ...eventlog.records import Action
from ...prompts import Prompts
from ..replies.calls import CallReader
from ..replies.reasoning import said
from ..replies.written_calls import prose_before_call
from .environment import Step, View


class PromptBuilder:
    """Renders the conversations of one task. `reader` reads the replies to them."""

    def __init__(
        self,
        protocol: str,
        build_messages: Callable[[View, Conversation], None],
        prompts: Prompts,
        reader: CallReader,
        asks_in_text: bool,
    ) -> None:
        self._asks_in_text = asks_in_text
        self.reader = reader
        self.native = reader.native
        self._protocol = protocol
        self._build_messages = build_messages
        self._prompts = prompts
        self._rendered: dict[tuple[object, ...], tuple[str, object]] = {}
        self._described: dict[tuple[int, int], tuple[tuple[Tool, ...], object]] = {}
        self._carried_out: dict[tuple[int, int], tuple[Message, Step]] = {}

    def render(self, template: str, **variables: Any) -> str:
        """Each turn repeats the earlier ones, so a text is cached for as long as its records are the same."""
        return self._render(f"{self._protocol}/{template}.j2", variables)

    def _render(self, template: str, variables: dict[str, Any]) -> str:
        key = (template, *map(id, variables.values()))
        found = self._rendered.get(key)
        if found is None:  # holding the variables keeps their ids from being reused
            found = self._rendered[key] = (self._prompts.render(template, **variables), variables)
        return found[0]

    def tools(self, view: View) -> tuple[Tool, ...]:
        """The tools as the protocol's `tools.j2` describes them. It gets the spec's words as `about`."""
        key = (id(view.tools), id(view.briefing))
        if key not in self._described:
            described = tuple(self._describe(tool, view) for tool in view.tools)
            # Not the view itself: a turn refers to this builder, and the cycle would outlive the task.
            self._described[key] = (described, (view.tools, view.briefing))
        return self._described[key][0]

    def _describe(self, tool: Tool, view: View) -> Tool:
        text = self.render("tools", name=tool.name, about=tool.description, briefing=view.briefing)
        return replace(tool, description=text, exclusive=True)

    def reply_format(self, view: View) -> str:
        return self._render("shared/reply_format.j2", {"native": self.native, "tools": self.tools(view)})

    def messages(self, view: View) -> list[Message]:
        conversation = Conversation(self, view)
        self._build_messages(view, conversation)
        return conversation.messages

    def request(self, view: View, messages: tuple[Message, ...]) -> Request:
        """What asks a model for an action, with the turn's tools on offer."""
        if view.task_tools is not None:  # the earlier reasoning was written beside other tools
            messages = tuple(replace(m, rewritten=True) if m.role == "assistant" else m for m in messages)
        return Request(messages, self.tools(view) if self.native else ())

    def in_text(self, view: View, messages: tuple[Message, ...]) -> Request | None:
        """A side question beside the task's own tools, since others would void the cache of all before it."""
        if not (self.native and view.task_tools and self._asks_in_text):
            return None
        how = Message("user", self.render("side_question", tools=self.tools(view)), lasts="phase")
        return Request((*messages, how), tuple(self._describe(tool, view) for tool in view.task_tools))

    def as_reply(self, action: Action, position: int) -> Message:
        """An action as a model would have written it, at some position of a conversation."""
        if not action.tool:
            return Message("assistant", action.text)
        if not self.native:
            return Message("assistant", encode({"tool": action.tool, "arguments": action.arguments}).decode())
        call = ToolCall(f"call_{position}", action.tool, encode(action.arguments).decode())
        return Message("assistant", calls=(call,), rewritten=True)

    def earlier_reply(self, step: Step, position: int) -> Message:
        """The reply of an earlier turn, showing the call as it was carried out."""
        message = step.message
        if message is None or (message.calls and not self.native):
            return self.as_reply(step.action, position)
        if not step.action.tool:
            return message
        key = (id(step), position)
        if key not in self._carried_out:
            self._carried_out[key] = (self._with_call_of(step.action, message, position), step)
        return self._carried_out[key][0]

    def _with_call_of(self, action: Action, message: Message, position: int) -> Message:
        if not action.recovered and (not message.calls or _is_verbatim(message.calls, action)):
            return message
        # Nine letters and digits are the only id that Mistral's templates take.
        call_id = message.calls[0].id if message.calls else f"call{position:05}"
        call = ToolCall(call_id, action.tool, encode(action.arguments).decode())
        if message.calls:
            return replace(message, calls=(call,))
        prose = prose_before_call(said(message), action.tool)
        if self.native:
            return Message("assistant", prose, (call,), native=message.native, rewritten=True)
        return Message("assistant", f"{prose}\n{self.as_reply(action, position).text}".lstrip())


def _is_verbatim(calls: tuple[ToolCall, ...], action: Action) -> bool:
    try:
        written = [(call.name, msgspec.json.decode(call.arguments or "{}")) for call in calls]
    except ValueError:
        return False
    return written == [(action.tool, action.arguments)]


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

    def whole_system(self, *texts: str) -> None:
        """A system prompt in parts, to which nothing is added unless the model has no tool calls."""
        self.messages += (Message("system", text) for text in texts)
        if not self._builder.native:
            self.messages.append(Message("system", self._builder.reply_format(self._view)))

    def user(self, text: str, lasts: Literal["", "task", "phase"] = "") -> None:
        if text:
            self.messages.append(Message("user", text, lasts=lasts))

    def exchange(self, step: Step, result: str) -> None:
        """An earlier reply and what came of it."""
        message = self._builder.earlier_reply(step, len(self.messages))
        self.messages.append(message)
        if message.calls:
            self.messages += (Message("tool", result, call_id=call.id) for call in message.calls)
        else:
            self.user(result)


def added_messages(earlier: Sequence[Message], now: Sequence[Message]) -> Sequence[Message]:
    """What a conversation has gained. A protocol may also have dropped some of its earlier end."""
    kept = 0
    for old, new in zip(earlier, now, strict=False):
        if old != new:
            break
        kept += 1
    return now[kept:]
