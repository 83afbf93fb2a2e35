"""How far a run has come, and whether it may go on. The main thread reads it while the run plays."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext

from ...eventlog.events import Called, Data, Errored, Event, Failed, Judged, Searched, StopCause
from ...eventlog.metrics.usage import Meter
from ..errors import Paused
from .budget import Budget, PlannedCall
from .health import CacheCheck, OutageDetector, ReplyCheck, TaskKey

_SECONDS_TO_TELL = 45


class RunState:
    def __init__(self, run: str, budget: Budget | None = None, least_cached: int | None = None) -> None:
        self.run = run
        self.planned = self.judged = self.errored = 0
        self.meter = Meter()
        self.reason = ""
        """Why no new call may start. Empty while they may."""
        self.cause: StopCause | None = None
        self.warnings: deque[str] = deque()
        """What the user should be told, until the main thread takes it."""
        self._budgets = [budget] if budget else []
        self._counted_in = list(self._budgets)
        self._outages = OutageDetector()
        self._checks = [ReplyCheck(), *([CacheCheck(least_cached)] if least_cached else [])]
        self._late_from = time.monotonic() + _SECONDS_TO_TELL
        self._under_way: dict[TaskKey, float] = {}
        self._wait = (0.0, "")

    def share(self, budget: Budget) -> None:
        """Spend from a budget of several runs too. Call it before `begin`."""
        self._budgets.append(budget)
        self.count_towards(budget)

    def count_towards(self, budget: Budget) -> None:
        """Add the run's costs to a budget, which may be one that cannot pause it. Call it before `begin`."""
        self._counted_in.append(budget)

    def begin(self, planned: int, logged: Iterable[Event[Data]]) -> None:
        """Start from what the log holds of the run."""
        self.planned = planned
        self._under_way.clear()  # verification went through tasks that are not in play yet
        for event in logged:
            if isinstance(event.data, Errored):
                self._outages.errored_before.add((event.episode, event.repeat, event.task))
            else:
                self._add(event)

    def count(self, event: Event[Data]) -> None:
        """Take a newly committed event into account."""
        self._add(event)
        if outage := self._outages.observe(event, self._under_way):
            self.stop(outage, "outage")
        if self.meter.calls:  # without a model, there is no setting to suspect
            for check in self._checks:
                check.observe(event)

    def _add(self, event: Event[Data]) -> None:
        if isinstance(event.data, Called | Failed | Searched) and event.run == self.run:
            self.meter.add(event.data)
            if not isinstance(event.data, Searched):
                for budget in self._counted_in:
                    budget.count(event.data)
        elif isinstance(event.data, Judged | Errored):
            self.judged += isinstance(event.data, Judged)
            self.errored += isinstance(event.data, Errored)
            self._under_way.pop((event.episode, event.repeat, event.task), None)

    def review_replies(self, *, is_over: bool = False) -> None:
        """Add a warning if many replies were unusable, or none came from the cache."""
        is_late = is_over or time.monotonic() > self._late_from
        for warning in filter(None, [check.take_warning(is_late=is_late) for check in self._checks]):
            self.warnings.append(f"warning: {self.run}: {warning}")

    def advance(self, episode: str, repeat: int, task: str, share: float) -> None:
        self._under_way[episode, repeat, task] = share

    @property
    def done(self) -> float:
        """Tasks, with the finished shares of those under way."""
        return self.judged + self.errored + sum(list(self._under_way.values()))

    def stop(self, reason: str, cause: StopCause | None = None) -> None:
        """Let the calls in flight finish, and start no more. The first reason is kept."""
        if not self.reason:
            self.reason, self.cause = reason, cause

    def settle(self, reason: str) -> None:
        """It has played enough, so any reason to pause no longer matters."""
        self.reason, self.cause = reason, "until"

    def check(self) -> None:
        """Raise `Paused` unless another call may start."""
        for budget in self._budgets:
            if why := budget.why_exhausted():
                self.stop(why, "budget")
        if self.reason:
            raise Paused(self.reason)

    def reserved(self, plan: Callable[[], PlannedCall]) -> AbstractAsyncContextManager[None]:
        """For the block in which a call is made and committed. It waits for room in each budget."""
        return self._reserved_in_all(plan()) if self._budgets else nullcontext()

    @asynccontextmanager
    async def _reserved_in_all(self, call: PlannedCall) -> AsyncIterator[None]:
        # Its own budget comes first, so that it holds no shared room while it waits for its own.
        async with AsyncExitStack() as reservations:
            for budget in self._budgets:
                await reservations.enter_async_context(budget.reserved(call, self.check))
            yield

    def waiting(self, seconds: float, why: str) -> None:
        self._wait = max(self._wait, (time.monotonic() + seconds, why))

    @property
    def wait(self) -> tuple[float, str]:
        """For how many more seconds some call is backing off, and why."""
        until, why = self._wait
        return max(0.0, until - time.monotonic()), why
