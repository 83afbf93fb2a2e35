"""Noticing early that many of a model's replies are unusable, since a wrong setting scores like a bad model.

The environment decides what is unusable. It says so at once in the `fault` of its next observation, if it
has such a field, and for the whole task in the judgement.
"""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, field

from ...eventlog.events import Acted, Data, Errored, Event, Judged, Observed
from ...eventlog.records import Action, Fault
from .outage import TaskKey

_SHARE = 0.25
_ENOUGH_TO_TELL = 8
"""So many unusable replies are reported at once. Fewer wait for `_SECONDS_TO_TELL`, or for the run's end."""
_SECONDS_TO_TELL = 45
_EXCERPT_CHARACTERS = 200

_LIKELY_CAUSES = {
    "cut_off": "`max_tokens` is too low for this model, whose reasoning counts towards it",
    "overflow": "the model's context is too small for this scenario. Raise it in the server and the profile",
    "refused": "the model or the provider's content filter refuses these prompts",
    "invalid": "the model does not keep to the tools' names, arguments or order",
}
_NO_CALL = (
    "the server does not turn this model's output into tool calls. "
    "Check its tool parser, or set `output_format: json` in the profile"
)


@dataclass
class _TaskReplies:
    last: Action
    is_last_counted: bool = False
    counted: Counter[str] = field(default_factory=Counter)


class ReplyCheck:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._replies = 0
        self._unusable: Counter[str] = Counter()
        self._examples: dict[str, tuple[str, str]] = {}
        """By kind of fault, the first example and its likely cause."""
        self._tasks: dict[TaskKey, _TaskReplies] = {}
        self._has_warned = False

    def observe(self, event: Event[Data]) -> None:
        key = (event.episode, event.repeat, event.task)
        task = self._tasks.get(key)
        match event.data:
            case Acted(action=action):
                self._replies += 1
                task = self._tasks.setdefault(key, _TaskReplies(action))
                task.last, task.is_last_counted = action, False
            case Observed(observation=observation) if task and not task.is_last_counted:
                fault = getattr(observation, "fault", None)
                if isinstance(fault, Fault):
                    task.is_last_counted = True
                    self._count(event, task, fault.kind, 1, fault.message)
            case Judged(judgement=judgement) if task:
                message = task.last.fault.message if task.last.fault else ""
                for kind, count in judgement.faults.items():
                    self._count(event, task, kind, count - task.counted[kind], message)
                del self._tasks[key]
            case Errored():
                self._tasks.pop(key, None)

    def _count(self, event: Event[Data], task: _TaskReplies, kind: str, count: int, message: str) -> None:
        if kind not in _LIKELY_CAUSES or count <= 0:
            return
        task.counted[kind] += count
        self._unusable[kind] += count
        if kind not in self._examples:
            excerpt = " ".join(str(task.last).split())[:_EXCERPT_CHARACTERS]
            example = f"{event.episode} at {event.place}: {excerpt}\n  {message}".rstrip()
            held_no_call = kind == "invalid" and task.last.fault is not None
            self._examples[kind] = (example, _NO_CALL if held_no_call else _LIKELY_CAUSES[kind])

    def take_warning(self, *, is_over: bool = False) -> str:
        """The warning, once it is due, and only once. Otherwise nothing."""
        unusable = min(self._unusable.total(), self._replies)
        is_late = is_over or time.monotonic() - self._began > _SECONDS_TO_TELL
        needed = 1 if is_late else _ENOUGH_TO_TELL
        if self._has_warned or unusable < max(needed, _SHARE * self._replies):
            return ""
        self._has_warned = True
        ((kind, _),) = self._unusable.most_common(1)
        example, cause = self._examples[kind]
        return (
            f"{unusable:,} of {self._replies:,} replies were unusable, and count against the score.\n"
            f"  For example, in {example}\n"
            f"  The likely cause: {cause}."
        )
