"""Joining logs. Whole runs are copied, and shards become the run that an unsharded one would have been.

Events get new ids in the output, so what a fork inherits by id is mapped to those.
"""

from __future__ import annotations

import heapq
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, count
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..encoding import encode
from ..errors import LogError
from ..events import Data, Event, Resumed, Shard, Started, Stopped
from ..metrics.run_score import RunScore, lineage, score
from ..registry import scorer_of
from .batch import Batch
from .contents import Contents
from .reader import Log, Run
from .writer import Writer

_SHARDS_LISTED = 20


RunOrigin = tuple[object, ...]


def origin(run: Run) -> RunOrigin:
    """What is the same in every copy of a run, whatever it is called there."""
    started = run.started
    return run.time, started.player, started.profile, started.source, started.spec, encode(started.settings)


class _ShardLog(NamedTuple):
    log: Log
    run: Run
    shard: Shard


def merge(
    shards: Sequence[str | os.PathLike[str]], output: str | os.PathLike[str], run: str | None = None
) -> list[RunScore]:
    """Join the runs of some logs in another log, and return their scores.

    Args:
        shards: Any logs. Every shard of a run must be given once. A whole run whose name is taken gets its
            log's name after it.
        output: The log to add the runs to. It is made if need be, and unfinished runs can be resumed there.
        run: The name of the one run to merge, with those that it derives from. Nothing of any other is
            copied. By default, all are merged.

    Raises:
        LogError: A run is given twice or still running, a shard is missing or of another run, or a log
            is damaged. Nothing is written.
    """
    with ExitStack() as stack:
        logs = [stack.enter_context(Log(path)) for path in shards]
        runs: dict[str, list[_ShardLog]] = defaultdict(list)
        whole: list[tuple[Log, Run]] = []
        for log in logs:
            if os.path.exists(output) and log.path.samefile(output):
                raise LogError(f"{output}: is one of the shards. Merge into another file.")
            stack.enter_context(log.snapshot())
            log.check_whole()  # the copy would hide it
        for log in holding(run, logs):
            for each in _stopped_runs(log, run):
                if each.started.shard:
                    runs[each.name].append(_ShardLog(log, each, each.started.shard))
                else:
                    whole.append((log, each))
        for parts in runs.values():
            _check_alike(parts)
        for name, parts in runs.items():
            strangers = [log for log, each in whole if each.name == name]
            if strangers and len(parts) < parts[0].shard.count:
                raise LogError(f"{strangers[0].path}: `{name}` is not a shard: it had no --shard.")
            _check_complete(name, parts, others=[other for other in runs if other != name])
            parts.sort(key=lambda part: part.shard.number)

        with Writer(output, create=True) as writer:
            if taken := runs.keys() & writer.names():
                raise LogError(f"{output} has a run called `{min(taken)}` already. Merge into another file.")
            _check_given_once([*((writer, each) for each in writer.readable_runs()[0]), *whole])
            names = _free_names(whole, taken={*runs, *writer.names()})
            writer.commit(_batches(writer, logs, list(runs.values()), names))
    # Only now, since a run that crashed would look as if the open writer were playing it.
    return [result for name in (*runs, *names.values()) for result in score(output, name)]


def holding(run: str | None, logs: list[Log]) -> list[Log]:
    """The logs that have a run. If none has, all of them, so that the first says which runs it has."""
    return [log for log in logs if run is None or run in log.names()] or logs


def _stopped_runs(log: Log, name: str | None) -> list[Run]:
    names = log.names()
    if name is not None:
        names = [*(link.parent for link in reversed(lineage(log, log.run(name)))), name]
    if not names:
        raise LogError(f"{log.path}: holds no run: it was stopped before one began.")
    # Not `log.runs`, which would leave out a run whose protocol is missing: people delete merged logs.
    runs = list(map(log.run, names))
    for run in runs:
        if log.is_running(run):
            raise LogError(f"{log.path}: `{run.name}` is still running. Let it finish, or stop it first.")
    return runs


def _check_given_once(runs: list[tuple[Log, Run]]) -> None:
    holders: dict[RunOrigin, Log] = {}
    for log, run in runs:
        holder = holders.setdefault(origin(run), log)
        if holder is not log:
            raise LogError(f"{holder.path} and {log.path} both hold the run `{run.name}`. Give it once.")


def _free_names(runs: list[tuple[Log, Run]], taken: set[str]) -> dict[tuple[Log, str], str]:
    """The name that each whole run has in the output."""
    names = {}
    for log, run in runs:
        longer = f"{run.name}-{log.path.stem}"
        candidates = chain([run.name, longer], (f"{longer}-{number}" for number in count(2)))
        names[log, run.name] = next(name for name in candidates if name not in taken)
        taken.add(names[log, run.name])
    return names


def _identity(part: _ShardLog) -> dict[str, Any]:
    settings = [e.data.settings for e in part.log.events(part.run.name, Started, Resumed, episode="")]
    return {
        "number of shards": part.shard.count,
        "protocol": part.run.started.protocol,
        "version of driftlab": part.run.started.versions.get("driftlab"),
        **part.shard.whole,
        **scorer_of(part.run.started.protocol).shard_identity(settings),
    }


