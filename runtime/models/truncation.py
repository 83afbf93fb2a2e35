"""Noticing that a server shortened a prompt and said nothing, as Ollama does.

Such a server drops the oldest messages until the rest fits, and reports the tokens of the rest. We lack its
tokenizer, so its count is held against two of our own:

- A lower bound for any tokenizer. A count far below it shows that the server has less context than the run
  needs or its profile says. That is a setting's fault, and pauses the run.
- With `context_tokens`, an estimate that is scaled to this server by the longest prompt of the same kind that
  it read whole. It is used only if the count is within one message of the context size, since that is where a
  cut leaves it. The conversation has then outgrown a known context, which is an overflow.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ...eventlog.encoding import encode
from ...eventlog.messages import Message, Request, Tokens, Tool

# Text that BPE tokenizers split before they merge: a word, up to three digits, a run of marks.
_LONGEST_TOKEN = re.compile(r"[^\w\s]?[^\W\d]+|\d{1,3}|[^\w\s]+")
# The tokenizers of most open models split numbers into digits.
_USUAL_TOKEN = re.compile(r"[^\W\d_]+|[\d_\n]|[^\w\s]+")
_TOKENS_AROUND_A_MESSAGE = 4
_CLEARLY_BELOW_BOUND = 0.8
_TOO_FEW_TO_TELL = 100
_ASKS_FOR_A_CUT = {"context_management", "truncation"}
_CLEARLY_BELOW_ESTIMATE = 0.98


MORE_CONTEXT = "Give the server more context, raise any `context_tokens` in the profile, and resume"


def unread_part(request: Request, tokens: Tokens | None) -> str:
    """What to tell the user if a server counted far fewer tokens than it was sent. Otherwise nothing."""
    read, settings = tokens and tokens.prompt, request.messages[0].native if request.messages else None
    if not read or (settings and settings.api.startswith("/") and _ASKS_FOR_A_CUT & settings.body.keys()):
        return ""
    sent = _fewest_tokens(request.messages)
    if read >= _CLEARLY_BELOW_BOUND * sent - _TOO_FEW_TO_TELL:
        return ""
    return (
        f"it counted {read:,} tokens in a prompt of at least {sent:,}, so it cuts prompts to its context. "
        f"{MORE_CONTEXT}. If it only counts wrongly, resume with `check_prompt_tokens: false` in the profile"
    )


class _Calibration(NamedTuple):
    estimated: int
    read: int


class TruncationCheck:
    """Checks the calls to one model, whose context holds `context` tokens."""

    def __init__(self, context: int) -> None:
        self._context = context
        self._calibrations: dict[int, _Calibration] = {}  # by the hash of the first message

    def cannot_fit(self, messages: Sequence[Message]) -> bool:
        return _fewest_tokens(messages) >= self._context

    def was_cut(self, messages: Sequence[Message], tools: Sequence[Tool], tokens: Tokens | None) -> bool:
        """Whether the prompt filled the context, or the server read less than we sent."""
        read = tokens and tokens.prompt
        if not read or not messages:
            return False
        if read >= self._context:
            return True

        sizes = [_count(_USUAL_TOKEN, _text(message)) + _TOKENS_AROUND_A_MESSAGE for message in messages]
        estimated = sum(sizes) + estimated_tokens(encode(tools).decode())
        kind = hash(messages[0].text)
        known = self._calibrations.get(kind, _Calibration(1, 1))
        scale = known.read / known.estimated
        # The system prompt and the last message are never dropped.
        largest_droppable = max(sizes[1:-1], default=0) * max(scale, 1)
        if read + largest_droppable < self._context:
            self._calibrations[kind] = max(known, _Calibration(estimated, read))
            return False
        expected = estimated * scale
        return expected > self._context and read < _CLEARLY_BELOW_ESTIMATE * expected


def estimated_tokens(text: str) -> int:
    return len(_USUAL_TOKEN.findall(text))


def _fewest_tokens(messages: Sequence[Message]) -> int:
    """Earlier replies are not counted, since a template may drop their reasoning."""
    return sum(_count(_LONGEST_TOKEN, message.text) for message in messages if message.role != "assistant")


def _text(message: Message) -> str:
    return " ".join((message.text, *(call.arguments for call in message.calls)))


@lru_cache(maxsize=4096)  # a message is sent again on every later turn
def _count(token: re.Pattern[str], text: str) -> int:
    return len(token.findall(text))
