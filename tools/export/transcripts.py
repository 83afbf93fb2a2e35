"""Play as conversations in the chat format that fine-tuning tools read.

A protocol may drop earlier turns from the context, so a task is not always one conversation. Calls share a
row as long as each request extends the one before. A reply has `weight` 1 in the one row where what
precedes it is just what the model saw, and 0 wherever else it is quoted.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from ...compiler.registry import decode_episode
from ...eventlog import Event, Log
from ...eventlog.events import Acted, Answered, Called, Data, Planned
from ...eventlog.messages import Message, Request, Tool
from ...eventlog.store.reader import Run
from ...prompts import Prompts, bundled
from ...runtime.config.settings import Settings
from ...runtime.core.agent import Step, View
from ...runtime.core.environment import Environment, TimeStep
from ...runtime.core.prompt_builder import PromptBuilder
from ...runtime.core.protocol import protocol_named
from ...runtime.models.providers.base import OPENAI_CALL_ID
from ...runtime.models.sanitize import well_formed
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
    tasks = log.tasks(plan, Acted, Answered, Called)
    calls = (event.data for events in tasks.values() for event in events)
    models = {call.request: call.model for call in calls if isinstance(call, Called)}
    reteller = None
    for task, events in tasks.items():
        exchanges = _recorded(log, events, models)
        if not any(_asked(event) for event in events):
            reteller = reteller or _Reteller(log, run, plan)
            exchanges = reteller.exchanges(task, events)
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


class _Reteller:
    """Tells the play of an agent without a model through the run's own prompts."""

    def __init__(self, log: Log, run: Run, plan: Event[Planned]) -> None:
        self._name = run.started.protocol
        self._protocol = protocol_named(self._name)
        self._episode = decode_episode(self._name, log.text(plan.data.content))
        self._settings = Settings.model_validate(run.settings)
        self._prompts = _prompts(tuple((bundled(self._name) | log.load(run.started.prompts, dict)).items()))

    def exchanges(self, task: str, events: Sequence[Event[Data]]) -> Iterator[_Exchange]:
        environment: Environment[Any] = self._protocol.environment(self._episode, task, self._settings)
        narrator = PromptBuilder(self._name, self._protocol.tell, self._prompts, native=True)
        answers = {event.place: event.data.answer for event in events if isinstance(event.data, Answered)}
        now, history, aside = environment.start(), [], []
        for event in events:
            if not isinstance(event.data, Acted) or not isinstance(now, TimeStep):
                continue
            action, aside = event.data.action, aside if now.aside else []
            view = View(environment.briefing, now.observation, (*history, *aside), now.tools, ())
            messages = narrator.messages(view)
            reply = narrator.as_a_model_would(action, len(messages))
            yield _Exchange(event.run, None, Request(tuple(messages), narrator.described(view)), reply)
            if event.place not in answers and environment.query(now.state, action) is not None:
                return  # the task stopped here, for want of a service
            (aside if now.aside else history).append(Step(now.observation, action))
            now = environment.step(now.state, action, answers.get(event.place))


@lru_cache(maxsize=1)
def _prompts(sources: tuple[tuple[str, str], ...]) -> Prompts:
    """Compiled once for all the episodes of a run."""
    return Prompts(dict(sources))


def _joined(exchanges: Iterable[_Exchange]) -> list[_Chat]:
    found: list[_Chat] = []
    for origin, model, request, reply in exchanges:
        # As on the wire: neighbouring user messages are one, and a broken call is quoted by a stand-in.
        seen = [_message(message) for message in well_formed(request.messages, "", "", OPENAI_CALL_ID)]
        alike = (c for c in reversed(found) if (c.origin, c.model, c.tools) == (origin, model, request.tools))
        chat = next((c for c in alike if seen[: len(c.messages)] == c.messages), None)
        if chat is None:
            found.append(chat := _Chat(origin, model, request.tools))
        chat.messages = [*seen, _message(reply)]
        chat.replies.add(len(seen))
    return found


def _message(message: Message) -> Json:
    written: Json = {"role": message.role, "content": message.text}
    if message.calls:
        written["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    return written | ({"tool_call_id": message.call_id} if message.role == "tool" else {})


def _row(chat: _Chat) -> Row:
    messages = [
        message | ({"weight": int(index in chat.replies)} if message["role"] == "assistant" else {})
        for index, message in enumerate(chat.messages)
    ]
    tools = [{"type": "function", "function": tool} for tool in chat.tools]
    who = {"origin": chat.origin, "model": chat.model, "retold": chat.model is None}
    return who | {"messages": messages, "tools": tools}
