"""Turning a conversation into one that every provider accepts.

Models write broken tool calls, and providers refuse a history that holds one, which would end the episode
for good. So the provider gets a repaired copy, while the log keeps what the model wrote. A message's
repair depends only on the messages before it, which keeps prompt caches and reasoning signatures valid.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from ...eventlog.encoding import encode
from ...eventlog.messages import Message, ToolCall

MAX_CALLS = 128
MAX_ARGUMENT_CHARACTERS = 100_000
"""For all the calls of one message."""
MAX_ARGUMENT_DEPTH = 32

_EMPTY = "[empty]"
_NO_RESULT = "[no result]"
_QUOTED_CHARACTERS = 200
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def well_formed(
    messages: Iterable[Message], api: str, model: str, call_id: re.Pattern[str], in_parts: bool = False
) -> list[Message]:
    """The messages to send to a model. Ids match `call_id`, and only its own `native` parts remain.

    Consecutive user messages are joined. With `in_parts` they stay apart, and add up to the same text.
    """
    history = _History(call_id, in_parts)
    for message in messages:
        if message.native and (message.native.api, message.native.model) != (api, model):
            message = replace(message, native=None)
        history.add(message)
    history.close_calls()
    return [_filled(message) for message in history.messages]


class _History:
    def __init__(self, call_id: re.Pattern[str], in_parts: bool) -> None:
        self._in_parts = in_parts
        self.messages: list[Message] = []
        self._call_id = call_id
        self._used_ids: set[str] = set()
        self._unanswered: list[tuple[str, str]] = []  # the id as written, and as sent
        self._left_out: set[str] = set()

    def add(self, message: Message) -> None:
        if message.role == "tool":
            self._add_result(message)
            return
        self.close_calls()
        if message.role == "assistant":
            self.messages.append(self._with_valid_calls(message) if message.calls else message)
        elif self.messages and self.messages[-1].role == message.role:
            last, more = self.messages[-1], f"\n\n{message.text}"
            if self._in_parts and message.role == "user" and last.text.strip() and more.strip():
                self.messages.append(replace(message, text=more))
            else:
                self.messages[-1] = replace(last, text=last.text + more)
        elif message.role == "user" or message.text.strip():
            self.messages.append(message)

    def close_calls(self) -> None:
        """Every call needs a result before the conversation goes on."""
        while self._unanswered:
            self.messages.append(Message("tool", _NO_RESULT, call_id=self._unanswered.pop(0)[1]))

    def _add_result(self, message: Message) -> None:
        for index, (written, sent) in enumerate(self._unanswered):
            if written == message.call_id:
                del self._unanswered[index]
                self.messages.append(message if sent == written else replace(message, call_id=sent))
                return
        if message.call_id not in self._left_out:
            self.add(Message("user", message.text))

    def _with_valid_calls(self, message: Message) -> Message:
        calls, room = [], MAX_ARGUMENT_CHARACTERS
        for call in message.calls[:MAX_CALLS]:
            name = call.name if _NAME.fullmatch(call.name) else "invalid_name"
            calls.append(ToolCall(self._unique(call.id), name, _arguments(call.arguments, room)))
            room -= len(calls[-1].arguments)
            self._unanswered.append((call.id, calls[-1].id))
        self._left_out = {call.id for call in message.calls[MAX_CALLS:]}
        return replace(message, calls=tuple(calls))

    def _unique(self, call_id: str) -> str:
        number = len(self._used_ids)
        while call_id in self._used_ids or not self._call_id.fullmatch(call_id):
            call_id = f"call{number:05}"  # nine letters and digits, the strictest form that is demanded
            number += 1
        self._used_ids.add(call_id)
        return call_id


def _filled(message: Message) -> Message:
    """An empty message is refused, and leaving it out would break the alternation that templates expect."""
    blank = not message.text or message.text.isspace()
    if blank and not message.calls and message.role != "tool":
        return Message(message.role, _EMPTY)
    return message


def _arguments(text: str, room: int) -> str:
    if not text or text.isspace():
        return "{}"
    if len(text) <= max(room, _QUOTED_CHARACTERS) and _is_plain_object(text):
        return text
    return encode({"invalid_arguments": text[:_QUOTED_CHARACTERS]}).decode()


@lru_cache(maxsize=2048)  # a call is sent again on every later turn
def _is_plain_object(text: str) -> bool:
    """Whether the text is a JSON object that is not nested too deeply for a provider."""
    try:
        level = [msgspec.json.decode(text, type=dict)]
    except (ValueError, RecursionError):
        return False
    if text.count("[") + text.count("{") <= MAX_ARGUMENT_DEPTH:
        return True
    for _ in range(MAX_ARGUMENT_DEPTH):
        items = (item for node in level for item in (node.values() if type(node) is dict else node))
        level = [item for item in items if type(item) is dict or type(item) is list]
    return not level
