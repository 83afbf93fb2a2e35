"""Watching a run's events for what its user must know: a service that is down, or a setting that is wrong."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from ...eventlog.events import Acted, Called, Data, Errored, Event, Failed, Judged, Observed, Searched
from ...eventlog.records import Action, Fault

TaskKey = tuple[str, int, str]
"""An episode, its repeat and a task."""


class _Patience(NamedTuple):
    attempts: int
    seconds: float


_BEFORE_ANY_REPLY = _Patience(attempts=6, seconds=5)
_AFTER_A_REPLY = _Patience(attempts=12, seconds=30)  # a server that worked may only be restarting
_ERRORED_TASKS = 10


class OutageDetector:
    """Tells a service that is down from one that is flaky. Either of two streaks shows an outage.

    - *Nothing answers.* Every task in play has tried in vain to get any response, for some seconds. This does
      not wait for the retries to run out. A response, even an error, shows that the service is there.
    - *Task after task errors,* with no reply between them from the service that failed them.

    Failures come back sooner than replies, so a flaky service also begins with many failures in a row. That
    is why both streaks are measured against the number of tasks in play.
    """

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


_SHARE = 0.25
_ENOUGH_TO_TELL = 8
"""So many unusable replies are reported at once. Fewer wait until it `is_late` in the run."""
_EXCERPT_CHARACTERS = 200

_LIKELY_CAUSES = {
    "cut_off": "`max_tokens` is too low for this model, whose reasoning counts towards it",
    "overflow": "the model's context is too small for this scenario. Raise it in the server and the profile",
    "refused": "the model or the provider's content filter refuses these prompts",
    "invalid": "no setting. The model's calls are read, but they break the task's rules, as in this example",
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
    """Notices early that many replies are unusable, since a wrong setting scores like a bad model.

    The environment decides what is unusable. It says so at once in the `fault` of its next observation, if it
    has such a field, and for the whole task in the judgement.
    """

    def __init__(self) -> None:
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

    def take_warning(self, *, is_late: bool) -> str:
        """The warning, once it is due, and only once. Otherwise nothing."""
        unusable = min(self._unusable.total(), self._replies)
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


class CacheCheck:
    """Notices early that a cache which should work does not, since input then costs up to ten times as much.

    It looks at a task's later turns, which repeat most of the turn before. `least` is the size of the
    smallest prompt that the agent's model caches.
    """

    def __init__(self, least: int) -> None:
        self._least = least
        self._last_prompts: dict[TaskKey, int] = {}
        self._misses = 0
        self._is_decided = False

    def observe(self, event: Event[Data]) -> None:
        data, key = event.data, (event.episode, event.repeat, event.task)
        if self._is_decided or not (isinstance(data, Called) and data.role == "agent" and data.tokens):
            return
        self._is_decided = data.tokens.cached_input > 0
        self._misses += self._last_prompts.get(key, 0) >= 1.5 * self._least
        self._last_prompts[key] = data.tokens.prompt

    def take_warning(self, *, is_late: bool) -> str:
        """The warning, once it is due, and only once. Otherwise nothing."""
        if self._is_decided or self._misses < (2 if is_late else _ENOUGH_TO_TELL):
            return ""
        self._is_decided = True
        return (
            f"nothing was read from the prompt cache, though {self._misses:,} calls went on from an earlier "
            "one, so the bill may be several times the estimate.\n  The likely cause: a gateway drops the "
            "cache marks or spreads calls over providers, or an agent changes the start of its prompt."
        )
