"""All that a log holds of one episode and repeat of a run, as plain data that can be played anywhere."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache

from ...eventlog.events import Acted, Called, Data, Event, Judged, Planned
from ...eventlog.messages import Message
from ...eventlog.store import snapshots
from ...eventlog.store.reader import Log
from ..core.saved_folders import SnapshotIndex


@dataclass(frozen=True)
class Recording:
    run: str
    plan: Event[Planned]
    content: bytes
    """The episode, encoded."""
    events: list[Event[Data]]
    replies: dict[str, Message]
    """By hash."""
    snapshot_texts: dict[str, bytes] = field(default_factory=dict)
    """By hash, what it takes to restore the folders of its unfinished tasks."""

    @classmethod
    def read(cls, log: Log, run: str, plan: Event[Planned]) -> Recording:
        events = list(log.events(run, episode=plan.episode, repeat=plan.repeat))
        hashes = {event.data.reply for event in events if isinstance(event.data, Called | Acted)}
        replies = {key: log.load(key, Message) for key in hashes if key}
        content = log.text(plan.data.content) if plan.data.content else b""  # a draft has no episode
        return cls(run, plan, content, events, replies, _snapshot_texts(log, plan.data.tasks, events))


def _snapshot_texts(log: Log, tasks: tuple[str, ...], events: list[Event[Data]]) -> dict[str, bytes]:
    index = SnapshotIndex(tasks, events)
    unfinished = set(tasks) - {event.task for event in events if isinstance(event.data, Judged)}
    needed = {index.before(owner, task) for owner in index.by_owner for task in unfinished}
    read = cache(log.text)
    keys = {key for snapshot in needed if snapshot for key in snapshots.texts_of(snapshot, read)}
    return {key: read(key) for key in keys}