def _check_alike(parts: list[_ShardLog]) -> None:
    first, ours = parts[0], _identity(parts[0])
    for part in parts[1:]:
        if difference := first_difference(ours, _identity(part)):
            what, a, b = difference
            detail = f": {a!r} and {b!r}"
            if what == "episodes":
                detail = ". Their source, --episodes or --limit differs"
            elif what in ("prompts", "corpus", "seed"):
                detail = ""
            raise LogError(
                f"{first.log.path} and {part.log.path} are shards of different runs called "
                f"`{part.run.name}`. They differ in the {what}{detail}."
            )


def first_difference(ours: dict[str, Any], theirs: dict[str, Any]) -> tuple[str, Any, Any] | None:
    """The first setting in which two runs differ, in words, and its value in each."""
    for key in ours | theirs:
        a, b = ours.get(key), theirs.get(key)
        if isinstance(a, dict) and isinstance(b, dict) and (inner := first_difference(a, b)):
            return f"{key}'s `{inner[0]}`", inner[1], inner[2]
        if a != b:
            return key, a, b
    return None


def _check_complete(name: str, parts: list[_ShardLog], others: list[str]) -> None:
    total, given = parts[0].shard.count, {}
    for part in parts:
        earlier = given.setdefault(part.shard.number, part)
        if earlier is not part:
            raise LogError(
                f"{earlier.log.path} and {part.log.path} are both shard {part.shard.number}/{total} "
                f"of `{name}`. Give each shard once."
            )
    # With more shards than plays, the last ones are empty and have no log.
    missing = [n for n in range(1, min(total, parts[0].shard.plays) + 1) if n not in given]
    if missing:
        listed = ", ".join(f"{number}/{total}" for number in missing[:_SHARDS_LISTED])
        if len(missing) > _SHARDS_LISTED:
            listed += ", ..."
        noun = "shards" if len(missing) > 1 else "shard"
        message = f"`{name}` is missing {noun} {listed}."
        if others:
            message += f" Shards of one run share its name, and the others are `{'`, `'.join(others)}`."
        raise LogError(message)


def _batches(
    output: Log, logs: list[Log], runs: list[list[_ShardLog]], names: dict[tuple[Log, str], str]
) -> Iterator[Batch]:
    contents = {log: Contents(log) for log in logs}
    inherited = [
        (log, name, *row)
        for (log, old_name), name in names.items()
        for row in log.query("SELECT episode, repeat, event FROM inherited WHERE run = ?", old_name)
    ]
    new_ids = {(log, event): 0 for log, *_, event in inherited}
    (last_id,) = next(output.query("SELECT coalesce(max(id), 0) FROM events"))
    events = enumerate(chain(*map(_events, runs), *(_copies(log, names) for log in logs)), last_id + 1)
    for new_id, (log, event) in events:
        if (log, event.id) in new_ids:
            new_ids[log, event.id] = new_id
        batch = Batch([event])
        contents[log].add_to(batch, event.data)
        yield batch
    yield Batch(
        inherited=[(run, episode, repeat, new_ids[log, old]) for log, run, episode, repeat, old in inherited]
    )


def _copies(log: Log, names: dict[tuple[Log, str], str]) -> Iterator[tuple[Log, Event[Data]]]:
    """The events of a log's whole runs under their new names, in their order, on which forks rely."""
    renamed = {old: new for (source, old), new in names.items() if source is log}

    def own_events(run: str) -> Iterator[Event[Data]]:
        return (event for event in log.events(run) if event.run == run)

    for event in heapq.merge(*map(own_events, renamed), key=lambda event: event.id):
        data, name = event.data, renamed[event.run]
        if isinstance(data, Started | Resumed):
            lists = data.settings.keys() & {"budget_runs", "until_runs"}
            groups = {key: [renamed[run] for run in data.settings[key] if run in renamed] for key in lists}
            data = replace(data, settings=data.settings | groups)
        if isinstance(data, Started):
            if data.lineage:
                parent = renamed.get(data.lineage.parent, data.lineage.parent)
                data = replace(data, lineage=replace(data.lineage, parent=parent))
            if name != event.run:
                data = replace(data, notes=(*data.notes, f"it was called `{event.run}` before a merge."))
        yield log, replace(event, run=name, data=data)


def _events(parts: list[_ShardLog]) -> Iterator[tuple[Log, Event[Data]]]:
    """An error counts only if it came after its run last resumed, so one `resumed` replaces them all."""
    first = parts[0].run

    def own(data: Data, when: float) -> tuple[Log, Event[Data]]:
        return parts[0].log, Event(first.name, "", 0, "", "", when, data)

    notes = tuple(dict.fromkeys(note for part in parts for note in part.run.started.notes))
    yield own(replace(first.started, shard=None, notes=notes), min(part.run.time for part in parts))
    for log, run, _ in parts:
        yield from ((log, e) for e in log.events(run.name) if e.episode and e.id < run.began)
    if any(next(log.events(run.name, Resumed, episode=""), None) for log, run, _ in parts):
        yield own(
            Resumed(
                first.settings, reads=first.started.reads, release=first.started.versions.get("driftlab", "")
            ),
            time.time(),
        )
    for log, run, _ in parts:
        yield from ((log, e) for e in log.events(run.name) if e.episode and e.id > run.began)
    reasons = (part.run.stopped.reason for part in parts if part.run.stopped)
    yield own(Stopped(next(filter(None, reasons), "")), time.time())
