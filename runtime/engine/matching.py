"""Which recorded call answers a request. One rule serves driftlab's own calls, a plug-in's and a program's.

Calls are made in *steps*: a turn, an agent's whole `solve`, or a method's `start`, `context` or `update`. A
step's place depends only on the state of play, but its calls may be concurrent, and so come in no fixed
order. Each recorded call of a step answers one request:

1. A request gets a call that was the very same. That may be another task's, as with an episode's branches.
2. Otherwise it gets a call of its own task that differs only in noise, such as a date (`noise.py`).
3. Otherwise it gets the most similar call of its own task, or of one that went alike, where wording no longer
   matters. That is so if a later task has built on the step, if a fork inherited it, or if another release
   of driftlab made it. So a release can reword prompts, and still finish a paused run without paying again.
4. Otherwise it is a new call. If the step then never asks for all that it recorded, it has diverged.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import cast

from ...eventlog.encoding import difference, encode
from ...eventlog.events import Briefed, Called, Event, Restarted
from ...eventlog.messages import Request
from . import noise
from .recording import Recording

_SERVICES = ("judge", "responder")


class RecordedCalls:
    """The calls of one episode, by the place of their step."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._by_step: dict[str, list[Event[Called]]] = defaultdict(list)
        self._briefed_at: dict[str, int] = {}
        self._superseded: set[int] = set()
        by_task: dict[tuple[str, str], list[Event[Called]]] = defaultdict(list)
        for event in recording.events:
            match event.data:
                case Called():
                    call = cast("Event[Called]", event)
                    self.add(call)
                    by_task[event.run, event.task].append(call)
                case Briefed():
                    self._briefed_at[event.task] = event.id
                case Restarted(keeps_calls=keeps_calls):
                    self._supersede(by_task[event.run, event.task], keeps_calls)

    def add(self, call: Event[Called]) -> None:
        step = call.place.rpartition(f"/{call.data.role}/")[0] or call.place
        self._by_step[step].append(call)

    def start_over(self, task: str) -> None:
        """Take note of a `Restarted` that keeps the task's calls."""
        self._supersede(
            (call for calls in self._by_step.values() for call in calls if call.task == task), True
        )

    def _supersede(self, calls: Iterable[Event[Called]], keeps_calls: bool) -> None:
        """What a service said was about an action, which may be another one this time."""
        self._superseded.update(call.id for call in calls if not keeps_calls or call.data.role in _SERVICES)

    def of_step(self, task: str, place: str, needed_by: str, twins: Collection[str]) -> StepCalls:
        """`needed_by` is the first task that builds on the step, if any. `twins` went alike up to it."""
        recording, calls = self._recording, self._by_step.get(place, [])
        standing = [call for call in calls if call.id and call.id not in self._superseded]
        # Earlier releases bought a step's calls again if they had noise. The last at each place stands.
        latest = {call.place: call for call in standing if call.task == task}
        own = [
            call
            for call in standing
            if call.task == task and (call.id >= recording.this_release_from or call is latest[call.place])
        ]
        is_settled = bool(own) and self._briefed_at.get(needed_by, 0) > own[-1].id
        in_any_words = [
            call
            for call in own or (call for call in standing if call.task in twins)
            if is_settled or call.run != recording.run or call.id < recording.this_release_from
        ]
        return StepCalls(list(calls), own, in_any_words, is_settled, recording.requests)


@dataclass
class StepCalls:
    """The recorded calls of one step that have not been asked for again."""

    _unused: list[Event[Called]]
    _expected: list[Event[Called]]
    _in_any_words: list[Event[Called]]
    is_settled: bool
    """A later task has built on the step, so it made no calls but these."""
    _requests: Mapping[str, Request]

    def take(self, role: str, request: Request, request_hash: str) -> Called | None:
        same = (call for call in self._unused if (call.data.role, call.data.request) == (role, request_hash))
        call = next(same, None) or self._but_for_noise(role, request)
        call = call or self._most_similar(self._in_any_words, role, request)
        if call is None:
            return None
        for calls in (self._unused, self._expected, self._in_any_words):
            calls[:] = (other for other in calls if other is not call)
        return call.data

    def _but_for_noise(self, role: str, request: Request) -> Event[Called] | None:
        def is_alike(call: Event[Called]) -> bool:
            recorded = self._requests.get(call.data.request)
            return (
                recorded is not None
                and len(recorded.messages) == len(request.messages)
                and noise.signature(recorded) == noise.signature(request)
            )

        return next((call for call in self._expected if call.data.role == role and is_alike(call)), None)

    def expects_more(self, role: str | None = None) -> bool:
        return any(role in (call.data.role, None) for call in self._expected)

    def how_it_differs(self, role: str, request: Request) -> str:
        """For a request that has no recording, though it should."""
        call = self._most_similar(self._expected, role, request)
        problem = call and difference(self._requests[call.data.request], request)
        return (
            f"the request's {problem}"
            if problem
            else f"the {role} now makes a call that it did not make then"
        )

    def _most_similar(self, calls: list[Event[Called]], role: str, request: Request) -> Event[Called] | None:
        calls = [call for call in calls if call.data.role == role]
        if len(calls) < 2:
            return next(iter(calls), None)
        asked = _words(request)

        def distance(call: Event[Called]) -> int:
            recorded = _words(self._requests.get(call.data.request, Request(())))
            return ((asked - recorded) + (recorded - asked)).total()

        return min(calls, key=distance)


def _words(request: Request) -> Counter[bytes]:
    return Counter(re.findall(rb"\w+", encode(request.messages)))
