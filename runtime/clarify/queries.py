"""What the environment asks of the outside, and the strict reading of a responder's or grader's reply."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from ...eventlog.clarify.records import Response
from ...eventlog.messages import Message, Reply, Request
from ...prompts import Prompts
from ..core.caller import Caller
from ..replies.verdicts import one_of

_RESPONSES: dict[str, Response] = {
    "yes": "yes",
    "no": "no",
    **dict.fromkeys(("i don't know", "i dont know", "i do not know"), "unknown"),
}


@dataclass(frozen=True)
class SearchQuery:
    query: str


@dataclass(frozen=True)
class AskQuery:
    """All that a responder is shown. It never sees the answer."""

    context: str
    question: str


@dataclass(frozen=True)
class GradeQuery:
    question: str
    expected: str
    answer: str


Query = SearchQuery | AskQuery | GradeQuery


READERS: dict[str, Callable[[Reply], Any]] = {
    "responder": lambda reply: one_of(reply, _RESPONSES, "it is not just yes, no or I don't know"),
    "judge": lambda reply: one_of(reply, {"yes": True, "no": False}, "it is not just yes or no"),
}
"""By the role of the model. Each raises `Unreadable` unless the whole reply is one of its words."""


async def ask_model(query: AskQuery | GradeQuery, caller: Caller, prompts: Prompts) -> Response | bool:
    """The responder's or the grader's word. Raises `ServiceError` if its replies stay unreadable."""
    role = "responder" if isinstance(query, AskQuery) else "judge"
    request = Request((Message("user", prompts.render(f"clarify/{role}.j2", **asdict(query))),))
    return await caller.ask(
        role, request, READERS[role], lambda why: prompts.render("clarify/again.j2", role=role, why=why)
    )
