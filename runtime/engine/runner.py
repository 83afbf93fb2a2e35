"""Playing an episode of a run: each task is a rollout, with actions from a player and every event on record.

There are no checkpoints. An unfinished task plays again from its start, against what the log recorded of it.
"""

from __future__ import annotations

import traceback
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, closing, suppress
from functools import cached_property
from typing import Any, Self, TypeVar

import anyio
import msgspec
from msgspec.structs import replace

from ...compiler.encoding import decode_episode
from ...compiler.episode import BaseEpisode
from ...compiler.errors import InputError
from ...eventlog.encoding import encode, safe
from ...eventlog.events import Acted, Answered, Data, Errored, Event, Judged, Planned
from ...eventlog.records import NOT_ASKED, Action, Fault
from ...prompts import PromptError
from ..core.caller import Caller
from ..core.environment import Environment, TaskResult
from ..core.prompt_builder import PromptBuilder
from ..core.protocol import Debrief, protocol_named
from ..core.saved_folders import SavedFolders
from ..errors import Diverged, Paused, PluginError, ServiceError, Unfinished, first_cause, is_cancellation
from ..models.caching import least_cached
from .budget import Budget
from .endpoint import Access
from .gateway import Gateway
from .recorder import MemorySink, Recorder
from .recording import Recording
from .rollout import Rollout
from .run_config import RunConfig
from .run_state import RunState
from .services import Services

T = TypeVar("T")

_CRASH_CHARACTERS = 500


class Player(ABC):
    """Who chooses the actions of a run. `players.py` has one for each kind of agent."""

    owns_loop = False

    def check(self) -> None:  # noqa: B027
        """Raise `InputError` if it cannot play on this machine."""

    @abstractmethod
    async def play(self, task: TaskRunner) -> None:
        """`begin` the task, and `take` actions until its rollout is done."""


class RunContext:
    """What all episodes of one run share. Building one checks that the run can be played, and calls nobody.

    Args:
        config: How the run is to be played.
        player: Who plays it.
        connect: Builds its services, once its settings are known to be sound.
        state: Where progress and pauses go. A worker passes them on to its coordinator.
        task_slot: Gives what a task holds while it plays. A worker's are its coordinator's.
    """

    def __init__(
        self,
        config: RunConfig,
        player: Player,
        connect: Callable[[RunConfig], Services],
        *,
        state: RunState | None = None,
        task_slot: Callable[[], AbstractAsyncContextManager[Any]] | None = None,
    ) -> None:
        self.config, self.settings, self.player = config, config.settings, player
        self.protocol = protocol_named(config.protocol)
        self.prompts, self.redactor = config.prompts(), config.redactor()
        for profile in config.profiles().values():
            if self.settings.is_capped and profile.prices() is None:
                flag = "--max-total-cost" if self.settings.max_cost is None else "--max-cost"
                raise InputError(
                    f"{flag} needs a `price` in the profile of {profile.model}, as none is listed."
                )
        if not config.rejudging:
            self.protocol.check(self.settings)
        self.services = connect(config)
        budget = None if self.settings.max_cost is None else Budget(self.settings.max_cost)
        model = self.settings.model
        self.state = state or RunState(config.run, budget, model and least_cached(model))
        slots = anyio.Semaphore(self.settings.tasks_at_once)
        self.task_slot = task_slot or (lambda: slots)


