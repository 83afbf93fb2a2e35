"""One episode's side of the log, while it is played.

Play always starts an unfinished task from its beginning. Whatever is recorded already must happen again
just so, and is not written twice; whatever is new is appended. Resume and fork need nothing more.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Protocol, cast

from msgspec.structs import replace

from ...eventlog import events
from ...eventlog.encoding import difference, encode
from ...eventlog.events import D, Data, Event
from ...eventlog.messages import Message, Reply, Request
from ...eventlog.store.batch import Batch
from ...eventlog.store.request_delta import Addressed, address
from ..config.secrets import Redactor
from ..core.environment import TaskResult
from ..core.saved_folders import SavedFolders, SnapshotIndex
from ..errors import CaughtUp, Diverged
from . import noise
from .matching import RecordedCalls, StepCalls
from .recording import Recording, task_result


class Sink(Protocol):
    """Where new rows go, in order."""

    @property
    def batch(self) -> Batch:
        """The rows that the next commit will take."""
        ...

    async def commit(self) -> None:
        """Return once all rows so far are on disk. Raises `Paused` if they cannot be put there."""


class MemorySink:
    """For play with no log behind it. It keeps all rows in its one batch."""

    def __init__(self) -> None:
        self.batch = Batch()

    async def commit(self) -> None:
        pass


class Exchange(NamedTuple):
    """A reply, and the hashes that the log has it and its request under."""

    reply: Reply
    request_hash: str
    reply_hash: str


class Recorder:
    """Without a `sink` it verifies: it only compares, and raises `CaughtUp` where the recording ends.

    All that an agent, a method or a service wrote goes through its `redactor`, so no known key reaches the
    log.
    """

    def __init__(self, recording: Recording, sink: Sink | None, redactor: Redactor | None = None) -> None:
        self.redactor = redactor or Redactor()
        self.run = recording.run
        self.recording = recording
        self.plan = recording.plan
        self._calls = RecordedCalls(recording)
        self._sink = sink
        self._replies = dict(recording.replies)
        self._recorded: dict[str, dict[tuple[str, type], Event[Data]]] = defaultdict(dict)
        for event in events.without_superseded(recording.events):
            self._recorded[event.task][event.place, type(event.data)] = event
        self._finished = {event.task for event in recording.events if isinstance(event.data, events.Judged)}
        self._hits = {
            (event.place, event.data.query): event.data.hits
            for event in recording.events
            if isinstance(event.data, events.Searched)
        }
        self._twins: dict[str, list[str]] = {}
        """By task, the recorded ones that went as it has so far, as an episode's branches do at first."""
        self._rehearsed: set[str] = set()
        """The tasks that start over in verification. Only their calls are held to the log."""
        self.appended: Counter[str] = Counter()
        """How many events each task has gained."""
        self._last_memory: Addressed | None = None
        self._latest: dict[str, dict[str, Addressed]] = defaultdict(dict)
        """By task and role, the request that was logged last. Under no task, the last that began one."""

    @cached_property
    def folders(self) -> SavedFolders:
        """Made on first use: it refers back to this, which then lives until a full garbage collection."""
        index = SnapshotIndex(self.plan.data.tasks, self.recording.events)
        return SavedFolders(index, self.recording.snapshot_texts, self._append_snapshot, self.redactor.file)

    @property
    def sink(self) -> Sink:
        """Verification ends wherever it is needed."""
        if self._sink is None:
            raise CaughtUp
        return self._sink

    @property
    def is_verifying(self) -> bool:
        return self._sink is None

    def is_finished(self, task: str) -> bool:
        return task in self._finished

    def result(self, task: str) -> TaskResult:
        """A task that was finished before this play."""
        return task_result(self._recorded[task].values(), self._replies)

    def find(self, task: str, place: str, kind: type[D]) -> Event[D] | None:
        return cast("Event[D] | None", self._recorded.get(task, {}).get((place, kind)))

    def calls_of(self, task: str, place: str, needed_by: str) -> StepCalls:
        return self._calls.of_step(task, place, needed_by, self._twins.get(task, ()))

    def message(self, key: str) -> Message:
        return self._replies[key]

    def append(self, task: str, place: str, data: D) -> Event[D]:
        plan = self.plan
        if isinstance(data, events.Errored | events.Printed | events.Failed | events.Searched):
            data = self.redactor.record(data)
        event = Event(self.run, plan.episode, plan.repeat, task, place, round(time.time(), 3), data)
        if task not in self._rehearsed:
            self.sink.batch.events.append(event)
            self.appended[task] += 1
        if isinstance(data, events.Judged):
            self._latest.pop(task, None)
        return event

    def _append_snapshot(
        self, task: str, place: str, saved: events.Saved, texts: Mapping[str, bytes]
    ) -> None:
        self.sink.batch.texts.update(texts)
        self.append(task, place, saved)

    def record(self, task: str, place: str, data: Data) -> None:
        """Append an event, unless it is recorded. Raises `Diverged` if another is recorded in its stead."""
        if self.recording.this_release_from:  # otherwise their requests are the very same
            others = list(self._recorded) if isinstance(data, events.Briefed) else self._twins.get(task, ())
            found = (self.find(other, place, type(data)) for other in others)
            self._twins[task] = [event.task for event in found if event and not difference(event.data, data)]
        if (recorded := self.find(task, place, type(data))) is None:
            self.append(task, place, data)
        elif problem := difference(recorded.data, data):
            raise Diverged(f"{place}: {problem}")

    def start_over(self, task: str) -> None:
        """Supersede the turns that this run recorded of a task, if any. Its replies still serve."""
        recorded = self._recorded[task]
        if self.is_verifying:
            self._rehearsed.add(task)
        if any(event.run == self.run and kind is events.Acted for (_, kind), event in recorded.items()):
            self.append(task, "", events.Restarted(keeps_calls=True))
            self._calls.start_over(task)
            self._recorded[task] = {key: event for key, event in recorded.items() if event.run != self.run}

    def memory(self, task: str, memory: tuple[str, ...]) -> tuple[str, ...]:
        """What a task is given: its method's `memory`, unless it began to play with another."""
        recorded = self._recorded[task].values()
        recalled = [event.data.memory for event in recorded if isinstance(event.data, events.Recalled)]
        if recalled and any(
            isinstance(event.data, events.Acted) or _is_turn_call(event) for event in recorded
        ):
            return tuple(message.text for message in self.recording.requests[recalled[-1]].messages)
        return tuple(self.redactor.reply(memory))

    def record_memory(self, task: str, place: str, memory: tuple[str, ...]) -> None:
        """Append what a task is given, unless the log says the same already."""
        recorded = self.find(task, place, events.Recalled)
        if self.is_verifying or not (memory or recorded):
            return
        stored = address(Request(tuple(Message("user", text) for text in memory)), self._last_memory)
        if recorded is None or recorded.data.memory != stored.hash:
            self.sink.batch.add_request(stored, self._last_memory)
            self._last_memory = stored
            self.append(task, place, events.Recalled(stored.hash))

    def address(self, task: str, role: str, request: Request) -> Addressed:
        """A key in a request is neither sent nor stored."""
        earlier = self._most_like(task, role)
        addressed, known = address(request, earlier), set(earlier.parts if earlier else ())
        new = (
            body for part, body in zip(addressed.parts, addressed.bodies, strict=True) if part not in known
        )
        return (
            address(self.redactor.record(request), earlier)
            if any(map(self.redactor.finds, new))
            else addressed
        )

    def _most_like(self, task: str, role: str) -> Addressed | None:
        """A request is like the one before it in its task, and a task's first like the last task's first."""
        return self._latest[task].get(role) or self._latest[""].get(role)

    def exchange(self, called: events.Called, request: Request, request_hash: str) -> Exchange:
        """A recorded call, as the answer to a request."""
        message, asked = self._replies[called.reply], self.recording.requests.get(called.request)
        if asked and called.request != request_hash:
            message = noise.renamed(message, asked, request)
        usage = (called.tokens, called.cost, called.reasoning_tokens)
        return Exchange(Reply(message, called.finish, *usage), called.request, called.reply)

    def add_call(
        self,
        task: str,
        place: str,
        role: str,
        model: str,
        request: Addressed,
        reply: Reply,
        seconds: float,
    ) -> Exchange:
        batch = self.sink.batch
        batch.add_request(request, self._most_like(task, role))
        if role not in self._latest[task]:
            self._latest[""][role] = request
        self._latest[task][role] = request

        key = batch.add_text(encode(reply.message))
        self._replies[key] = reply.message
        usage = (reply.tokens, reply.cost, reply.reasoning_tokens)
        called = events.Called(role, model, request.hash, key, round(seconds, 3), reply.finish, *usage)
        self._calls.add(self.append(task, place, called))
        return Exchange(reply, request.hash, key)

    def add_failure(self, task: str, place: str, failed: events.Failed, request: Addressed | None) -> None:
        if request:
            self.sink.batch.add_request(request, self._most_like(task, failed.role))
        self.append(task, place, replace(failed, request=request and request.hash))

    def hits(self, place: str, query: str) -> tuple[events.Hit, ...] | None:
        """The results of a search that need not be made."""
        return self._hits.get((place, query))


def _is_turn_call(event: Event[Data]) -> bool:
    return isinstance(event.data, events.Called) and event.data.role == "agent"
