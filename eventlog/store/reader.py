"""Reading a log. It needs only sqlite3 and msgspec, touches no network, and never blocks the writer."""

from __future__ import annotations

import os
import sqlite3
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Self, TypeVar, overload

import msgspec

from ..encoding import digest, encode
from ..errors import EmptyLog, LogError, RunUnreadable, explained, explanation
from ..events import (
    TYPES,
    Briefed,
    D,
    Data,
    Event,
    Judged,
    Observed,
    Planned,
    Restarted,
    Resumed,
    Started,
    Stopped,
    without_superseded,
)
from ..messages import Message, Request, Tool
from ..registry import ProtocolUnavailable, not_installed, protocols, scorer_of
from ..upgrades import UPGRADES
from ..wording import counted
from . import lock, queries, schema, variants
from .request_delta import Assembler, Piece

T = TypeVar("T")

BUSY_SECONDS = 30
_MESSAGES_KEPT = 512

EpisodeNames = str | int | Sequence[str | int]
"""One episode or several, each by its id or its position from 0."""


class Run(msgspec.Struct, frozen=True):
    """A run's own events: how it `started`, and the `settings` and the id with which it last began."""

    name: str
    started: Started
    time: float
    settings: dict[str, Any]
    began: int
    stopped: Stopped | None

    @property
    def seed(self) -> int:
        return self.settings.get("seed", 0)

    @property
    def is_sequential(self) -> bool:
        """Whether its scores decide how many episodes it has, as with `--until`."""
        return bool(self.settings.get("until"))

    @property
    def is_settled(self) -> bool:
        """Whether `--until` has ended it."""
        return self.stopped is not None and self.stopped.cause == "until"


