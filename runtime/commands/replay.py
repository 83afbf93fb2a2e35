"""`replay`: does the environment still say what the log says that it said? No agent or service is run."""

from __future__ import annotations

from collections import deque
from typing import Any, cast

from msgspec import Struct

from ...compiler.registry import decode_episode
from ...eventlog import events
from ...eventlog.diff import difference
from ...eventlog.events import D, Data, Event
from ...eventlog.store.reader import Damaged, Log, LogLike, Run, opened
from ..config.settings import Settings
from ..core.environment import Environment, TimeStep
from ..core.protocol import protocol_named

_PLAY = (events.Briefed, events.Observed, events.Acted, events.Answered, events.Judged)


class ReplayDifference(Struct, frozen=True):
    episode: str
    repeat: int
    task: str
    place: str
    message: str

    def __str__(self) -> str:
        where = [f"episode {self.episode}", self.repeat and f"repeat {self.repeat}"]
        where += [not self.place.startswith(self.task) and self.task, self.place and f"at {self.place}"]
        return f"{', '.join(filter(None, where))}: {self.message}"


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
    """Feed each run's logged actions and answers to fresh environments, and compare all that they give."""
    with opened(log) as reader:
        return [_replay_run(reader, each) for each in reader.runs(run)]


def _replay_run(log: Log, run: Run) -> Replay:
    result = Replay(run.name)
    protocol, settings = protocol_named(run.started.protocol), Settings.model_validate(run.settings)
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
        if isinstance(event.data, events.Called):
            try:
                for piece in (*log.pieces(event.data.request)[1], event.data.reply):
                    if isinstance(piece, str):
                        log.text(piece)
            except Damaged as error:
                raise _Differs(event.place, str(error)) from None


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

    now = environment.start()
    place = now.place
    try:
        expect(place, events.Briefed(environment.briefing))
        while isinstance(now, TimeStep):
            expect(place := now.place, events.Observed(now.observation))
            action = take(place, events.Acted).action
            asks = environment.query(now.state, action) is not None
            now = environment.step(now.state, action, take(place, events.Answered).answer if asks else None)
        expect(place, events.Judged(now))
    except _Ends:
        return
    if recorded:
        raise _Differs(recorded[0].place, f"the task is over, but the log goes on with `{recorded[0].type}`")
