"""The one way to a model or a search engine.

A result is on disk before anyone acts on it, and a call that is recorded is not made again. Its key is
the episode, the repeat, the place and the request's hash.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from msgspec.structs import replace

from ...eventlog.events import Acted, Failed, Hit, Searched
from ...eventlog.messages import Message, Reply, Request, Tokens
from ...eventlog.records import Action
from ...eventlog.store.request_delta import Addressed
from ..config.model_profile import ModelProfile
from ..core.tool_calls import as_logged
from ..errors import CaughtUp, Diverged, Paused, ServiceError
from ..models.rate_limit import Watcher
from .recorder import Exchange, Recorder
from .run_state import RunState

T = TypeVar("T")

READING_TRIES = 3


class Model(Protocol):
    profile: ModelProfile

    async def complete(self, request: Request, watcher: Watcher) -> Reply: ...


class SearchEngine(Protocol):
    name: str

    async def search(self, query: str, watcher: Watcher) -> Sequence[Hit]:
        """No hits is an answer. A service that gives none raises `ServiceError`."""
        ...


class Unreadable(Exception):
    """A judge's or responder's reply is not in the form that was asked for. The message says how."""


class Gateway:
    """The gateway at one place of one task. `recorded_only` is for a turn that is already over."""

    def __init__(
        self,
        journal: Recorder,
        models: Mapping[str, Model],
        control: RunState,
        task: str,
        place: str,
        *,
        recorded_only: bool = False,
    ) -> None:
        self._journal = journal
        self._models = models
        self._control = control
        self._task = task
        self._place = place
        self._recorded_only = recorded_only
        self._counts: Counter[str] = Counter()
        self._decisions: list[tuple[Action, Exchange]] = []
        self._live_calls = self._output_tokens = 0
        self._failure: BaseException | None = None
        self._borrower: object = None
        self._in_flight: set[asyncio.Task[Exchange]] | None = None

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """For a block in which an agent or a method makes the calls.

        One that it cancels or leaves behind is billed all the same, so the block waits until it is logged.
        What a call raised is raised again: a plug-in that caught it must not get a score for playing on.
        """
        self._borrower = asyncio.current_task()
        calls = self._in_flight = set[asyncio.Task[Exchange]]()
        try:
            yield
        finally:
            try:
                while calls:
                    await asyncio.wait(calls)
            finally:
                for call in calls:  # the user has given them up
                    call.cancel()
        if self._failure:
            raise self._failure

    def _next_place(self, role: str, request_hash: str = "") -> str:
        """Calls made side by side come in no fixed order, so only those that ask the same are counted."""
        in_turn = self._borrower is None or self._borrower is asyncio.current_task()
        series = role if in_turn else f"{role}/{request_hash[:8]}"
        self._counts[series] += 1
        number = self._counts[series]
        return self._place if (series, number) == ("agent", 1) else f"{self._place}/{series}/{number}"

    async def chat(self, role: str, request: Request) -> Reply:
        """The first complete reply of the model that plays `role`."""
        return (await self._exchange(role, request)).reply

    async def decide(self, request: Request, read: Callable[[Reply], Action]) -> Action:
        """The action that the agent's model chooses."""
        exchange = await self._exchange("agent", request)
        self._decisions.append((action := read(exchange.reply), exchange))
        return action

    def acted(self, action: Action) -> Acted:
        """The event for an action. It names the call that the action was read from, if there is one."""
        logged = as_logged(replace(action, output_tokens=self._output_tokens))
        for decided, exchange in self._decisions:
            if decided is action:
                return Acted(logged, exchange.request_hash, exchange.reply_hash)
        return Acted(logged)

    async def _exchange(self, role: str, request: Request) -> Exchange:
        addressed = self._journal.address(self._task, role, request)
        place = self._next_place(role, addressed.hash)
        if self._in_flight is None:
            return await self._tallied(role, request, place, addressed)
        self._in_flight.add(call := asyncio.create_task(self._tallied(role, request, place, addressed)))
        call.add_done_callback(self._in_flight.discard)
        return await asyncio.shield(call)

    async def _tallied(self, role: str, request: Request, place: str, addressed: Addressed) -> Exchange:
        try:
            exchange = await self._recorded_or_live(role, request, place, addressed)
        except (ServiceError, Paused, Diverged, CaughtUp) as failure:
            self._failure = failure
            raise
        self._output_tokens += exchange.reply.tokens.output if exchange.reply.tokens else 0
        return exchange

    async def _recorded_or_live(
        self, role: str, request: Request, place: str, addressed: Addressed
    ) -> Exchange:
        if exchange := self._journal.reply(self._task, place, request, addressed):
            return exchange
        if role not in self._models:
            raise ServiceError(f"the {role} asked a model, but this run has none. Start one with --model")
        model, began = self._models[role], time.monotonic()
        name = model.profile.model
        reply = await model.complete(request, self._go_live(place, role, name))
        exchange = self._journal.add_call(
            self._task, place, role, name, addressed, reply, time.monotonic() - began
        )
        await self._journal.sink.commit()
        return exchange

    async def ask(
        self, role: str, request: Request, read: Callable[[Reply], T], again: Callable[[str], str]
    ) -> T:
        """A reply that `read` accepts. While it raises `Unreadable`, ask once more with `again(why)` added.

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
                repair = (Message("assistant", reply.message.text[:2000]), Message("user", again(str(why))))
                asked = Request((*request.messages, *repair), request.tools)

    async def search(self, engine: SearchEngine, query: str) -> tuple[Hit, ...]:
        place = self._next_place("search")
        if (hits := self._journal.hits(place, query)) is None:
            hits = tuple(await engine.search(query, self._go_live(place, "search", engine.name)))
            self._journal.append(self._task, place, Searched(engine.name, query, hits))
            await self._journal.sink.commit()
        return hits

    def _go_live(self, place: str, role: str, model: str) -> Watcher:
        if self._recorded_only:
            raise Diverged(f"{place}: the {role} now makes a call that it did not make then")
        if self._journal.is_rehearsal:
            raise CaughtUp
        self._control.check()
        self._live_calls += 1
        return _Attempts(self._journal, self._control, self._task, place, role, model)


@dataclass(frozen=True)
class _Attempts:
    """Watches the attempts at one call."""

    journal: Recorder
    control: RunState
    task: str
    place: str
    role: str
    model: str

    @property
    def run(self) -> str:
        return self.control.run

    def check(self) -> None:
        self.control.check()

    def waiting(self, seconds: float, why: str) -> None:
        self.control.waiting(seconds, why)

    async def failed(self, error: str, tokens: Tokens | None, cost: float | None) -> None:
        self.journal.append(self.task, self.place, Failed(self.role, self.model, error, tokens, cost))
        await self.journal.sink.commit()
