"""What a protocol gives the engine, and what it gets in return. Neither knows more of the other."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Protocol

from typing_extensions import TypeVar

from ...compiler import BaseEpisode
from ...eventlog.registry import protocol_part
from ...prompts import Prompts, bundled
from ..config.settings import Settings
from ..errors import Unfinished
from ..models.rate_limit import NewLimiter
from .agent import Agent
from .caller import Caller
from .environment import Environment, TaskResult, View
from .explainer import Explainer
from .ladder import Ladder
from .method import Record
from .prompt_builder import Conversation
from .saved_folders import SavedFolders

T = TypeVar("T")
E = TypeVar("E", bound=BaseEpisode)
S = TypeVar("S", bound=Settings, default=Settings)


class ForkPoint(NamedTuple):
    """Where a run can be forked. `change_at` is the compiler's name for it, if a change can go there."""

    position: int
    change_at: str | None = None


Debrief = Callable[[TaskResult], str]
"""What an agent that owns its loop is told in the result of its last call."""


class Playthrough(Protocol[E, S]):
    """One repeat of one episode while it is played, as its protocol sees it."""

    episode: E
    settings: S
    tasks: tuple[str, ...]
    prompts: Prompts
    resource: Any
    """What the protocol's `resource` opened for the run."""
    is_verifying: bool
    """Whether play is only being compared with the log. Then every unfinished task must be tried."""
    agent_owns_loop: bool

    @property
    def folders(self) -> SavedFolders: ...

    def is_finished(self, task: str) -> bool: ...

    async def play(self, task: str, memory: Sequence[str] = (), debrief: Debrief | None = None) -> TaskResult:
        """Play a task, or read it if it is finished. Only one with a `debrief` may change a program's memory.

        Raises `Unfinished`. Catch that within the task's own coroutine, or it cancels others' paid calls.
        """
        ...

    async def attempt(
        self, task: str, place: str, work: Callable[[Caller], Awaitable[T]], *, needed_by: str, alone: bool
    ) -> T:
        """Do work that belongs to a task but is no turn of it, such as a method's. Raises `Unfinished`.

        `needed_by` is the first task that cannot begin without it. Work that runs `alone` has the episode's
        endpoint, and once that is in use, all work runs alone.
        """
        ...


class Memory:
    """What an episode remembers from task to task. By default, nothing. A step may raise `Unfinished`."""

    async def recall(self, task: str) -> Sequence[str]:
        """The texts that a task is given."""
        return ()

    async def learn(self, task: str, result: TaskResult) -> None:
        """Take in a finished task that is no test."""

    def records(self) -> Sequence[Record]:
        """What a method may know of the tasks that were taken in."""
        return ()

    async def close(self) -> None:
        """Release what it holds."""


class ProtocolRuntime(ABC, Generic[E, S]):
    """How a protocol is played. It is registered as the entry point `NAME.runtime`."""

    settings_type: ClassVar[type[Settings]] = Settings
    """A subclass, if the protocol has options of its own."""

    prompt_folder: ClassVar[Path | None] = None
    """Where its templates are, if not among the bundled ones."""

    training_method: ClassVar[str | None] = None
    """The method that Gymnasium gives a policy by default, if it could not learn without one."""

    solver_note: ClassVar[str] = ""
    """What a reader of the scores must be told if the agent owns its loop."""

    def check(self, settings: S) -> None:
        """Raise `InputError` if no episode could be played under these settings."""

    @abstractmethod
    def tasks(self, episode: E, settings: S) -> list[str]:
        """An episode's tasks, in order. Raises `InputError` if it cannot be played under these settings.

        This is called for every episode before any call is paid for.
        """

    def more_tasks(self, episode: E, settings: S, planned: Sequence[str]) -> list[str]:
        """All of an episode's tasks, once `resume` is given one of the settings' `adding_tasks`."""
        return list(dict.fromkeys([*planned, *self.tasks(episode, settings)]))

    def tests(self, episode: E) -> dict[str, str | None]:
        """The tasks that are held out from learning, each with its class if that is known."""
        return {}

    def notes(self, episode: E, settings: S) -> list[str]:
        """What a reader of the scores must be told, such as that no model was the judge."""
        return []

    @abstractmethod
    def environment(self, episode: E, task: str, settings: S) -> Environment[Any]: ...

    @abstractmethod
    def build_messages(self, view: View, conversation: Conversation) -> None:
        """Write what a model is sent on this turn."""

    async def play(self, playthrough: Playthrough[E, S]) -> None:
        """Play an episode's tasks. One after the other, they pay once for the calls that they share."""
        for task in playthrough.tasks:
            with suppress(Unfinished):
                await playthrough.play(task)

    def memory(self, playthrough: Playthrough[E, S]) -> Memory:
        """The run's learning method. A `Session` steps it in whatever order its caller plays the tasks."""
        return Memory()

    def resource(self, settings: S, new_limiter: NewLimiter) -> AbstractAsyncContextManager[Any]:
        """What a run's episodes share, such as a search engine. Building it checks it, and calls nobody."""
        return nullcontext()

    async def consult(self, query: Any, caller: Caller, playthrough: Playthrough[E, S]) -> Any:
        """Answer an environment's query, with plain JSON data. Raises `ServiceError` if nobody can."""
        raise TypeError(f"{type(self).__name__} has no services")

    @abstractmethod
    def position(self, episode: E, place: str) -> int:
        """How far into the episode a place is. A call's place extends that of its turn or task."""

    @abstractmethod
    def fork_points(self, episode: E, settings: S) -> dict[str, ForkPoint]:
        """What `--at` can name, in order. A fork inherits the places before the point's position."""

    @abstractmethod
    def explainer(self, episode: E, results: Mapping[str, TaskResult], settings: S) -> Explainer:
        """`results` are the episode's finished tasks, in the plan's order."""

    def ladder(self) -> Ladder[E] | None:
        """What `audit` plays. A protocol without one cannot be audited."""
        return None

    @abstractmethod
    def stub_agent(self, environment: Any) -> Agent:
        """For a dry run: an agent that needs no model, and takes about as many turns as one would."""

    def stub_reply(self, query: Any) -> str:
        """For a dry run: what a judge or responder might say to a query."""
        return ""

    def stub_resource(self, settings: S) -> AbstractAsyncContextManager[Any]:
        """For a dry run: a resource that needs no key and no network."""
        return nullcontext()


@cache
def protocol_named(name: str) -> ProtocolRuntime[Any, Any]:
    return protocol_part(name, "runtime")()


def default_templates(protocol: str) -> dict[str, str]:
    """A protocol's prompt templates as they are installed, with those that all protocols share."""
    return bundled(protocol, protocol_named(protocol).prompt_folder)
