"""A cap on what calls may cost. It knows no run, so several can share one.

A call's cost is known only once it is paid. So each attempt first reserves the most that it can cost, and
starts only while the spending and the other reservations together are below the cap. Far from the cap that
delays nothing. Near it calls start one by one, so the bill passes it by at most the last call's cost.

An attempt that broke off counts at the most that it can have cost. A whole reply that reports no usage counts
as the dearest so far.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from msgspec import Struct

from ...eventlog.events import Called, Failed
from ...eventlog.messages import Request, Tokens
from ...eventlog.metrics.usage import Meter
from ..config.model_profile import ModelProfile
from ..config.price_list import tier_of
from ..models.body import BodyBuilder
from ..models.overlay import OUTPUT_LIMITS
from ..models.passthrough import EMBEDDINGS, route_of

_LONGEST_REPLY = 128_000
"""The tokens that a reply is taken to be able to have, if nothing limits it."""


class PlannedCall(Struct, frozen=True):
    """A call that is about to be made, and the most that it can cost."""

    role: str
    model: str
    most: float

    @classmethod
    def of(cls, role: str, profile: ModelProfile, request: Request, request_bytes: int) -> PlannedCall:
        """No token is shorter than a byte."""
        body = BodyBuilder(profile).body(request)
        tiers = (tier_of(body), "default")  # a provider may serve a call at its usual tier
        prices = list(filter(None, (profile.prices(tier, request_bytes) for tier in tiers)))
        limits = [body[name] for name in OUTPUT_LIMITS if isinstance(body.get(name), int | float)]
        replies = body["n"] if isinstance(body.get("n"), int) else 1
        output = 0 if route_of(request) == EMBEDDINGS else int(max(limits, default=_LONGEST_REPLY)) * replies
        is_long = profile.prompt_cache == "1h" or route_of(request)  # an agent's own client may ask for it
        written = Tokens(0, 0, request_bytes, output, long_cache_write=request_bytes if is_long else 0)
        dearest = (
            price.of(each) for price in prices for each in (Tokens(request_bytes, output=output), written)
        )
        return cls(role, profile.model, max(dearest, default=0))


@dataclass
class _ModelCosts:
    """What the calls to one model in one role have cost, and the `most` that one could have."""

    dearest: float = 0.0
    most: float = 0.0
    replies_without_cost: int = 0
    broken_attempts: int = 0

    @property
    def assumed(self) -> float:
        """What its calls of unknown cost count for."""
        unknown_reply = self.dearest or self.most
        return self.replies_without_cost * unknown_reply + self.broken_attempts * max(self.most, self.dearest)


class Budget:
    """`cap` is in US dollars. All who share a budget must be on one event loop."""

    def __init__(self, cap: float, *, spender: str = "it", flag: str = "--max-cost") -> None:
        self.cap = cap
        self._spender, self._flag = spender, flag
        self._meter = Meter()
        self._models: dict[tuple[str, str], _ModelCosts] = defaultdict(_ModelCosts)
        self._reservations: dict[object, float] = {}
        self._queue = anyio.Lock()
        self._released: anyio.Event | None = None

    def count(self, data: Called | Failed) -> None:
        """Take a committed call or attempt into account."""
        missing_before = self._meter.calls_without_cost
        self._meter.add(data)
        costs = self._models[data.role, data.model]
        is_unknown = self._meter.calls_without_cost > missing_before
        if isinstance(data, Called):
            costs.dearest = max(costs.dearest, data.cost or 0)
            costs.replies_without_cost += is_unknown
        else:
            costs.broken_attempts += is_unknown

    @property
    def spent(self) -> float:
        return self._meter.known_cost + sum(costs.assumed for costs in self._models.values())

    def why_exhausted(self) -> str:
        """Why no further call can be afforded. Empty while one can."""
        if self.spent < self.cap:
            return ""
        known, missing = self._meter.known_cost, self._meter.calls_without_cost
        spending = f"{self._spender} has cost ${known:.4f}"
        if missing:
            spending += f", calls of unknown cost ({missing:,}) count as ${self.spent - known:.4f} more"
        return f"{spending}, and {self._flag} is ${self.cap:g}"

    @asynccontextmanager
    async def reserved(self, call: PlannedCall, check: Callable[[], None]) -> AsyncIterator[None]:
        """Wait until there is room for a call, and hold it. Commit the call's cost within the block.

        `check` is called whenever the spending may have changed, and raises to give up.
        """
        costs, key = self._models[call.role, call.model], object()
        async with self._queue:
            costs.most = max(costs.most, call.most)
            check()
            while self._reservations and self.spent + sum(self._reservations.values()) >= self.cap:
                self._released = anyio.Event()
                await self._released.wait()
                check()
            self._reservations[key] = max(call.most, costs.dearest)  # a server may ignore its limit
        try:
            yield
        finally:
            del self._reservations[key]
            if self._released:
                self._released.set()
