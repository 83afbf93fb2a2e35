"""Where a run stands: the state of each task that has no score, and whether its calls are getting through.

Pages warn of a model whose last three attempts failed, or half of its last 40, and of a run that has recorded
nothing for two minutes.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from ...eventlog import Event
from ...eventlog.events import Errored, Failed
from ...eventlog.metrics.run_score import open_errors
from ...eventlog.registry import scorer_of
from ...eventlog.wording import counted
from .filters import Filter
from .log_index import CellView, Plan, RunView

State = Literal["errored", "running", "paused", "not started", "scored"]
STATES: tuple[State, ...] = ("errored", "running", "paused", "not started", "scored")
"""A `paused` task has begun, and is not being played now."""

_EVENTS_SEARCHED, _ATTEMPTS_WEIGHED, _FAILURES_WORTH_TELLING = 5000, 40, 3
_QUIET_SECONDS = 120

_BEGUN = """
SELECT episode, repeat, task, max(type = 'judged'), max(id) FROM history
WHERE run = ? AND task != '' GROUP BY episode, repeat, task
"""
# The plus makes SQLite walk back from the newest event, and not through the whole run.
_LATEST_ATTEMPTS = """
SELECT type, coalesce(json_extract(data, '$.role'), 'search'), data FROM events
WHERE id > max(?, (SELECT max(id) FROM events) - ?) AND +run = ?
AND type IN ('called', 'searched', 'failed') ORDER BY id DESC
"""


@dataclass(frozen=True)
class RunProgress:
    """`states` and `errors` are by episode, repeat and task. Errors that were retried since are left out."""

    is_finished: bool
    states: dict[tuple[str, int, str], State] = field(default_factory=dict)
    errors: dict[tuple[str, int, str], Event[Errored]] = field(default_factory=dict)

    def of_task(self, plan: Plan, task: str) -> State:
        if self.is_finished:
            return "scored"
        return self.states.get((plan.episode, plan.repeat, task), "not started")

    def of_episode(self, plan: Plan) -> State:
        found = {self.of_task(plan, task) for task in plan.data.tasks}
        if "scored" in found and "not started" in found:
            found.add("paused")
        return next(state for state in STATES if state in found)


def progress(shown: RunView) -> RunProgress:
    def read() -> RunProgress:
        if all(map(shown.log.is_played, shown.plans())):
            return RunProgress(is_finished=True)
        found = RunProgress(is_finished=False)
        for episode, repeat, task, is_judged, last in shown.log.query(_BEGUN, shown.run.name):
            state: State = "running" if shown.running and last > shown.run.began else "paused"
            found.states[episode, repeat, task] = "scored" if is_judged else state
        for key, errors in open_errors(shown.log, shown.run).items():
            if found.states.get(key) != "scored":
                found.states[key], found.errors[key] = "errored", errors[-1]
        return found

    return shown.remember("progress", read)


def tally(cell: CellView, chosen: Filter, *, covered: bool = True) -> Counter[State]:
    """The states of what the coverage counts, or else of the tasks that it does not."""

    def count() -> Iterator[State]:
        scorer, standing = scorer_of(cell.protocol), {shown: progress(shown) for shown in cell.runs}
        for shown, plan in cell.plays(chosen):
            if covered and scorer.unit == "episodes":
                yield standing[shown].of_episode(plan)
            else:
                for task in (task for task in plan.data.tasks if scorer.covers(task) == covered):
                    yield standing[shown].of_task(plan, task)

    return cell.remember(("tally", chosen, covered), lambda: Counter(count()))


class Alert(NamedTuple):
    """What is wrong with a run that is running. `error` is the latest that a service gave, if any."""

    summary: str
    error: str = ""


def alerts(shown: RunView) -> list[Alert]:
    """They are read afresh for each page, from the run's newest events alone."""
    return [*_failing_calls(shown), *_silence(shown)] if shown.running else []


def _failing_calls(shown: RunView) -> Iterator[Alert]:
    """Each role is weighed alone, since an agent that answers would hide a judge that does not."""
    attempts: dict[str, list[Failed | None]] = defaultdict(list)
    for kind, role, data in shown.log.query(
        _LATEST_ATTEMPTS, shown.run.began, _EVENTS_SEARCHED, shown.run.name
    ):
        if len(attempts[role]) < _ATTEMPTS_WEIGHED:
            attempts[role].append(msgspec.json.decode(data, type=Failed) if kind == "failed" else None)
    for latest in attempts.values():
        failures = [each for each in latest if each]
        streak = latest.index(None) if None in latest else len(latest)
        if streak >= min(_FAILURES_WORTH_TELLING, len(latest)):
            told = f"The last {counted(streak, 'attempt')} to call {failures[0].model} failed."
            yield Alert(told, failures[0].error)
        elif len(failures) >= max(_FAILURES_WORTH_TELLING, len(latest) / 2):
            told = f"{len(failures)} of the last {len(latest)} attempts to call {failures[0].model} failed."
            yield Alert(told, failures[0].error)


def _silence(shown: RunView) -> Iterator[Alert]:
    newest = "SELECT time FROM events WHERE +run = ? ORDER BY id DESC LIMIT 1"
    if (seconds := time.time() - next(shown.log.query(newest, shown.run.name))[0]) >= _QUIET_SECONDS:
        yield Alert(f"It has recorded nothing for {counted(int(seconds // 60), 'minute')}.")
