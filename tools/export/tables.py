"""The tables that can be exported: their columns, and their rows for a run."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import asdict

from ...eventlog import Event, Log
from ...eventlog.encoding import encode
from ...eventlog.events import Called, Failed, Planned, Resumed, Started
from ...eventlog.messages import Message
from ...eventlog.metrics.aggregate import judged, values
from ...eventlog.metrics.coordinates import SECRET, shown_seed
from ...eventlog.metrics.run_score import open_errors
from ...eventlog.metrics.usage import Use, paid, usage
from ...eventlog.registry import scorer_of
from ...eventlog.store.reader import Run
from ..transcript import message_text
from .formats import Columns, Row
from .transcripts import chats


@dataclass(frozen=True)
class ExportTable:
    """An `open_ended` table has further columns, such as labels and metrics, that its rows bring along."""

    columns: Columns
    rows: Callable[[Log, Run], Iterator[Row]]
    open_ended: bool = False

    def columns_for(self, rows: Callable[[], Iterable[Row]]) -> Columns:
        """A header comes before its rows, so an open-ended table is read once for that alone."""
        found: dict[str, set[type]] = defaultdict(set)
        for row in rows() if self.open_ended else ():
            for name, cell in row.items():
                found[name].add(type(cell))
        further = {name: _kind(kinds - {type(None)}) for name, kinds in found.items()}
        return {**self.columns, **{name: kind for name, kind in further.items() if name not in self.columns}}


def _kind(kinds: set[type]) -> type:
    """The narrowest type of column that holds values of all these types."""
    for kind in (str, bool, int):
        if kinds <= {kind}:
            return kind
    return float if kinds <= {int, float} else object


def _episodes(log: Log, run: Run) -> Iterator[Row]:
    errored = {key[:2] for key in open_errors(log, run)}
    for plan in log.plan(run.name):
        tasks = judged(log, run.name, plan)
        used = paid(log, run.name, episode=plan.episode, repeat=plan.repeat)
        unfinished = "errored" if (plan.episode, plan.repeat) in errored else "pending"
        own = {
            "status": "scored" if len(tasks) == len(plan.data.tasks) else unfinished,
            "tasks": len(plan.data.tasks),
            "tasks_scored": len(tasks),
            "faults": sum((Counter(task.judgement.faults) for task in tasks), Counter()),
        }
        metrics = values(scorer_of(run.started.protocol), tasks)
        yield plan.data.labels | metrics | _about(run, plan) | own | _used(used)


def _tasks(log: Log, run: Run) -> Iterator[Row]:
    scorer, errored = scorer_of(run.started.protocol), open_errors(log, run)
    for plan in log.plan(run.name):
        scored, used = {each.task: each for each in judged(log, run.name, plan)}, defaultdict(list)
        for event in paid(log, run.name, episode=plan.episode, repeat=plan.repeat):
            used[event.task].append(event)
        for task in plan.data.tasks:
            status = "errored" if (plan.episode, plan.repeat, task) in errored else "pending"
            outcome: Row = {}
            if found := scored.get(task):
                status = "scored"
                if scorer.unit == "episodes":  # the metrics of an episode with only this task
                    outcome = values(scorer, [found._replace(first=True)])
                fields = asdict(found.judgement).items()
                outcome |= {name: cell for name, cell in fields if isinstance(cell, str | int | float)}
                outcome |= {"faults": found.judgement.faults, "judgement": found.judgement}
            own = {"task": task, "status": status}
            yield outcome | _about(run, plan) | own | _used(used[task])


def _about(run: Run, plan: Event[Planned]) -> Row:
    where = {"run": run.name, "episode": plan.episode, "repeat": plan.repeat}
    return where | {
        "protocol": run.started.protocol,
        "agent": run.started.agent,
        "scenario": plan.data.scenario,
    }


def _used(events: Iterable[Use]) -> Row:
    total = usage(events)
    return {name: getattr(total, name) for name in _USAGE}


def _calls(log: Log, run: Run) -> Iterator[Row]:
    """Only those that this run paid for, so that a column's sum is what `score` reports."""
    for event in paid(log, run.name):
        row = asdict(event.data) | _place(run, event) | _used([event])
        if isinstance(event.data, Called):
            yield row | {"status": "answered", "reply": message_text(log.load(event.data.reply, Message))}
        elif isinstance(event.data, Failed):
            yield row | {"status": "failed"}


def _events(log: Log, run: Run) -> Iterator[Row]:
    for event in log.events(run.name):
        data = event.data
        if isinstance(data, Started | Resumed) and shown_seed(run.seed) == SECRET:
            data = json.loads(encode(data).replace(b"%d" % run.seed, encode(SECRET)))
        own = {"origin": event.run, "type": event.type, "version": event.data.version, "data": data}
        yield _place(run, event) | own


def _place(run: Run, event: Event) -> Row:
    return asdict(event) | {"run": run.name}


def _transcripts(log: Log, run: Run) -> Iterator[Row]:
    for plan in log.plan(run.name):
        yield from (_about(run, plan) | row for row in chats(log, run, plan))


def protocol_table(name: str, runs: Sequence[Run]) -> ExportTable | None:
    """The table that the runs' protocols add under a name, if any does. Other runs have no rows in it."""
    protocols = dict.fromkeys(run.started.protocol for run in runs)
    own = {each: scorer_of(each).tables[name] for each in protocols if name in scorer_of(each).tables}
    if not own:
        return None

    def rows(log: Log, run: Run) -> Iterator[Row]:
        for plan in log.plan(run.name) if run.started.protocol in own else ():
            for task in judged(log, run.name, plan):
                for row in own[run.started.protocol].rows(task):
                    yield {**row, **_about(run, plan)}

    columns = {name: kind for table in own.values() for name, kind in table.columns.items()}
    return ExportTable(_ABOUT | columns, rows)


def _of(kind: type, names: str) -> dict[str, type]:
    return dict.fromkeys(names.split(), kind)


_ABOUT = _of(str, "run protocol agent scenario episode") | {"repeat": int}
_PLACE = {"id": int, "run": str, "episode": str, "repeat": int, "task": str, "place": str, "time": float}
_TOKENS = _of(int, "input_tokens cached_input_tokens cache_write_tokens output_tokens")
_USAGE = {"calls": int, **_TOKENS, "cost": float}

COORDINATES = _of(str, "source model profile method mode") | {"seed": int, "overrides": object}
"""The columns that every table gets from its run."""

TABLES = {
    "episodes": ExportTable(
        _ABOUT | {"status": str, "tasks": int, "tasks_scored": int, "faults": object} | _USAGE,
        _episodes,
        open_ended=True,
    ),
    "tasks": ExportTable(
        _ABOUT | _of(str, "task status") | _of(object, "faults judgement") | _USAGE, _tasks, open_ended=True
    ),
    "calls": ExportTable(
        _PLACE
        | _of(str, "role model status finish")
        | _TOKENS
        | {"reasoning_tokens": int, "cost": float, "seconds": float}
        | _of(str, "request reply error"),
        _calls,
    ),
    "events": ExportTable(_PLACE | {"origin": str, "type": str, "version": int, "data": object}, _events),
    "transcripts": ExportTable(
        _ABOUT | _of(str, "task origin model") | {"retold": bool} | _of(object, "messages tools"),
        _transcripts,
    ),
}
