"""Every kind of event. `docs/architecture.md` describes how they are stored.

A *task* is one play of an environment: a branch of an explore episode, one request of a serve stream,
a clarify question. It is `briefed`, then `observed` and `acted` take turns, and it ends `judged`.
"""

from __future__ import annotations

from typing import Any, ClassVar, Generic, Literal, TypeVar, get_args

from msgspec import Struct

from .messages import Finish, Tokens
from .records import Action, BaseJudgement, Hit, ProtocolRecord


class _Data(Struct, frozen=True, omit_defaults=True):
    version: ClassVar[int] = 1


class Lineage(Struct, frozen=True, omit_defaults=True):
    """Where a derived run comes from. `at` is None for a rejudged one."""

    parent: str
    at: str | None = None
    change: str | None = None

    def __str__(self) -> str:
        if self.at is None:
            return f"rejudged from {self.parent}"
        return f"forked from {self.parent} at {self.at}" + (f" with `{self.change}`" if self.change else "")


class Shard(Struct, frozen=True):
    """Share `number`, from 1, of `count`. The whole run has `plays` episodes times repeats.

    `whole` is all that the shards of one run have in common, by the name of the option that sets it.
    """

    number: int
    count: int
    plays: int
    whole: dict[str, Any]


class Started(_Data, frozen=True):
    """A run begins. `spec` and `prompts` are hashes of texts.

    `player` is the hash of the agent's configuration.
    """

    version: ClassVar[int] = 2

    protocol: str
    source: str
    agent: str
    player: str
    settings: dict[str, Any]
    prompts: str
    versions: dict[str, str]
    spec: str | None = None
    lineage: Lineage | None = None
    shard: Shard | None = None
    notes: tuple[str, ...] = ()
    """What a reader of its scores must know, such as that it is not certified."""
    lasting_notes: tuple[str, ...] = ()
    """Those of `notes` that also hold for any run which is derived from it."""
    reads: dict[str, str] = {}
    """By its name, a hash of each file that its play depends on, such as a program's script."""
    experiment: str = ""
    """The `--name` that it was given. It tells the cells of two experiments apart."""
    package: str = ""
    """The distribution that brought the protocol, to name to a reader who lacks it."""
    profile: str = ""
    """The name of the file that the model's profile came from, without its extension."""
    selection: dict[str, int] | None = None
    """Those of `episodes`, `limit` and `repeats` that were given. None if it is derived, or unknown."""


class Planned(_Data, frozen=True):
    """An episode and its tasks, in order. `content` is its hash. A later plan for it replaces this one."""

    scenario: str
    labels: dict[str, str]
    content: str
    tasks: tuple[str, ...]
    position: int
    """Its place among the episodes of its source."""
    original: str | None = None
    """What pairs it with other runs: its hash before a fork changed its rules, and with perfect feedback."""

    @property
    def pairing(self) -> str:
        return self.original or self.content


class Resumed(_Data, frozen=True):
    """A run goes on, under these settings. Its `player` differs if a plug-in was edited meanwhile."""

    version: ClassVar[int] = 2

    settings: dict[str, Any]
    player: str | None = None
    reads: dict[str, str] = {}
    release: str = ""
    """The version of driftlab that plays from here on."""


StopCause = Literal["budget", "outage", "until"]
"""The first two pause a run. With `until` it is finished, since it has played enough."""


class Stopped(_Data, frozen=True):
    """A run ends in good order. `reason` is empty when it had nothing left to try."""

    reason: str = ""
    cause: StopCause | None = None
    """The kind of reason, where a program may want to act on it."""


class Briefed(_Data, frozen=True):
    briefing: ProtocolRecord


class Recalled(_Data, frozen=True):
    """The texts that a learning method supplies to a task. If it is given none, it has no such event.

    They are stored like a request with one user message for each, and `memory` is that request's hash. So
    they share their storage with the last task's memory, and with what the model was sent.
    """

    memory: str


class Observed(_Data, frozen=True):
    observation: ProtocolRecord


class Acted(_Data, frozen=True):
    """`request` and `reply` are hashes, given when the action was read from a model's reply."""

    action: Action
    request: str | None = None
    reply: str | None = None


class Answered(_Data, frozen=True):
    """What a judge, responder or search engine told the environment about an action."""

    answer: Any


class Judged(_Data, frozen=True):
    judgement: BaseJudgement


class Called(_Data, frozen=True):
    """A model's first complete reply to a request. Both are given by hash."""

    role: str
    model: str
    request: str
    reply: str
    seconds: float
    finish: Finish = "stop"
    tokens: Tokens | None = None
    cost: float | None = None
    reasoning_tokens: int | None = None


class Searched(_Data, frozen=True):
    engine: str
    query: str
    hits: tuple[Hit, ...]


class Failed(_Data, frozen=True):
    """One attempt at a call or search failed. It may have been billed all the same."""

    role: str
    model: str
    error: str
    tokens: Tokens | None = None
    cost: float | None = None
    cost_unknown: bool = False
    """It timed out or broke after the request was sent, so it may have cost more than it reported."""
    status: int | None = None
    """The HTTP status of the response, if there was one and it is known."""
    request: str | None = None


class Printed(_Data, frozen=True):
    """The end of what an agent's program wrote, and its exit status. That is negative if it was stopped."""

    stdout: str
    stderr: str
    status: int | None
    stdout_lines: dict[int, int] = {}
    """How many lines came when so many of the task's events before this one were yet to come."""
    stderr_lines: dict[int, int] = {}


class Saved(_Data, frozen=True):
    """A folder of memory, as it is after this task. `owner` is a method's name, or empty for the agent.

    `snapshot` is a hash: see `store/snapshots.py`.
    """

    owner: str
    snapshot: str


class Errored(_Data, frozen=True):
    """A service failed, a plug-in raised, or driftlab has a bug. The task has no score; resume retries it."""

    cause: Literal["service", "plugin", "internal"]
    message: str


class Restarted(_Data, frozen=True):
    """A task begins again: what this run recorded of it before is superseded, though it was paid for."""

    keeps_calls: bool = False
    """Its agent owns its loop, and is only starting over: it is expected to make the same calls again."""


Data = (
    Started
    | Planned
    | Resumed
    | Stopped
    | Briefed
    | Recalled
    | Observed
    | Acted
    | Answered
    | Judged
    | Called
    | Searched
    | Failed
    | Printed
    | Saved
    | Errored
    | Restarted
)

TYPES: dict[str, type[Data]] = {kind.__name__.lower(): kind for kind in get_args(Data)}
"""By the name in the log's `type` column."""

D = TypeVar("D", bound=Data, covariant=True)


class Event(Struct, Generic[D], frozen=True):
    """One row of the log. `run` is the run that wrote it, which for an inherited event is an ancestor.

    `episode`, `task` and `place` are empty where they do not apply; `id` is 0 until it is committed.
    """

    run: str
    episode: str
    repeat: int
    task: str
    place: str
    time: float
    data: D
    id: int = 0

    @property
    def type(self) -> str:
        return type(self.data).__name__.lower()


def without_superseded(events: list[Event[Data]]) -> list[Event[Data]]:
    """An episode's events, without those that a later restart of their task supersedes."""
    restarts = {(event.run, event.task): event.id for event in events if isinstance(event.data, Restarted)}
    return [event for event in events if event.id > restarts.get((event.run, event.task), -1)]
