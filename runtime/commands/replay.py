"""`replay`: does the environment still say what the log says that it said? No agent or service is run."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any, cast

from msgspec import Struct

from ...compiler.encoding import decode_episode
from ...eventlog import events
from ...eventlog.encoding import difference
from ...eventlog.events import D, Data, Event
from ...eventlog.store import snapshots
from ...eventlog.store.reader import Damaged, Log, LogLike, Run, opened
from ..core.environment import Environment
from ..core.protocol import protocol_named
from ..engine.rollout import Rollout
from ..engine.run_config import logged_settings

_PLAY = (events.Briefed, events.Observed, events.Acted, events.Answered, events.Judged)


class ReplayDifference(Struct, frozen=True):
    episode: str
    repeat: int
    task: str
    place: str
    message: str

    def __str__(self) -> str:
        where = [f"episode {self.episode}"]
        if self.repeat:
            where.append(f"repeat {self.repeat}")
        if not self.place.startswith(self.task):
            where.append(self.task)
        if self.place:
            where.append(f"at {self.place}")
        return f"{', '.join(where)}: {self.message}"


class Replay(Struct):
    """How many `tasks` and `steps` of a run matched, and its first `difference` if it has one."""

    run: str
    tasks: int = 0
    steps: int = 0
    difference: ReplayDifference | None = None


class _Differs(Exception):
    """Carries the place and the message."""


class _Ends(Exception):
    """The recording of an unfinished task ends here."""


def replay(log: LogLike, run: str | None = None) -> list[Replay]:
    """Feed each run's logged actions and answers to fresh environments, and compare all that they give.

    Args:
        log: The path of a log, or an open `Log`.
        run: One run's name. By default, all.
    """
    with opened(log) as reader:
        return [_replay_run(reader, each) for each in reader.runs(run)]


def _replay_run(log: Log, run: Run) -> Replay:
    result = Replay(run.name)
    protocol, settings = protocol_named(run.started.protocol), logged_settings(run)
    for plan in log.plan(run.name):
        task = ""
        try:
            episode = decode_episode(run.started.protocol, log.text(plan.data.content))
            for task, recorded in log.tasks(plan).items():
                _check_texts(log, recorded)
                played = deque(event for event in recorded if isinstance(event.data, _PLAY))
                result.steps += sum(isinstance(event.data, events.Acted) for event in played)
                _replay_task(protocol.environment(episode, task, settings), played)
                result.tasks += 1
        except (_Differs, Damaged) as found:
            place, message = found.args if isinstance(found, _Differs) else ("", str(found))
            result.difference = ReplayDifference(plan.episode, plan.repeat, task, place, message)
            break
    return result


def _check_texts(log: Log, recorded: list[Event[Data]]) -> None:
    """What a model was sent and what it said must still match their hashes."""
    for event in recorded:
        try:
            for key in _hashes_in(log, event.data):
                log.text(key)
        except Damaged as error:
            raise _Differs(event.place, str(error)) from None


def _hashes_in(log: Log, data: Data) -> Sequence[str]:
    if isinstance(data, events.Recalled):
        return _new_parts(log, data.memory)
    if isinstance(data, events.Called):
        return [*_new_parts(log, data.request), data.reply]
    if isinstance(data, events.Saved):
        pieces = snapshots.SnapshotDelta.decode(log.text(data.snapshot)).pieces
        return [piece for piece in pieces if isinstance(piece, str) and not snapshots.is_heading(piece)]
    return ()


def _new_parts(log: Log, request: str) -> list[str]:
    """The parts of a request that it does not take over from an earlier one."""
    _, pieces = log.pieces(request)
    return [piece for piece in pieces if isinstance(piece, str)]


def _replay_task(environment: Environment[Any], recorded: deque[Event[Data]]) -> None:
    def take(place: str, kind: type[D]) -> D:
        if not recorded:
            raise _Ends
        event = recorded.popleft()
        if event.place != place or not isinstance(event.data, kind):
            raise _Differs(
                place, f"`{kind.__name__.lower()}` is due, but the log has `{event.type}` at {event.place}"
            )
        return cast("D", event.data)

    def expect(place: str, data: Data) -> None:
        if problem := difference(take(place, type(data)), data):
            raise _Differs(place, problem)

    try:
        rollout = Rollout(environment, listener=expect)
        while not rollout.done:
            action = take(rollout.place, events.Acted).action
            answer = None
            if rollout.query(action) is not None:
                answer = take(rollout.place, events.Answered).answer
            rollout.step(action, answer)
    except _Ends:
        return
    if recorded:
        raise _Differs(recorded[0].place, f"the task is over, but the log goes on with `{recorded[0].type}`")
