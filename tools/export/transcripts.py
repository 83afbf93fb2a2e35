"""Play as conversations in the chat format that fine-tuning tools read.

A protocol may drop earlier turns from the context, so a task is not always one conversation. Calls share a
row as long as each request extends the one before. A reply has `weight` 1 in the one row where what
precedes it is just what the model saw, and 0 wherever else it is quoted.

So a serve task is one row, and an explore branch has about one for each batch. Each branch repeats the turns
that it shares with others.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from ...compiler.encoding import decode_episode
from ...eventlog import Event, Log
from ...eventlog.events import Acted, Answered, Called, Data, Planned, Recalled
from ...eventlog.messages import Message, Request, Tool
from ...eventlog.store.reader import Run
from ...prompts import Prompts
from ...runtime.core.chat_format import chat_message
from ...runtime.core.protocol import default_templates, protocol_named
from ...runtime.engine.rollout import Rollout
from ...runtime.engine.run_config import RunConfig
from ...runtime.models.providers.base import OPENAI_CALL_ID
from ...runtime.models.sanitize import well_formed
from ..transcript import standing_events
from .formats import Row

Json = dict[str, Any]


class _Exchange(NamedTuple):
    """`model` is None where the agent had none, and the request is what a model would have been sent."""

    origin: str
    model: str | None
    request: Request
    reply: Message


@dataclass
class _Chat:
    origin: str
    model: str | None
    tools: tuple[Tool, ...]
    messages: list[Json] = field(default_factory=list)
    replies: set[int] = field(default_factory=set)


def chats(log: Log, run: Run, plan: Event[Planned]) -> Iterator[Row]:
    """The conversations of each task of an episode. Those of judges and learning methods are left out."""
    tasks = standing_events(log, plan)
    calls = (event.data for events in tasks.values() for event in events)
    models = {call.request: call.model for call in calls if isinstance(call, Called)}
    renderer = None
    for task, events in tasks.items():
        exchanges = _recorded(log, events, models)
        if not any(_asked(event) for event in events):
            renderer = renderer or _Renderer(log, run, plan)
            exchanges = renderer.exchanges(task, events)
        yield from ({"task": task} | _row(chat) for chat in _joined(exchanges))


def _asked(event: Event[Data]) -> tuple[str, str] | None:
    """The hashes of a request and its reply. Branches share a call, which the later ones know by action."""
    match event.data:
        case Called("agent", _, request, reply) | Acted(_, str(request), str(reply)):
            return request, reply
    return None


def _recorded(log: Log, events: Sequence[Event[Data]], models: dict[str, str]) -> Iterator[_Exchange]:
    last = None
    for event in events:
        if (asked := _asked(event)) and (isinstance(event.data, Called) or asked != last):
            request, reply = asked
            yield _Exchange(
                event.run, models.get(request, ""), log.request(request), log.load(reply, Message)
            )
        last = asked or last


class _Renderer:
    """Renders the play of an agent without a model through the run's own prompts."""

    def __init__(self, log: Log, run: Run, plan: Event[Planned]) -> None:
        self._log = log
        self._config = config = RunConfig.read(log, run)
        self._episode = decode_episode(config.protocol, log.text(plan.data.content))
        self._prompts = _prompts(tuple((default_templates(config.protocol) | config.templates).items()))

    def exchanges(self, task: str, events: Sequence[Event[Data]]) -> Iterator[_Exchange]:
        config = self._config
        rollout = Rollout(protocol_named(config.protocol).environment(self._episode, task, config.settings))
        builder = config.prompt_builder(self._prompts, native=True)
        answers = {event.place: event.data.answer for event in events if isinstance(event.data, Answered)}
        for event in events:
            if isinstance(event.data, Recalled):
                rollout.memory = tuple(each.text for each in self._log.request(event.data.memory).messages)
            if not isinstance(event.data, Acted) or rollout.done:
                continue
            action, view = event.data.action, rollout.observe()
            request = Request(tuple(builder.messages(view)), builder.tools(view))
            yield _Exchange(event.run, None, request, builder.as_reply(action, len(request.messages)))
            if event.place not in answers and rollout.query(action) is not None:
                return  # the task stopped here, for want of a service
            rollout.step(action, answers.get(event.place))


@lru_cache(maxsize=1)
def _prompts(sources: tuple[tuple[str, str], ...]) -> Prompts:
    """Compiled once for all the episodes of a run."""
    return Prompts(dict(sources))


def _joined(exchanges: Iterable[_Exchange]) -> list[_Chat]:
    found: list[_Chat] = []
    for origin, model, request, reply in exchanges:
        # As on the wire: neighbouring user messages are one, and a broken call is quoted by a stub.
        seen = [chat_message(message) for message in well_formed(request.messages, "", "", OPENAI_CALL_ID)]
        alike = (c for c in reversed(found) if (c.origin, c.model, c.tools) == (origin, model, request.tools))
        chat = next((c for c in alike if seen[: len(c.messages)] == c.messages), None)
        if chat is None:
            found.append(chat := _Chat(origin, model, request.tools))
        chat.messages = [*seen, chat_message(reply)]
        chat.replies.add(len(seen))
    return found


def _row(chat: _Chat) -> Row:
    messages = [
        message | ({"weight": int(index in chat.replies)} if message["role"] == "assistant" else {})
        for index, message in enumerate(chat.messages)
    ]
    tools = [{"type": "function", "function": tool} for tool in chat.tools]
    who = {"origin": chat.origin, "model": chat.model, "retold": chat.model is None}
    return who | {"messages": messages, "tools": tools}
