"""The one way to a model or a search engine.

Every call takes the same steps:

1. It gets a key: the episode, the repeat, its place and the hash of its request.
2. If the recorder has a reply under that key, that is the answer, and nothing is paid.
3. Otherwise the run's state is asked whether a call may start, its cost is reserved, and the client makes it.
4. The reply is committed to disk, and only then returned. So a crash loses at most the calls in flight.

A place names a turn, such as `b3/probe/2`, and further calls of that turn extend it: `b3/probe/2/agent/2`,
`w1/test/4/judge/1`. It is never a counter that tasks share, so the order in which concurrent tasks run
changes no key, and two branches that ask the same thing at the same place pay once.

A plug-in's concurrent calls come in no fixed order, so their places hold their requests' hashes. If such a
request is worded otherwise on resume, its recording is found by the coroutine that made it instead.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from msgspec.structs import replace

from ...eventlog.events import Acted, Failed, Searched
from ...eventlog.messages import Message, Reply, Request, Tokens
from ...eventlog.records import Action, Hit
from ...eventlog.store.request_delta import Addressed
from ..config.model_profile import ModelProfile
from ..core import plugin_thread
from ..core.calls import Endpoint, SearchEngine
from ..core.crossing import on_loop
from ..errors import CaughtUp, Diverged, Paused, PluginError, ServiceError
from ..models.rate_limit import Watcher
from ..replies.calls import as_logged
from ..replies.verdicts import Unreadable
from .budget import PlannedCall
from .external.forwarding import Forwarder
from .recorder import CallOrder, Exchange, Recorder
from .run_state import RunState

T = TypeVar("T")

READING_TRIES = 3


class Model(Protocol):
    profile: ModelProfile

    async def complete(self, request: Request, watcher: Watcher) -> Reply: ...

    def recall(self, request: Request, reply: Reply) -> None:
        """Take note of a call that the log answered, to go on as if it had been made."""


class Gateway:
    """The `Caller` at one place of one task.

    `recorded_only` is for a turn that is already over. While the gateway is `supervised`, it also gets the
    calls of the `forwarder`, and can be called from the plug-ins' thread.
    """

    def __init__(
        self,
        recorder: Recorder,
        models: Mapping[str, Model],
        state: RunState,
        task: str,
        place: str,
        *,
        recorded_only: bool = False,
        forwarder: Forwarder | None = None,
    ) -> None:
        self._recorder = recorder
        self._models = models
        self._state = state
        self._task = task
        self._place = place
        self._recorded_only = recorded_only
        self._forwarder = forwarder
        self._loop: asyncio.AbstractEventLoop | None = None
        self.calls_begun = 0
        self.last_forwarded: Reply | None = None
        self._counts: Counter[str] = Counter()
        self._orders: dict[object, CallOrder] = {}
        self._has_matched = False
        self._decisions: list[tuple[Action, Exchange]] = []
        self._live_calls = self._output_tokens = 0
        self._failure: BaseException | None = None
        self._supervised_task: object = None
        self._in_flight: set[asyncio.Task[Exchange]] | None = None

    @asynccontextmanager
    async def supervised(self) -> AsyncIterator[None]:
        """For a block in which an agent or a method makes the calls.

        One that it cancels or leaves behind is billed all the same, so the block waits until it is logged.
        What a call raised is raised again, whatever the block made of it: a plug-in that caught it must not
        get a score for playing on, and one that passed it on is not to blame for it.
        """
        self._supervised_task = asyncio.current_task()
        self._loop = asyncio.get_running_loop()
        if self._forwarder:
            self._forwarder.target = self
        calls = self._in_flight = set[asyncio.Task[Exchange]]()
        try:
            yield
        except Exception:
            if self._failure is None:
                raise
        finally:
            if self._forwarder:
                self._forwarder.target = None
            try:
                while calls:
                    await asyncio.wait(calls)
            finally:
                for call in calls:  # the user has given them up
                    call.cancel()
        self.raise_if_failed()

    def fail(self, failure: BaseException) -> None:
        """Have the supervised block end with this, whatever its code makes of it."""
        self._failure = failure

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    @property
    def is_busy(self) -> bool:
        return bool(self._in_flight)

    @property
    def endpoint(self) -> Endpoint:
        if self._forwarder is None:
            raise PluginError("there is no endpoint here")
        return self._forwarder.endpoint

    def _concurrent_coroutine(self) -> object | None:
        """The coroutine that is calling, if it is one that the supervised code started."""
        current = asyncio.current_task()
        if self._supervised_task in (None, current) or plugin_thread.is_entry_task():
            return None
        return current

    def _next_order(self, current: object) -> CallOrder:
        """Coroutines are numbered by their first calls."""
        coroutine, calls = self._orders.get(current, (len(self._orders) + 1, 0))
        self._orders[current] = (coroutine, calls + 1)
        return self._orders[current]

    def _recorded_place(self, role: str, place: str, addressed: Addressed, order: CallOrder) -> str:
        """Where the log has a concurrent call, though it was worded otherwise then. By default, `place`."""
        if self._recorder.has_reply(place, addressed):
            self._has_matched = True
            return place
        # Replies from the log come in another order than they did then. So in work that was cut short, a new
        # call that follows them could be taken for another's.
        if self._has_matched and not self._recorder.is_settled(self._task):
            return place
        return self._recorder.concurrent_place(self._task, f"{self._place}/{role}/", order) or place

    def _next_place(self, role: str, request_hash: str = "") -> str:
        """Concurrent calls come in no fixed order, so they give a hash, and only equal ones are counted."""
        series = f"{role}/{request_hash[:8]}" if request_hash else role
        self._counts[series] += 1
        number = self._counts[series]
        if series == "agent" and number == 1:
            return self._place
        return f"{self._place}/{series}/{number}"

    async def chat(self, role: str, request: Request) -> Reply:
        """The first complete reply of the model that plays `role`."""
        return (await self._exchange(role, request)).reply

    async def decide(self, request: Request, read: Callable[[Reply], Action]) -> Action:
        """The action that the agent's model chooses."""
        exchange = await self._exchange("agent", request)
        action = read(exchange.reply)
        self._decisions.append((action, exchange))
        return action

    async def forward(self, role: str, request: Request) -> Reply:
        """The reply to a call that came over HTTP. The log answers it only if it is the very same."""
        self.last_forwarded = (await self._begin(role, request, is_concurrent=True, coroutine=None)).reply
        return self.last_forwarded

    def acted(self, action: Action) -> Acted:
        """The event for an action. It names the call that the action was read from, if there is one."""
        logged = as_logged(replace(action, output_tokens=self._output_tokens))
        self._output_tokens = 0
        for decided, exchange in self._decisions:
            if decided is action:
                return Acted(logged, exchange.request_hash, exchange.reply_hash)
        return Acted(logged)

    async def _exchange(self, role: str, request: Request) -> Exchange:
        coroutine = self._concurrent_coroutine()
        beginning = self._begin(role, request, is_concurrent=coroutine is not None, coroutine=coroutine)
        if self._loop is None or self._loop is asyncio.get_running_loop():
            return await beginning
        return await on_loop(self._loop, beginning)

    async def _begin(
        self, role: str, request: Request, *, is_concurrent: bool, coroutine: object | None
    ) -> Exchange:
        self.calls_begun += 1
        addressed = self._recorder.address(self._task, role, request)
        place = self._next_place(role, addressed.hash if is_concurrent else "")
        if self._in_flight is None:
            return await self._counted(role, request, place, addressed, None)
        order = self._next_order(coroutine) if coroutine else None
        call = asyncio.create_task(self._counted(role, request, place, addressed, order))
        self._in_flight.add(call)
        call.add_done_callback(self._in_flight.discard)
        return await asyncio.shield(call)

    async def _counted(
        self, role: str, request: Request, place: str, addressed: Addressed, order: CallOrder | None
    ) -> Exchange:
        try:
            if order:
                place = self._recorded_place(role, place, addressed, order)
            exchange = await self._recorded_or_live(role, request, place, addressed, order)
        except (Exception, Paused, Diverged, CaughtUp) as failure:
            self._failure = failure
            raise
        if exchange.reply.tokens:
            self._output_tokens += exchange.reply.tokens.output
        return exchange

    async def _recorded_or_live(
        self, role: str, request: Request, place: str, addressed: Addressed, order: CallOrder | None
    ) -> Exchange:
        if exchange := self._recorder.reply(self._task, place, request, addressed):
            if role in self._models:
                self._models[role].recall(request, exchange.reply)
            return exchange
        if role not in self._models:
            raise ServiceError(f"the {role} asked a model, but this run has none. Start one with --model")
        model = self._models[role]
        name = model.profile.model
        watcher = self._go_live(place, role, name)
        async with self._state.reserved(PlannedCall.of(role, model.profile, sum(map(len, addressed.bodies)))):
            began = time.monotonic()
            reply = await model.complete(request, watcher)
            seconds = time.monotonic() - began
            exchange = self._recorder.add_call(
                self._task, place, role, name, addressed, reply, seconds, order
            )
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
            reply = await self.chat(role, asked)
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

    def _go_live(self, place: str, role: str, model: str) -> Watcher:
        if self._recorded_only:
            raise Diverged(f"{place}: the {role} now makes a call that it did not make then")
        if self._recorder.is_verifying:
            raise CaughtUp
        self._state.check()
        self._live_calls += 1
        return _Attempts(self._recorder, self._state, self._task, place, role, model)


@dataclass(frozen=True)
class _Attempts:
    """Watches the attempts at one call."""

    recorder: Recorder
    state: RunState
    task: str
    place: str
    role: str
    model: str

    @property
    def run(self) -> str:
        return self.state.run

    def check(self) -> None:
        self.state.check()

    def waiting(self, seconds: float, why: str) -> None:
        self.state.waiting(seconds, why)

    async def failed(
        self, error: str, tokens: Tokens | None, cost: float | None, cost_unknown: bool, status: int | None
    ) -> None:
        failed = Failed(self.role, self.model, error, tokens, cost, cost_unknown, status)
        self.recorder.append(self.task, self.place, failed)
        await self.recorder.sink.commit()
