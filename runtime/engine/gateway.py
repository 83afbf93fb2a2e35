"""The one way to a model or a search engine.

1. If the log has a call that answers the request (`matching.py`), that is the reply, and nothing is paid.
2. Otherwise the run's state is asked whether a call may start, its cost is reserved, and the client makes it.
3. The reply is committed to disk, and only then returned. So a crash loses at most the calls in flight.

A call's place is that of its step, such as `b3/probe/2`, and further calls of the step extend it:
`b3/probe/2/agent/2`, `w1/test/4/turn/1/judge/1`. No counter is shared between tasks, so concurrency changes
nothing.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from ...eventlog.events import Acted, Failed, Searched
from ...eventlog.messages import Message, Reply, Request, Tokens
from ...eventlog.records import Action, Hit
from ...eventlog.store.request_delta import Addressed
from ..config.model_profile import ModelProfile
from ..core.caller import Endpoint, SearchEngine
from ..errors import CaughtUp, Diverged, Paused, PluginError, Rejected, ServiceError
from ..models.passthrough import EMBEDDINGS, ClientCall, route_of
from ..models.rate_limit import Watcher
from ..models.truncation import MORE_CONTEXT
from ..replies.calls import as_logged
from ..replies.verdicts import Unreadable
from .budget import PlannedCall
from .endpoint import Access
from .recorder import Exchange, Recorder
from .run_state import RunState

T = TypeVar("T")

READING_TRIES = 3
_PATIENCE_SECONDS = 3
"""How long verification waits for a step's other coroutines to ask for the rest of what it recorded."""


class Model(Protocol):
    profile: ModelProfile

    async def complete(self, request: Request, watcher: Watcher, call: ClientCall | None = None) -> Reply: ...

    def recall(self, request: Request, reply: Reply) -> None:
        """Take note of a call that the log answered, to go on as if it had been made."""


class _Rejection(NamedTuple):
    """A call that its provider rejected. The task errors, unless the client's next call mends it."""

    place: str
    role: str
    addressed: Addressed
    error: Rejected

    def is_mended_by(self, role: str, request: Request) -> bool:
        asked = self.addressed.request.messages[-1].text
        return role == self.role and bool(asked) and request.messages[-1].text == asked


