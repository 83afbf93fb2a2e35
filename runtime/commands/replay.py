"""`replay`: does the environment still say what the log says that it said? No agent or service is run."""

from __future__ import annotations

from collections import deque
from typing import Any, cast

from msgspec import Struct

from ...compiler.encoding import decode_episode
from ...eventlog import events
from ...eventlog.encoding import difference
from ...eventlog.errors import EmptyLog
from ...eventlog.events import D, Data, Event
from ...eventlog.store.batch import Batch
from ...eventlog.store.contents import Contents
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

    Raises:
        LogError: The log's file is damaged, has lost events, or holds no run.
    """
    with opened(log) as reader:
        results = [_replay_run(reader, each) for each in reader.runs(run)]
        if not any(result.difference for result in results):  # which would say better where the damage is
            reader.check_whole()
        if not results:
            raise EmptyLog(f"{reader.path}: holds no run to replay.")
        return results


def _replay_run(log: Log, run: Run) -> Replay:
    result, contents = Replay(run.name), Contents(log)
    protocol, settings = protocol_named(run.started.protocol), logged_settings(run)
    for plan in log.plan(run.name):
        task = ""
        try:
            _check_contents(contents, run.started, "")
            for event in log.events(run.name, episode=plan.episode, repeat=plan.repeat):
                task = event.task
                _check_contents(contents, event.data, event.place)
            episode = decode_episode(run.started.protocol, log.text(plan.data.content))
            for task, recorded in log.tasks(plan, *_PLAY).items():
                result.steps += sum(isinstance(event.data, events.Acted) for event in recorded)
                _replay_task(protocol.environment(episode, task, settings), deque(recorded))
                result.tasks += 1
        except (_Differs, Damaged) as found:
            place, message = found.args if isinstance(found, _Differs) else ("", str(found))
            result.difference = ReplayDifference(plan.episode, plan.repeat, task, place, message)
            break
    return result


def _check_contents(contents: Contents, data: Data, place: str) -> None:
    try:
        contents.add_to(Batch(), data)
    except Damaged as error:
        raise _Differs(place, str(error)) from None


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
