"""Telling a service that is down from one that is flaky. Either of two streaks shows an outage.

- *Nothing answers.* Every task in play has tried in vain to get any response, for some seconds. This does not
  wait for the retries to run out. A response, even an error, shows that the service is there.
- *Task after task errors,* with no reply between them from the service that failed them.

Failures come back sooner than replies, so a flaky service also begins with many failures in a row. That is
why both streaks are measured against the number of tasks in play.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from ...eventlog.events import Called, Data, Errored, Event, Failed, Searched

TaskKey = tuple[str, int, str]
"""An episode, its repeat and a task."""


class _Patience(NamedTuple):
    attempts: int
    seconds: float


_BEFORE_ANY_REPLY = _Patience(attempts=6, seconds=5)
_AFTER_A_REPLY = _Patience(attempts=12, seconds=30)  # a server that worked may only be restarting
_ERRORED_TASKS = 10


class OutageDetector:
    def __init__(self) -> None:
        self.errored_before: set[TaskKey] = set()
        """These may fail for reasons of their own. Counting them could keep `resume` from the rest."""
        self._patience = _BEFORE_ANY_REPLY
        self._unanswered: Counter[TaskKey] = Counter()
        self._unanswered_since = 0.0
        self._failing_role: dict[TaskKey, str] = {}
        self._errored: Counter[str] = Counter()

    def observe(self, event: Event[Data], in_play: Collection[TaskKey]) -> str:
        """Take a new event into account, and describe the outage if it shows one."""
        task = (event.episode, event.repeat, event.task)
        match event.data:
            case Called() | Searched() as reply:
                self._patience = _AFTER_A_REPLY
                self._unanswered.clear()
                self._failing_role.pop(task, None)
                del self._errored[reply.role if isinstance(reply, Called) else "search"]
            case Failed() as failure:
                self._failing_role[task] = failure.role
                return self._attempt_failed(task, failure, event.time, in_play)
            case Errored(cause="service", message=message) if task in self._failing_role:
                role = self._failing_role.pop(task)
                if task not in self.errored_before:
                    self._errored[role] += 1
                if self._errored[role] >= max(_ERRORED_TASKS, len(in_play)):
                    return f"{self._errored[role]} tasks in a row errored, the last with: {message}"
        return ""

    def _attempt_failed(
        self, task: TaskKey, failure: Failed, now: float, in_play: Collection[TaskKey]
    ) -> str:
        if failure.status is not None:
            self._unanswered.clear()
            return ""
        if not self._unanswered:
            self._unanswered_since = now
        self._unanswered[task] += 1
        attempts, seconds = self._unanswered.total(), now - self._unanswered_since
        is_long = attempts >= self._patience.attempts and seconds >= self._patience.seconds
        if is_long and all(each in self._unanswered for each in in_play):
            return f"{failure.model} gave no answer to {attempts} attempts in a row: {failure.error}"
        return ""