class EpisodeRunner:
    """The engine's `Playthrough`. The protocol decides the order of tasks, and calls `play` here for each."""

    def __init__(self, context: RunContext, recorder: Recorder, episode: BaseEpisode | None = None) -> None:
        self.context, self.recorder = context, recorder
        self.settings: Any = context.settings
        self.episode: Any = episode or decode_episode(context.config.protocol, recorder.recording.content)
        self.tasks = recorder.plan.data.tasks
        self.prompts, self.resource = context.prompts, context.services.resource
        self.is_verifying, self.agent_owns_loop = recorder.is_verifying, context.player.owns_loop
        self.differences: list[str] = []
        """Where verification found play to differ from the log."""
        self._working_alone = anyio.Lock(fast_acquire=True)

    @classmethod
    def unlogged(cls, context: RunContext, episode: BaseEpisode, sink: MemorySink) -> Self:
        """For what calls no service: a dry run, or a training loop."""
        tasks = tuple(context.protocol.tasks(episode, context.settings))
        planned = Planned(episode.scenario, episode.labels, content="", tasks=tasks, position=0)
        plan = Event(context.config.run, episode.id, repeat=0, task="", place="", time=0, data=planned)
        return cls(context, Recorder(Recording(context.config.run, plan, b""), sink), episode)

    @property
    def folders(self) -> SavedFolders:
        return self.recorder.folders

    @cached_property
    def _access(self) -> Access:
        """One for the episode, so that a method can build its client once."""
        return Access(self.settings.profiles(), "method")

    def is_finished(self, task: str) -> bool:
        return self.recorder.is_finished(task)

    async def play_all(self) -> None:
        if not self.context.config.rejudging:
            with closing(self._access):
                await self.context.protocol.play(self)
            return

        async def rejudge(task: str) -> None:
            with suppress(Unfinished):
                await self.play(task)

        async with anyio.create_task_group() as group:  # all actions are known, so order does not matter
            for task in self.tasks:
                group.start_soon(rejudge, task)

    async def play(self, task: str, memory: Sequence[str] = (), debrief: Debrief | None = None) -> TaskResult:
        if self.is_finished(task):
            return self.recorder.result(task)
        async with self.context.task_slot():
            runner = TaskRunner(self, task, tuple(memory), debrief)
            try:
                return await runner.play()
            except BaseException as raised:
                raise self._unfinished(raised, task, runner.place) from None

    async def attempt(
        self, task: str, place: str, work: Callable[[Caller], Awaitable[T]], *, needed_by: str, alone: bool
    ) -> T:
        async def supervised(access: Access) -> T:
            gateway = self.gateway(task, place, needed_by=needed_by, access=access)
            try:
                async with gateway.supervised():
                    return await work(gateway)
            except BaseException as raised:
                raise self._unfinished(raised, task, place) from None

        if alone or self._access.is_in_use:  # a call over HTTP does not say which work made it
            async with self._working_alone:
                return await supervised(self._access)
        with closing(Access(self.settings.profiles(), "method")) as access:
            return await supervised(access)

    def gateway(self, task: str, place: str, **how: Any) -> Gateway:
        return Gateway(self.recorder, self.context.services.models, self.context.state, task, place, **how)

    async def consult(self, query: object, task: str, place: str) -> Any:
        """The answer to an environment's query, in the form in which the log will give it back."""
        answer = await self.context.services.consult(query, self.gateway(task, place), self)
        return msgspec.json.decode(encode(answer))

    def _unfinished(self, raised: BaseException, task: str, place: str) -> BaseException:
        """Pause the run, note a difference or error the task. Only a true cancellation stays what it is."""
        if is_cancellation(raised):
            return raised
        error = first_cause(raised)
        if isinstance(error, Paused):
            self.context.state.stop(str(error))
        elif not self.is_verifying:
            self.recorder.append(task, place, _errored(error))
        elif isinstance(error, Diverged):
            self.differences.append(str(error) if task in str(error) else f"{task}, {error}")
        return Unfinished(error)


