"""The customer of a given task: a model that alone knows the task's brief, and hears only what is said to it.

The brief goes from the episode's hidden half into a `Dialogue`, which is a query, and so is never shown.
All that comes back is the customer's reply.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from ....eventlog.encoding import safe
from ....eventlog.messages import Message, Reply, Request
from ....prompts import Prompts
from ...core.caller import Caller
from ...replies.numbers import plain_value
from ...replies.verdicts import Unreadable, whole_text

GOODBYE = "[END]"
"""What a customer writes on leaving."""

_MOST_WORDS_QUOTED = 20
# A number, unless it begins a code; a word of an alphabet; or one character of a script without spaces.
_WORD = re.compile(r"(\d++(?:[.,]\d+)*+)(?![a-z]+\d)|([0-9a-z\u00c0-\u052f]+|[^\W_])")


class Dialogue(NamedTuple):
    """`lines` are by turns the agent's and the customer's, and end with the agent's."""

    brief: str
    opening: str
    lines: tuple[str, ...]


async def ask_customer(dialogue: Dialogue, caller: Caller, prompts: Prompts) -> str:
    """Raises `ServiceError` if the responder fails, or stays unreadable."""
    brief, opening, lines = dialogue
    system = prompts.render("serve/customer.j2", brief=brief, opening=opening, goodbye=GOODBYE)
    turns = (Message("assistant" if number % 2 else "user", line) for number, line in enumerate(lines))
    request = Request((Message("system", system), *turns))
    read = partial(_read_reply, brief=brief)
    return await caller.ask(
        "responder", request, read, lambda why: prompts.render("serve/customer_again.j2", why=why)
    )


def _read_reply(reply: Reply, brief: str) -> str:
    text, length = safe(whole_text(reply)).strip(), _MOST_WORDS_QUOTED + 1
    if not text:
        raise Unreadable("it was empty")
    if _phrases(text, length) & _phrases(brief, length):  # the agent may have talked it into that
        raise Unreadable("it quoted your brief at length")
    return text


def untold(facts: Iterable[str], said: Sequence[str]) -> tuple[str, ...]:
    """The facts that are in none of the texts. Words match whole and in any case, and numbers by value."""
    spelled = {fact: _words(fact) for fact in facts}
    return tuple(
        fact
        for fact, words in spelled.items()
        if not any(words in _phrases(text, len(words)) for text in said)
    )


def _phrases(text: str, length: int) -> set[tuple[str | Decimal, ...]]:
    words = _words(text)
    return {words[start : start + length] for start in range(len(words) - length + 1)}


def _words(text: str) -> tuple[str | Decimal, ...]:
    found = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return tuple(
        word or (digits if (value := plain_value(digits)) is None else value) for digits, word in found
    )
