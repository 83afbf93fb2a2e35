"""A cap on what calls may cost. It knows no run, so several can share one.

A call's cost is known only once it is paid. So each call first reserves what it is expected to cost, and
starts only while the spending and the other reservations together are below the cap. Far from the cap that
delays nothing. Near it calls start one by one, and the last may pass the cap by its own cost.

Until a model has reported a cost, a reply is expected to be as long as it may be. From then on, it is
expected to be twice the longest so far, and a call to cost no less than the dearest so far. A call whose cost
never becomes known counts as the dearest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from msgspec import Struct

from ...eventlog.events import Called, Failed
from ...eventlog.messages import Price, Tokens
from ...eventlog.metrics.usage import Meter
from ..config.model_profile import ModelProfile

_BYTES_PER_TOKEN = 3
_ASSUMED_MAX_TOKENS = 8192


class PlannedCall(Struct, frozen=True):
    """What is known of a call's cost before it is made."""

    role: str
    model: str
    price: Price
    input_tokens: int
    max_tokens: int

    @classmethod
    def of(cls, role: str, profile: ModelProfile, request_bytes: int) -> PlannedCall:
        price = profile.prices() or Price(0, 0)
        max_tokens = profile.max_tokens or _ASSUMED_MAX_TOKENS
        return cls(role, profile.model, price, request_bytes // _BYTES_PER_TOKEN, max_tokens)

    def cost(self, output_tokens: int) -> float:
        return self.price.of(Tokens(self.input_tokens, output=min(output_tokens, self.max_tokens)))


@dataclass
class _ModelCosts:
    """What the calls to one model in one role have cost."""

    dearest: float = 0.0
    longest_reply: int = 0
    dearest_expected: float = 0.0
    calls_without_cost: int = 0

    def expected(self, call: PlannedCall) -> float:
        if not self.dearest:
            return call.cost(call.max_tokens)
        return max(self.dearest, call.cost(2 * self.longest_reply))

    @property
    def assumed(self) -> float:
        """What its calls of unknown cost count for."""
        return self.calls_without_cost * (self.dearest or self.dearest_expected)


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
        costs.calls_without_cost += self._meter.calls_without_cost - missing_before
        if isinstance(data, Called) and data.cost:  # a failed attempt says little about a whole reply
            costs.dearest = max(costs.dearest, data.cost)
            costs.longest_reply = max(costs.longest_reply, data.tokens.output if data.tokens else 0)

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
            costs.dearest_expected = max(costs.dearest_expected, costs.expected(call))
            check()
            while self._reservations and self.spent + sum(self._reservations.values()) >= self.cap:
                self._released = anyio.Event()
                await self._released.wait()
                check()
            self._reservations[key] = costs.expected(call)
        try:
            yield
        finally:
            del self._reservations[key]
            if self._released:
                self._released.set()