class TaskRunner:
    """One task, as its player sees it. `place` is how far it has come."""

    rollout: Rollout
    prompt: PromptBuilder

    def __init__(
        self, episode: EpisodeRunner, name: str, memory: tuple[str, ...], debrief: Debrief | None
    ) -> None:
        self.name, self.place, self.debrief = name, "", debrief
        self.context, self.recorder = episode.context, episode.recorder
        self.access = Access(self.context.settings.profiles(), "agent")
        self._episode = episode
        self._memory = self.recorder.memory(name, memory)
        self._judged: Judged | None = None

    @cached_property
    def environment(self) -> Environment[Any]:
        return self.context.protocol.environment(self._episode.episode, self.name, self.context.settings)

    async def play(self) -> TaskResult:
        self.stop_if_asked()
        with closing(self.access):
            try:
                await self.context.player.play(self)
            except PluginError as crash:
                if not self.context.settings.score_crashes:
                    raise
                ending = self.recorder.redactor.reply(safe(str(crash)))[-_CRASH_CHARACTERS:]
                await self.lose_the_rest(Action("", fault=Fault("crashed", f"The agent crashed: {ending}")))
        assert self._judged is not None
        self.recorder.record(self.name, self.place, self._judged)
        await self.recorder.sink.commit()
        return self.rollout.result()

    def begin(self, *, copies: bool = False, native: bool | None = None) -> None:
        """`copies` is for a plug-in. `native` is whether calls are real ones, if not as the profile says."""
        self.prompt = self.context.config.prompt_builder(self.context.prompts, native=native)
        self.rollout = Rollout(self.environment, self._memory, listener=self._record, copies=copies)
        self.recorder.record_memory(self.name, self.place, self._memory)

    def recorded_turn(self) -> Event[Acted] | None:
        return self.recorder.find(self.name, self.place, Acted)

    def gateway(self, **how: bool) -> Gateway:
        is_first = self.rollout.turns == 0
        return self._episode.gateway(self.name, self.place, opens_task=is_first, access=self.access, **how)

    async def take(self, acted: Acted) -> None:
        """Record an action, and step the rollout with it. Raises `Diverged` if the log has another."""
        recorded, config = self.recorded_turn(), self.context.config
        self._record(self.place, acted)
        message = None if acted.reply is None else self.recorder.message(acted.reply)
        if message and recorded and recorded.run not in (config.run, *config.same_agent):
            message = replace(message, rewritten=True)  # another model's reasoning is not sent as this one's
        self.rollout.step(acted.action, await self._answer(self.rollout.query(acted.action)), message=message)
        plan = self.recorder.plan
        self.context.state.advance(plan.episode, plan.repeat, self.name, self.rollout.progress)

    async def skip_side_questions(self) -> None:
        while not self.rollout.done and self.rollout.is_side_question:
            await self.take(Acted(NOT_ASKED))

    async def lose_the_rest(self, quitting: Action) -> None:
        """Play what an agent has left unplayed, with an action that has a final fault."""
        await self.skip_side_questions()
        while not self.rollout.done:
            recorded = self.recorded_turn()  # an earlier attempt may have come further
            await self.take(recorded.data if recorded else Acted(quitting))
            quitting = replace(quitting, output_tokens=0)
            await self.skip_side_questions()

    def stop_if_asked(self) -> None:
        if self.context.state.reason:
            raise Paused(self.context.state.reason)

    async def _answer(self, query: object | None) -> Any:
        if query is None:
            return None
        if recorded := self.recorder.find(self.name, self.place, Answered):
            return recorded.data.answer
        answer = await self._episode.consult(query, self.name, self.place)
        self._record(self.place, Answered(answer))
        return answer

    def _record(self, place: str, data: Data) -> None:
        self.place = place
        if isinstance(data, Judged):
            self._judged = data  # it finishes the task, so it waits until the agent has made its last call
        else:
            self.recorder.record(self.name, place, data)


def _errored(error: BaseException) -> Errored:
    if isinstance(error, ServiceError):
        return Errored("service", safe(str(error)))
    if isinstance(error, PluginError | PromptError | Diverged):
        return Errored("plugin", safe(str(error)))
    details = "".join(traceback.format_exception(error)).rstrip()
    return Errored(
        "internal", safe(f"a bug in driftlab or in the protocol's package. Please report it:\n{details}")
    )