class Log:
    """A log that is open for reading. Use it in a `with` block, or `close` it.

    It can be read while a run writes to it. Every method raises `LogError` for a log that cannot be used.

    Args:
        path: The SQLite file.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        # What is stored under a hash never changes, and one request mostly repeats the one before.
        self._assembler = Assembler(self.pieces)
        self._message = lru_cache(_MESSAGES_KEPT)(partial(self.load, kind=Message))
        with explained(self.path):
            self._connection = self._connect()

    def _connect(self) -> sqlite3.Connection:
        if not os.path.isfile(self.path):
            raise LogError(
                f"{self.path}: {'is a folder' if os.path.isdir(self.path) else 'there is no such log'}."
            )
        try:
            return self._open("mode=rw")  # a read-only connection could not tidy away its -wal file
        except sqlite3.OperationalError:
            if os.path.exists(f"{self.path}-wal"):
                raise
            return self._open("immutable=1")  # a read-only folder has no room for one

    def _open(self, how: str) -> sqlite3.Connection:
        uri = f"{self.path.resolve().as_uri()}?{how}"
        connection = sqlite3.connect(
            uri, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            connection.execute("PRAGMA query_only = ON")
            if not schema.version(connection, self.path):
                raise EmptyLog(f"{self.path}: is empty: no run has started in it.")
        except BaseException:
            connection.close()
            raise
        return connection

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def query(self, sql: str, *parameters: Any) -> Iterator[Any]:
        """The rows of a plain SQL query."""
        try:
            cursor = self._connection.execute(sql, parameters)
            while rows := cursor.fetchmany(256):
                yield from rows
        except UnicodeEncodeError:  # a name with undecodable bytes, from a command line, matches no row
            return
        except sqlite3.Error as error:
            raise explanation(self.path, error) from error

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Within the block, a running log appears not to change."""
        self._connection.execute("SAVEPOINT snapshot")
        try:
            yield
        finally:
            self._connection.execute("RELEASE snapshot")

    def names(self) -> list[str]:
        """The runs' names, oldest first."""
        return [name for (name,) in self.query(queries.RUN_NAMES)]

    def runs(self, name: str | None = None) -> list[Run]:
        """All runs, or only the named one.

        Among all runs, one whose protocol is not installed is left out with a `RunUnreadable` warning, so
        that the others stay usable. If that leaves none, it is an error.
        """
        if name is not None:
            return [self.run(name)]
        runs, problems = self.readable_runs()
        if problems and not runs:
            raise ProtocolUnavailable("\n".join(problems))
        for problem in problems:
            warnings.warn(problem, RunUnreadable, stacklevel=2)
        return runs

    def readable_runs(self) -> tuple[list[Run], list[str]]:
        """The runs whose protocols can be loaded, and a message about each of the others."""
        runs, problems = [], []
        for name in self.names():
            try:
                runs.append(self.run(name))
            except ProtocolUnavailable as error:
                problems.append(str(error))
        return runs, problems

    def run(self, name: str) -> Run:
        """The named run. Raises `LogError` if there is none, or if its protocol cannot be loaded."""
        events = list(self.events(name, episode=""))
        started = events[0].data if events else None
        if not isinstance(started, Started):
            raise LogError(f"{self.path} has no run `{name}`. Its runs: {', '.join(self.names()) or 'none'}.")
        self._require_protocol(name, started)
        beginnings = [(e.data.settings, e.id) for e in events if isinstance(e.data, Started | Resumed)]
        settings, began = beginnings[-1]
        last = events[-1].data
        stopped = last if isinstance(last, Stopped) else None
        return Run(name, started, events[0].time, settings, began, stopped)

    def _require_protocol(self, run: str, started: Started) -> None:
        try:
            scorer_of(started.protocol)
        except ProtocolUnavailable as error:
            cause = str(error)
            if started.protocol not in protocols():
                cause = not_installed(started.protocol, started.package)
            raise ProtocolUnavailable(f"{self.path}: the run `{run}` cannot be read. {cause}") from error

    def is_running(self, run: Run) -> bool:
        """Whether a writer is playing this run now."""
        (opened_at,) = next(self.query("SELECT value FROM meta WHERE key = 'writer_opened_at'"), (0,))
        return run.stopped is None and run.began > opened_at and lock.is_held(self.path)

    def plan(self, run: str) -> list[Event[Planned]]:
        """Each episode and repeat of a run, in order."""
        latest = {(event.episode, event.repeat): event for event in self.events(run, Planned)}
        return sorted(latest.values(), key=lambda event: (event.data.position, event.repeat))

    def is_played(self, plan: Event[Planned]) -> bool:
        """Whether each task of an episode and repeat has a judgement."""
        sql = "SELECT count(*) FROM history WHERE run = ? AND episode = ? AND repeat = ? AND type = 'judged'"
        return next(self.query(sql, plan.run, plan.episode, plan.repeat))[0] >= len(plan.data.tasks)

    def episodes(self, run: str, names: EpisodeNames = ()) -> list[Event[Planned]]:
        """The plan of some episodes, each named by its id or its position from 0. No names means all."""
        plan = self.plan(run)
        names = [str(names)] if isinstance(names, str | int) else list(map(str, names))
        for name in names:
            if not any(name in (event.episode, str(event.data.position)) for event in plan):
                first, last = plan[0].episode, plan[-1].episode
                raise LogError(f"`{run}` has no episode `{name}`. It has {first} to {last}.")
        positions = set(names).difference(event.episode for event in plan)  # an imported id may be a number
        return [e for e in plan if not names or e.episode in names or str(e.data.position) in positions]

    @overload
    def events(self, run: str, /, **where: str | int | None) -> Iterator[Event[Data]]: ...
    @overload
    def events(self, run: str, /, *kinds: type[D], **where: str | int | None) -> Iterator[Event[D]]: ...
    def events(self, run: str, /, *kinds: type[Data], **where: str | int | None) -> Iterator[Event[Any]]:
        """A run's events in order, inherited and superseded ones included.

        Args:
            run: The run's name.
            *kinds: Event types, such as `events.Called`, to get only those.
            **where: Any of `episode`, `repeat`, `task` and `place`, to get only the events there.
        """
        if unknown := where.keys() - {"episode", "repeat", "task", "place"}:
            raise TypeError(f"events cannot be selected by {', '.join(unknown)}")
        given = {column: value for column, value in where.items() if value is not None}
        rows = self.query(queries.events(tuple(given), kinds), run, *given.values())
        for origin, episode, repeat, task, place, time, number, *stored in rows:
            data = self._decode(origin, place, number, *stored)
            yield Event(origin, episode, repeat, task, place, time, data, number)

    def tasks(
        self, plan: Event[Planned], *kinds: type[Data], task: str | None = None
    ) -> dict[str, list[Event[Data]]]:
        """The events of each begun task of an episode, in the plan's order, without superseded ones."""
        asked = (*kinds, Restarted) if kinds else ()
        found = defaultdict(list)
        recorded = list(self.events(plan.run, *asked, episode=plan.episode, repeat=plan.repeat, task=task))
        for event in without_superseded(recorded):
            found[event.task].append(event)
        return {name: found[name] for name in plan.data.tasks if name in found}

    def _decode(self, run: str, place: str, number: int, kind: str, version: int, data: str) -> Data:
        if (kind, version) not in DECODERS and (kind, version) not in UPGRADES:
            message = f"event {number} is `{kind}` of version {version}, from a newer driftlab"
            raise LogError(f"{self.path}: {message}. Upgrade driftlab.")
        try:
            while upgrade := UPGRADES.get((kind, version)):
                data, version = encode(upgrade(msgspec.json.decode(data), run)).decode(), version + 1
            return DECODERS[kind, version](data)
        except ProtocolUnavailable:
            self.run(run)  # raises, naming the package, unless the record's tag alone is wrong
            cause = "it is not of the run's protocol"
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            cause = str(error)
        where = f" at {place}" if place else ""
        raise Damaged(f"{self.path}: event {number} (`{kind}`{where}) is damaged: {cause}.")

    def text(self, key: str) -> bytes:
        """The JSON that is stored under a hash, checked against it."""
        body = self._whole_text(key) or self._variant(key)
        if digest(body) != key:
            raise Damaged(f"{self.path}: the text with hash {key} is {'altered' if body else 'missing'}.")
        return body

    def _whole_text(self, key: str) -> bytes:
        (body,) = next(self.query("SELECT CAST(body AS BLOB) FROM texts WHERE hash = ?", key), (b"",))
        return body

    def _variant(self, key: str) -> bytes:
        # A log of format 1 lacks their table until it is written to, which may be while it is read.
        if any(self.query("SELECT 1 FROM sqlite_master WHERE name = 'variants'")):
            for (pieces,) in self.query("SELECT CAST(pieces AS BLOB) FROM variants WHERE hash = ?", key):
                return variants.restore(pieces, self._whole_text)
        return b""

    def load(self, key: str, kind: type[T]) -> T:
        """A stored text as a value: a `Message`, for instance."""
        return msgspec.json.decode(self.text(key), type=kind)

    def pieces(self, request: str) -> tuple[str | None, list[Piece]]:
        """How a request is stored: its parent's hash, and its difference from that."""
        for parent, pieces in self.query("SELECT parent, parts FROM requests WHERE hash = ?", request):
            with suppress(msgspec.DecodeError):
                return parent, msgspec.json.decode(pieces, type=list[Piece])
        raise Damaged(f"{self.path}: the request with hash {request} is missing or unreadable.")

    def parts(self, request: str) -> Sequence[str]:
        """The hashes of a request's tools and messages, checked against its own."""
        parts = self._assembler.parts(request)
        if digest("".join(parts).encode()) != request:
            raise Damaged(f"{self.path}: the request with hash {request} is altered.")
        return parts

    def request(self, key: str) -> Request:
        """A request exactly as it was made."""
        tools, *messages = self.parts(key)
        return Request(tuple(map(self._message, messages)), self.load(tools, tuple[Tool, ...]))

    def check_whole(self) -> None:
        """Raises `Damaged` if the file is, or if rows are gone: they are numbered as they are appended."""
        (verdict,) = next(self.query("PRAGMA integrity_check(1)"))
        if verdict != "ok":
            raise Damaged(f"{self.path}: is damaged: {verdict}.")
        for table in ("events", "inherited"):
            (lost,) = next(self.query(f"SELECT max(rowid) - count(*) FROM {table}"))
            if lost:
                raise Damaged(f"{self.path}: is damaged: `{table}` has lost {counted(lost, 'row')}.")


