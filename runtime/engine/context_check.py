"""Noticing a context that is too small for a task's first request.

That overflow is scored like any other, though no reply could have avoided it. So the user is told at once.
"""

from __future__ import annotations

from ...eventlog.events import Called, Data, Event, Judged, Recalled
from .outage import TaskKey


class ContextCheck:
    def __init__(self) -> None:
        self._grown: set[TaskKey] = set()
        """The open tasks whose next request holds a reply or memory, for which the agent answers."""
        self._has_warned = False

    def observe(self, event: Event[Data]) -> str:
        """Take an event into account. The first one that shows too small a context gets a warning."""
        task = (event.episode, event.repeat, event.task)
        match event.data:
            case Called(role="agent", finish="overflow") if task not in self._grown and not self._has_warned:
                self._has_warned = True
                return (
                    f"the first request of a task does not fit in the model's context "
                    f"({event.episode} at {event.place}).\n"
                    "  No reply could have avoided that, yet it counts against the score.\n"
                    "  Give the server more context, raise any `context_tokens` in the profile, "
                    "and start a new run."
                )
            case Called(role="agent") | Recalled():
                self._grown.add(task)
            case Judged():
                self._grown.discard(task)
        return ""
