"""All that a coordinator and a worker say to each other. None of it holds a key."""

from __future__ import annotations

from msgspec import Struct

from ...eventlog.store.batch import Batch
from ..engine.budget import PlannedCall
from ..engine.recording import Recording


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
    """Answered once an attempt at a call may start, or without `limits`, once a task may."""

    ticket: int
    run: str
    limits: RateLimits | None


class Reserve(Struct, frozen=True):
    """Answered once the run's budget has room for a call."""

    ticket: int
    run: str
    call: PlannedCall


class Release(Struct, frozen=True):
    """What a ticket took, or is still waiting for, is no longer needed."""

    ticket: int


class HoldOff(Struct, frozen=True):
    limits: RateLimits
    seconds: float
    why: str


class Advanced(Struct, frozen=True):
    run: str
    episode: str
    repeat: int
    task: str
    share: float


class Waiting(Struct, frozen=True):
    run: str
    seconds: float
    why: str


class Played(Struct, frozen=True):
    """An episode has gone as far as it will."""

    ticket: int


class Stop(Struct, frozen=True):
    """A run pauses. Whichever side finds a reason tells the other."""

    run: str
    reason: str


class Play(Struct, frozen=True):
    ticket: int
    recording: Recording
    judged: int
    """How many tasks of the run have a score."""


class Answer(Struct, frozen=True):
    """`refusal` is why the run pauses instead."""

    ticket: int
    refusal: str = ""


class Pulse(Struct, frozen=True):
    """The coordinator is alive."""


class Quit(Struct, frozen=True):
    """Give up whatever is under way."""


FromWorker = Ready | Commit | Take | Reserve | Release | HoldOff | Advanced | Waiting | Played | Stop
FromCoordinator = Play | Answer | Stop | Pulse | Quit