class Damaged(LogError):
    """An event is missing or does not fit its type, or a text does not match its hash."""


LogLike = Log | str | os.PathLike[str]


@contextmanager
def opened(log: LogLike) -> Iterator[Log]:
    """A snapshot of a log that is open already, or of a path that is open for the block."""
    if isinstance(log, Log):
        with log.snapshot():
            yield log
    else:
        with Log(log) as own, own.snapshot():
            yield own


_RECORD_FIELDS: dict[type[Data], str] = {Briefed: "briefing", Observed: "observation", Judged: "judgement"}
"""The field that holds the record. A scorer names the record's type in an attribute of the same name."""


class _Tag(msgspec.Struct):
    protocol: str


@cache
def _holder(field: str, record_type: type) -> msgspec.json.Decoder:
    """A decoder for an object that holds one record in `field`."""
    return msgspec.json.Decoder(msgspec.defstruct("Holder", [(field, record_type)]))


def _decode_record(event_type: Callable[..., Data], field: str, stored: str) -> Data:
    """Only its protocol knows a record's type, so its JSON is first read for nothing but the tag."""
    tag = getattr(_holder(field, _Tag).decode(stored), field)
    record_type = getattr(scorer_of(tag.protocol), field)
    return event_type(getattr(_holder(field, record_type).decode(stored), field))


def _decoder(event_type: type[Data]) -> Callable[[str], Data]:
    if event_type in _RECORD_FIELDS:
        return partial(_decode_record, event_type, _RECORD_FIELDS[event_type])
    return msgspec.json.Decoder(event_type).decode


DECODERS = {(name, event_type.version): _decoder(event_type) for name, event_type in TYPES.items()}
"""By type and version."""
