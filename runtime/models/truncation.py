"""Noticing that a server shortened a prompt and said nothing, as Ollama does.

Such a server drops the oldest messages until the rest fits, and reports the tokens of the rest. We lack
its tokenizer, so its count is held against two of our own:

- A lower bound for any tokenizer. A count far below it shows a large cut, whatever the server's real context.
- An estimate, scaled to this server by the longest prompt of the same kind that it read whole. This is used
  only if the count is within one message of the context size, since that is where a cut leaves it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...eventlog.encoding import encode
from ...eventlog.messages import Message, Tokens, Tool

# Text that BPE tokenizers split before they merge: a word, up to three digits, a run of marks.
_LONGEST_TOKEN = re.compile(r"[^\w\s]?[^\W\d]+|\d{1,3}|[^\w\s]+")
# The tokenizers of most open models split numbers into digits.
_USUAL_TOKEN = re.compile(r"[^\W\d_]+|[\d_\n]|[^\w\s]+")
_TOKENS_AROUND_A_MESSAGE = 4
_CLEARLY_BELOW_BOUND = 0.8
_CLEARLY_BELOW_ESTIMATE = 0.98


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
        read = tokens.input + tokens.cached_input + tokens.cache_write if tokens else 0
        if not read or not messages:
            return False
        if read >= self._context or read < _CLEARLY_BELOW_BOUND * _fewest_tokens(messages):
            return True

        sizes = [_count(_USUAL_TOKEN, message) + _TOKENS_AROUND_A_MESSAGE for message in messages]
        estimated = sum(sizes) + len(_USUAL_TOKEN.findall(encode(tools).decode()))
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


def _fewest_tokens(messages: Sequence[Message]) -> int:
    return sum(_count(_LONGEST_TOKEN, message) for message in messages)


def _count(token: re.Pattern[str], message: Message) -> int:
    texts = (message.text, *(call.arguments for call in message.calls))
    return sum(len(token.findall(text)) for text in texts)
