"""All that a log holds of one episode and repeat of a run, as plain data that can be played anywhere."""

from __future__ import annotations

from dataclasses import dataclass

from ...eventlog.events import Acted, Called, Data, Event, Planned
from ...eventlog.messages import Message
from ...eventlog.store.reader import Log


@dataclass(frozen=True)
class Recording:
    run: str
    plan: Event[Planned]
    content: bytes
    """The episode, encoded."""
    events: list[Event[Data]]
    replies: dict[str, Message]
    """By hash."""

    @classmethod
    def read(cls, log: Log, run: str, plan: Event[Planned]) -> Recording:
        events = list(log.events(run, episode=plan.episode, repeat=plan.repeat))
        hashes = {event.data.reply for event in events if isinstance(event.data, Called | Acted)}
        replies = {key: log.load(key, Message) for key in hashes if key}
        content = log.text(plan.data.content) if plan.data.content else b""  # a draft has no episode
        return cls(run, plan, content, events, replies)
