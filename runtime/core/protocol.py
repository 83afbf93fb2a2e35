"""What a protocol gives the runner. The runner knows nothing else about any of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from ...compiler import BaseEpisode
from ..config.settings import Settings
from .agent import Agent, View
from .environment import Environment
from .explainer import Explainer
from .prompt_builder import Conversation

if TYPE_CHECKING:
    from ..engine.episode_runner import EpisodeRunner
    from ..engine.gateway import Gateway
    from ..engine.task_runner import TaskResult

E = TypeVar("E", bound=BaseEpisode)


class ForkPoint(NamedTuple):
    """Where a run can be forked. `change_at` is the compiler's name for it, if a change can go there."""

    position: int
    change_at: str | None = None


class ProtocolRuntime(ABC, Generic[E]):
    options: ClassVar[frozenset[str]]
    """The settings that only some protocols take, and this one does."""

    agents: ClassVar[Mapping[str, Callable[[Any], Agent]]]
    """The agents that need no model, built from the task's environment. Only `oracle` may look inside."""

    methods: ClassVar[tuple[str, ...]] = ()
    """The names of its built-in learning methods."""

    @abstractmethod
    def tasks(self, episode: E, settings: Settings) -> list[str]:
        """An episode's tasks, in order. Raises `InputError` if it cannot be played under these settings.

        This is called for every episode before any call is paid for.
        """

    def notes(self, episode: E, settings: Settings) -> list[str]:
        """What a reader of the scores must be told, such as that no model was the judge."""
        return []

    def resource(self, settings: Settings) -> AbstractAsyncContextManager[Any]:
        """What all episodes of a run share, as `session.resource`. Building it checks it, and does no I/O."""
        return nullcontext()

    @abstractmethod
    def environment(self, episode: E, task: str, settings: Settings) -> Environment[Any]: ...

    async def play(self, session: EpisodeRunner) -> None:
        """Play an episode's tasks. One after the other, they pay once for the calls that they share."""
        for task in session.tasks:
            await session.play(task)

    async def consult(self, query: Any, gateway: Gateway, session: EpisodeRunner) -> Any:
        """Answer an environment's query, with plain JSON data. Raises `ServiceError` if nobody can."""
        raise TypeError(f"{type(self).__name__} has no services")

    @abstractmethod
    def stand_in(self, environment: Any) -> Agent:
        """For a dry run: an agent that needs no model, and takes about as many turns as one would."""

    def stand_in_reply(self, query: Any) -> str:
        """For a dry run: what a judge or responder might say to a query."""
        return ""

    @abstractmethod
    def tell(self, view: View, conversation: Conversation) -> None:
        """Write what a model is sent on this turn."""

    @abstractmethod
    def position(self, episode: E, place: str) -> int:
        """How far into the episode a place is. A call's place extends that of its turn or task."""

    @abstractmethod
    def cuts(self, episode: E, settings: Settings) -> dict[str, ForkPoint]:
        """What `--at` can name, in order. A fork inherits the places before a cut's position."""

    @abstractmethod
    def explainer(self, episode: E, outcomes: Mapping[str, TaskResult], settings: Settings) -> Explainer:
        """`outcomes` are the episode's finished tasks, in the plan's order."""


@cache
def protocol_named(name: str) -> ProtocolRuntime[Any]:
    return getattr(import_module(f"..{name}.protocol", __package__), name.capitalize())()
