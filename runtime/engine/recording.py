"""All that a log holds of one episode and repeat of a run, as plain data that can be played anywhere."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version

from ...eventlog.events import (
    Acted,
    Briefed,
    Called,
    Data,
    Event,
    Judged,
    Observed,
    Planned,
    Recalled,
    Resumed,
    Started,
)
from ...eventlog.messages import Message, Request
from ...eventlog.store import snapshots
from ...eventlog.store.reader import Log
from ..core.environment import Step, TaskResult
from ..core.saved_folders import SnapshotIndex


@dataclass(frozen=True)
class Recording:
    run: str
    plan: Event[Planned]
    content: bytes
    """The episode, encoded."""
    events: list[Event[Data]] = field(default_factory=list)
    replies: dict[str, Message] = field(default_factory=dict)
    """By hash, as are the next two."""
    requests: dict[str, Request] = field(default_factory=dict)
    """Those that may be asked again, and the memory of unfinished tasks."""
    snapshot_texts: dict[str, bytes] = field(default_factory=dict)
    """What it takes to restore the folders of unfinished tasks."""
    this_release_from: float = 0
    """The events with a lower id were written by another release of driftlab."""

    @classmethod
    def read(cls, log: Log, run: str, plan: Event[Planned]) -> Recording:
        events = list(log.events(run, episode=plan.episode, repeat=plan.repeat))
        finished = {event.task for event in events if isinstance(event.data, Judged)}
        replies, requests = set[str](), set[str]()
        for event in events:
            if isinstance(event.data, Called | Acted) and event.data.reply:
                replies.add(event.data.reply)
            is_turn = isinstance(event.data, Called) and event.data.role == "agent"
            if isinstance(event.data, Called) and not (is_turn and event.task in finished):
                requests.add(event.data.request)
            elif isinstance(event.data, Recalled) and event.task not in finished:
                requests.add(event.data.memory)
        return cls(
            run,
            plan,
            log.text(plan.data.content) if plan.data.content else b"",  # a draft has no episode
            events,
            {key: log.load(key, Message) for key in replies},
            {key: log.request(key) for key in requests},
            _snapshot_texts(log, SnapshotIndex(plan.data.tasks, events), set(plan.data.tasks) - finished),
            _this_release_from(log, run) if len(events) > 1 else 0,
        )


def _snapshot_texts(log: Log, index: SnapshotIndex, tasks: set[str]) -> dict[str, bytes]:
    needed = {index.before(owner, task) for owner in index.by_owner for task in tasks}
    read = cache(log.text)
    keys = {key for snapshot in needed if snapshot for key in snapshots.texts_of(snapshot, read)}
    return {key: read(key) for key in keys}


def _this_release_from(log: Log, run: str) -> float:
    first = 0
    for event in log.events(run, Started, Resumed, episode=""):
        data = event.data
        release = data.release if isinstance(data, Resumed) else data.versions.get("driftlab")
        first = min(first, event.id) if release == version("driftlab") else math.inf
    return first


def task_result(events: Iterable[Event[Data]], replies: Mapping[str, Message]) -> TaskResult:
    """A finished task, from its events."""
    records = [event.data for event in events]
    briefing = next(data.briefing for data in records if isinstance(data, Briefed))
    observations = (data.observation for data in records if isinstance(data, Observed))
    acted = [data for data in records if isinstance(data, Acted)]
    steps = tuple(map(Step, observations, (data.action for data in acted)))
    judgement = next(data.judgement for data in records if isinstance(data, Judged))
    return TaskResult(briefing, steps, judgement, tuple(replies.get(data.reply or "") for data in acted))
