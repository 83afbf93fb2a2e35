"""All that a coordinator and a worker say to each other. None of it holds a key."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from ...eventlog.store.batch import Batch
from ..engine.budget import PlannedCall
from ..engine.recording import Recording
from ..engine.run_state import RunState


class RateLimits(Struct, frozen=True):
    """A limiter. Every worker builds the same ones in the same order, so `number` names it on all."""

    number: int
    endpoint: str
    concurrency: int
    requests_per_minute: float | None


class Ready(Struct, frozen=True):
    """A worker's first message, with the name of the queue that it reads."""

    inbox: str


class Commit(Struct, frozen=True):
    """Answered once these rows, and all before them, are on disk."""

    ticket: int
    batch: Batch


class Take(Struct, frozen=True):
    """Answered once there is room: at a limiter, in the run's budgets, or with neither, for one more task."""

    ticket: int
    run: str
    what: RateLimits | PlannedCall | None


class Release(Struct, frozen=True):
    """What a ticket took, or is still waiting for, is no longer needed."""

    ticket: int


class HoldOff(Struct, frozen=True):
    limits: RateLimits
    seconds: float
    why: str


class Tell(Struct, frozen=True):
    """A call to make on the other side's state of a run, which has advanced, is waiting, or must stop."""

    run: str
    call: Callable[[RunState], None]


class Play(Struct, frozen=True):
    """Answered once the episode has gone as far as it will."""

    ticket: int
    recording: Recording
    judged: int
    """How many tasks of the run have a score."""


class Answer(Struct, frozen=True):
    """`refusal` is why it was not done."""

    ticket: int
    refusal: str = ""


class Pulse(Struct, frozen=True):
    """The coordinator is alive."""


class Quit(Struct, frozen=True):
    """Give up whatever is under way."""


FromWorker = Ready | Commit | Take | Release | HoldOff | Tell | Answer
FromCoordinator = Play | Tell | Answer | Pulse | Quit