class Gateway:
    """The `Caller` of one step of one task.

    `opens_task` is for a task's first turn, `recorded_only` for one that is already over, `starts_over` for
    an agent's own loop, and `needed_by` for a step that is no turn. While the gateway is `supervised`, it
    also gets the calls that reach `access`, and can be called from any thread.
    """

    def __init__(
        self,
        recorder: Recorder,
        models: Mapping[str, Model],
        state: RunState,
        task: str,
        place: str,
        *,
        opens_task: bool = False,
        recorded_only: bool = False,
        starts_over: bool = False,
        needed_by: str = "",
        access: Access | None = None,
    ) -> None:
        self._recorder = recorder
        self._models = models
        self._state = state
        self._task = task
        self._place = place
        self._opens_task = opens_task
        self._recorded_only = recorded_only
        self._starts_over = starts_over
        self._recorded = recorder.calls_of(task, place, needed_by)
        self._access = access
        self._loop: asyncio.AbstractEventLoop | None = None
        self.calls_begun = self.embeddings_begun = 0
        self.last_forwarded: Reply | None = None
        self._counts: Counter[str] = Counter()
        self._decisions: list[tuple[Action, Exchange]] = []
        self._live_calls = self._output_tokens = 0
        self._failure: BaseException | None = None
        self._rejection: _Rejection | None = None
        self._in_flight: set[Future[Any] | asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def supervised(self) -> AsyncIterator[None]:
        """For a block in which an agent or a method makes the calls.

        One that it cancels or leaves behind is billed all the same, so the block waits until it is logged.
        What a call raised is raised again, whatever the block made of it: a plug-in that caught it must not
        get a score for playing on, and one that passed it on is not to blame for it.
        """
        self._loop = asyncio.get_running_loop()
        if self._access:
            self._access.direct_to(self)
        try:
            yield
        except Exception:
            if self._failure is None and self._rejection is None:
                raise
        finally:
            if self._access:
                self._access.gateway = None
            # Cancelling this wait, as a second Ctrl-C does, cancels the calls.
            while calls := list(self._in_flight):
                await asyncio.gather(*map(asyncio.wrap_future, calls), return_exceptions=True)
        self.raise_if_failed()
        self._raise_if_rejected()
        if self._access and (why := self._access.why_unserved(has_given_up=False)):
            raise ServiceError(why)

    def _raise_if_rejected(self) -> None:
        if self._rejection:
            raise self._rejection.error

    def fail(self, failure: BaseException) -> None:
        """Have the supervised block end with this, whatever its code makes of it."""
        self._failure = failure

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    @property
    def has_caught_up(self) -> bool:
        """Whether all that the step recorded has been asked for again."""
        return not self._recorded.expects_more()

    @property
    def is_busy(self) -> bool:
        return bool(self._in_flight)

    @property
    def endpoint(self) -> Endpoint:
        if self._access is None:
            raise PluginError("there is no endpoint here")
        return self._access.endpoint

    def _next_place(self, role: str) -> str:
        self._counts[role] += 1
        number = self._counts[role]
        return self._place if (role, number) == ("agent", 1) else f"{self._place}/{role}/{number}"

    async def chat(self, role: str, request: Request, *, must_fit: bool = False) -> Reply:
        """The first complete reply of the model that plays `role`."""
        return (await self._exchange(role, request, must_fit)).reply

    async def decide(self, request: Request, read: Callable[[Reply], Action]) -> Action:
        """The action that the agent's model chooses."""
        exchange = await self._exchange("agent", request)
        action = read(exchange.reply)
        self._decisions.append((action, exchange))
        return action

    def forward(self, role: str, request: Request, call: ClientCall) -> asyncio.Task[Reply]:
        """Begin a call that came over HTTP."""

        async def reply() -> Reply:
            try:
                self.last_forwarded = (await self._call(role, request, False, call)).reply
            except Rejected as rejected:
                return rejected.reply
            return self.last_forwarded

        self.embeddings_begun += route_of(request) == EMBEDDINGS
        self._track(begun := asyncio.create_task(reply()))
        return begun

    def _track(self, call: Future[Any] | asyncio.Task[Any]) -> None:
        self._in_flight.add(call)
        call.add_done_callback(self._in_flight.discard)

    def acted(self, action: Action) -> Acted:
        """The event for an action. It names the call that the action was read from, if there is one."""
        self._raise_if_rejected()
        logged = self._recorder.redactor.record(as_logged(replace(action, output_tokens=self._output_tokens)))
        self._output_tokens = 0
        for decided, exchange in self._decisions:
            if decided is action:
                return Acted(logged, exchange.request_hash, exchange.reply_hash)
        return Acted(logged)

    async def _exchange(self, role: str, request: Request, must_fit: bool = False) -> Exchange:
        if self._loop is None:
            return await self._call(role, request, must_fit)
        work, is_here = self._call(role, request, must_fit), self._loop is asyncio.get_running_loop()
        call = asyncio.create_task(work) if is_here else asyncio.run_coroutine_threadsafe(work, self._loop)
        self._track(call)
        return await asyncio.shield(asyncio.wrap_future(call))

    async def _call(
        self, role: str, request: Request, must_fit: bool, call: ClientCall | None = None
    ) -> Exchange:
        self.calls_begun += 1
        place, addressed = self._next_place(role), self._recorder.address(self._task, role, request)
        if call:
            call.holds_key = addressed.request is not request
        request, must_fit = addressed.request, must_fit or (self._opens_task and place == self._place)
        try:
            self.raise_if_failed()  # a client may answer our error with another call
            if self._rejection and not self._rejection.is_mended_by(role, request):
                raise ServiceError(str(self._rejection.error))
            if called := self._recorded.take(role, request, addressed.hash):
                exchange = self._recorder.exchange(called, request, addressed.hash)
                if role in self._models:
                    self._models[role].recall(request, exchange.reply)
            else:
                await self._check_it_is_new(role, request)
                exchange = await self._live(role, place, addressed, must_fit, call)
        except Rejected as error:
            self._rejection = _Rejection(place, role, addressed, error)
            raise
        except (Exception, Paused, Diverged, CaughtUp) as failure:
            self._failure = failure
            raise
        if exchange.reply.tokens:
            self._output_tokens += exchange.reply.tokens.output
        return exchange

    async def _check_it_is_new(self, role: str, request: Request) -> None:
        """Raise `Diverged` if a request that has no recording stands in the place of one that has."""
        recorded = self._recorded
        if not (self._recorded_only or self._starts_over or self._recorder.is_verifying):
            return
        if not self._recorded_only and not recorded.is_settled:
            # It may have been in flight beside others when the run stopped. Then those will be asked for too.
            seen, deadline = 0, 0.0
            while recorded.expects_more(role) and self._loop is not None:
                if self.calls_begun > seen:
                    seen, deadline = self.calls_begun, time.monotonic() + _PATIENCE_SECONDS
                elif time.monotonic() > deadline:
                    break
                await asyncio.sleep(0.01)
            if not recorded.expects_more(role):
                return
        raise Diverged(f"{self._place}: {recorded.how_it_differs(role, request)}")

    async def _live(
        self, role: str, place: str, addressed: Addressed, must_fit: bool, call: ClientCall | None
    ) -> Exchange:
        if role not in self._models:
            raise ServiceError(f"the {role} asked a model, but this run has none. Start one with --model")
        model, request = self._models[role], addressed.request
        name, size = model.profile.model, sum(map(len, addressed.bodies))
        attempts = self._go_live(place, role, name)
        attempts.request = addressed
        if call:
            call.is_live, attempts.call = True, call
        async with attempts.reserving(lambda: PlannedCall.of(role, model.profile, request, size)):
            began = time.monotonic()
            reply = await model.complete(request, attempts, call)
            if must_fit and reply.finish == "overflow":
                why = f"the {role}'s request at {place} does not fit in the context of {name}"
                await attempts.failed(why, reply.tokens, reply.cost, False, 400)
                raise Paused(f"{why}, which no reply could have avoided. {MORE_CONTEXT}")
            seconds = time.monotonic() - began
            if (mended := self._rejection) and mended.is_mended_by(role, request):
                self._rejection = None  # it is recorded, since the client will need it again on resume
                self._recorder.add_call(
                    self._task, mended.place, role, name, mended.addressed, mended.error.reply, 0
                )
            exchange = self._recorder.add_call(self._task, place, role, name, addressed, reply, seconds)
            await self._recorder.sink.commit()
        return exchange

    async def ask(
        self, role: str, request: Request, read: Callable[[Reply], T], again: Callable[[str], str] | None
    ) -> T:
        """A reply that `read` accepts. While it raises `Unreadable`, ask again, with any `again(why)`.

        Recorded tries are free, so each resume gets `READING_TRIES` new ones. Then it is a `ServiceError`.
        """
        asked, limit = request, self._live_calls + READING_TRIES
        while True:
            reply = await self.chat(role, asked, must_fit=True)
            try:
                return read(reply)
            except Unreadable as why:
                if self._live_calls >= limit:
                    excerpt = reply.message.text[:200]
                    raise ServiceError(f"the {role}'s reply was unreadable ({why}): {excerpt!r}") from None
                if again:
                    said, repair = reply.message.text[:2000], again(str(why))
                    messages = (*request.messages, Message("assistant", said), Message("user", repair))
                    asked = Request(messages, request.tools)

    async def search(self, engine: SearchEngine, query: str) -> tuple[Hit, ...]:
        place = self._next_place("search")
        hits = self._recorder.hits(place, query)
        if hits is None:
            hits = tuple(await engine.search(query, self._go_live(place, "search", engine.name)))
            self._recorder.append(self._task, place, Searched(engine.name, query, hits))
            await self._recorder.sink.commit()
        return hits

    def _go_live(self, place: str, role: str, model: str) -> _Attempts:
        if self._recorder.is_verifying:
            raise CaughtUp
        self._state.check()
        self._live_calls += 1
        return _Attempts(self._recorder, self._state, self._task, place, role, model)


@dataclass
class _Attempts:
    """Watches the attempts at one call."""

    recorder: Recorder
    state: RunState
    task: str
    place: str
    role: str
    model: str
    request: Addressed | None = None
    call: ClientCall | None = None
    _reserve: Callable[[], AbstractAsyncContextManager[None]] = nullcontext
    _reservation: AsyncExitStack = field(default_factory=AsyncExitStack)

    @asynccontextmanager
    async def reserving(self, plan: Callable[[], PlannedCall]) -> AsyncIterator[None]:
        """Within the block, each attempt has room under the caps. A failed one may have used up its own."""
        self._reserve = partial(self.state.reserved, plan)
        async with self._reservation:
            await self._reservation.enter_async_context(self._reserve())
            yield

    async def retrying(self) -> None:
        if self.call:
            self.call.was_held_up = True
        await self._reservation.aclose()
        await self._reservation.enter_async_context(self._reserve())

    @property
    def run(self) -> str:
        return self.state.run

    def check(self) -> None:
        self.state.check()

    def waiting(self, seconds: float, why: str) -> None:
        self.state.waiting(seconds, why)
        if self.call:
            self.call.was_held_up = True

    async def failed(
        self, error: str, tokens: Tokens | None, cost: float | None, cost_unknown: bool, status: int | None
    ) -> None:
        failed = Failed(self.role, self.model, error, tokens, cost, cost_unknown, status)
        self.recorder.add_failure(self.task, self.place, failed, self.request)
        await self.recorder.sink.commit()
