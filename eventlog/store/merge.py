"""Joining the shards of a run into the log that an unsharded run would have left."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..errors import LogError
from ..events import Data, Event, Resumed, Shard, Started, Stopped
from ..metrics.run_score import RunScore, score
from ..registry import scorer_of
from .batch import Batch
from .reader import Log, Run
from .writer import Writer

_ROWS_AT_ONCE = 1000
_SHARDS_LISTED = 20


class _ShardLog(NamedTuple):
    log: Log
    run: Run
    shard: Shard


def merge(
    shards: Sequence[str | os.PathLike[str]], output: str | os.PathLike[str], run: str | None = None
) -> list[RunScore]:
    """Join the shards of one or more runs in another log, and return the scores of the joined runs.

    Args:
        shards: The logs that `--shard` wrote. Every shard of a run must be given once.
        output: The log to add the runs to. It is made if need be, and unfinished runs can be resumed there.
        run: The name of the one run to merge. By default, all are merged.

    Raises:
        LogError: A shard is missing, given twice, still running or of another run. Nothing is written.
    """
    with ExitStack() as stack:
        logs = [stack.enter_context(Log(path)) for path in shards]
        runs: dict[str, list[_ShardLog]] = defaultdict(list)
        for log in logs:
            if os.path.exists(output) and log.path.samefile(output):
                raise LogError(f"{output}: is one of the shards. Merge into another file.")
            stack.enter_context(log.snapshot())
            for part in _parts(log, run):
                runs[part.run.name].append(part)
        for parts in runs.values():
            _check_alike(parts)
        for name, parts in runs.items():
            _check_complete(name, parts, others=[other for other in runs if other != name])
            parts.sort(key=lambda part: part.shard.number)

        writer = stack.enter_context(Writer(output, create=True))
        if taken := runs.keys() & writer.names():
            raise LogError(f"{output} has a run called `{min(taken)}` already. Merge into another file.")
        writer.commit(_batches(logs, list(runs.values())))
        return [result for name in runs for result in score(writer, name)]


def _parts(log: Log, name: str | None) -> Iterator[_ShardLog]:
    # Not `log.runs`, which would leave out a run whose protocol is missing: people delete merged shards.
    runs = [log.run(each) for each in (log.names() if name is None else [name])]
    if not runs:
        raise LogError(f"{log.path}: holds no run: it was stopped before one began.")
    for run in runs:
        if run.started.shard is None:
            choose = " Choose a run that is, with --run." if len(runs) > 1 else ""
            raise LogError(f"{log.path}: `{run.name}` is not a shard: it had no --shard.{choose}")
        if log.is_running(run):
            raise LogError(f"{log.path}: `{run.name}` is still running. Let it finish, or stop it first.")
        yield _ShardLog(log, run, run.started.shard)


def _identity(part: _ShardLog) -> dict[str, Any]:
    beginnings = part.log.events(part.run.name, Started, Resumed, episode="")
    settings = [e.data.settings for e in beginnings if isinstance(e.data, Started | Resumed)]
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
            elif what in ("prompts", "corpus"):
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
    count, given = parts[0].shard.count, {}
    for part in parts:
        earlier = given.setdefault(part.shard.number, part)
        if earlier is not part:
            raise LogError(
                f"{earlier.log.path} and {part.log.path} are both shard {part.shard.number}/{count} "
                f"of `{name}`. Give each shard once."
            )
    # With more shards than plays, the last ones are empty and have no log.
    missing = [n for n in range(1, min(count, parts[0].shard.plays) + 1) if n not in given]
    if missing:
        listed = ", ".join(f"{number}/{count}" for number in missing[:_SHARDS_LISTED])
        if len(missing) > _SHARDS_LISTED:
            listed += ", ..."
        noun = "shards" if len(missing) > 1 else "shard"
        message = f"`{name}` is missing {noun} {listed}."
        if others:
            message += f" Shards of one run share its name, and the others are `{'`, `'.join(others)}`."
        raise LogError(message)


def _batches(logs: list[Log], runs: list[list[_ShardLog]]) -> Iterator[Batch]:
    for log in logs:
        for (key,) in log.query("SELECT hash FROM texts"):
            yield Batch(texts={key: log.text(key)})
        # The first log to have a request also gave all its ancestors, so no chain of parents can loop.
        requests = log.query("SELECT hash, parent, CAST(parts AS BLOB) FROM requests")
        while rows := list(islice(requests, _ROWS_AT_ONCE)):
            yield Batch(requests=rows)
    for events in map(_events, runs):
        while rows := list(islice(events, _ROWS_AT_ONCE)):
            yield Batch(events=rows)


def _events(parts: list[_ShardLog]) -> Iterator[Event[Data]]:
    """An error counts only if it came after its run last resumed, so one `resumed` replaces them all."""
    first = parts[0].run

    def own(data: Data, when: float) -> Event[Data]:
        return Event(first.name, "", 0, "", "", when, data)

    notes = tuple(dict.fromkeys(note for part in parts for note in part.run.started.notes))
    yield own(replace(first.started, shard=None, notes=notes), min(part.run.time for part in parts))
    for log, run, _ in parts:
        yield from (e for e in log.events(run.name) if e.episode and e.id < run.began)
    if any(next(log.events(run.name, Resumed, episode=""), None) for log, run, _ in parts):
        yield own(Resumed(first.settings), time.time())
    for log, run, _ in parts:
        yield from (e for e in log.events(run.name) if e.episode and e.id > run.began)
    reasons = (part.run.stopped.reason for part in parts if part.run.stopped)
    yield own(Stopped(next(filter(None, reasons), "")), time.time())
