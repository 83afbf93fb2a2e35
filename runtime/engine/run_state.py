"""How far a run has come, and whether it may go on. The main thread reads it while the run plays."""

from __future__ import annotations

import time
from collections.abc import Hashable

from ...eventlog.events import Called, Data, Errored, Event, Failed, Judged, Searched
from ...eventlog.metrics.usage import Meter
from ..errors import Paused


class RunState:
    def __init__(self, run: str, max_cost: float | None = None) -> None:
        self.run = run
        self.planned = self.judged = self.errored = 0
        self.meter = Meter()
        self.reason = ""
        """Why no new call may start. Empty while they may."""
        self._max_cost = max_cost
        self._under_way: dict[Hashable, float] = {}
        self._wait = (0.0, "")

    def count(self, event: Event[Data]) -> None:
        """Take a committed event into account."""
        if isinstance(event.data, Called | Failed | Searched) and event.run == self.run:
            self.meter.add(event.data)
        elif isinstance(event.data, Judged | Errored):
            self.judged += isinstance(event.data, Judged)
            self.errored += isinstance(event.data, Errored)
            self._under_way.pop((event.episode, event.repeat, event.task), None)

    def advance(self, episode: str, repeat: int, task: str, share: float) -> None:
        self._under_way[episode, repeat, task] = share

    @property
    def done(self) -> float:
        """Tasks, with the finished shares of those under way."""
        return self.judged + self.errored + sum(list(self._under_way.values()))

    def stop(self, reason: str) -> None:
        """Let the calls in flight finish, and start no more. The first reason is kept."""
        self.reason = self.reason or reason

    def check(self) -> None:
        """Raise `Paused` unless another call may start."""
        if self._max_cost is not None and not self.reason:
            if (cost := self.meter.cost) is None:
                self.stop("the service does not report its tokens, so --max-cost cannot be kept")
            elif cost >= self._max_cost:
                self.stop(f"it has cost ${cost:.4f}, and --max-cost is ${self._max_cost:g}")
        if self.reason:
            raise Paused(self.reason)

    def waiting(self, seconds: float, why: str) -> None:
        self._wait = max(self._wait, (time.monotonic() + seconds, why))

    @property
    def wait(self) -> tuple[float, str]:
        """For how many more seconds some call is backing off, and why."""
        until, why = self._wait
        return max(0.0, until - time.monotonic()), why
