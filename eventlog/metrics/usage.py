"""What a run used and cost: a fold over its own calls, searches and failed attempts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import cast

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import astuple

from ..events import Called, Event, Failed, Searched
from ..messages import Price, Tokens
from ..store.reader import Log

Use = Event[Called | Failed | Searched]


class Usage(Struct, frozen=True):
    """Token buckets do not overlap. A total is None if any part of it is unknown.

    `known_cost` adds up the costs that are known, and `calls_without_cost` counts the calls and attempts
    that it leaves out.
    """

    calls: int
    failed_attempts: int
    searches: int
    input_tokens: int | None
    cached_input_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    cost: float | None
    by_role: dict[str, Usage] | UnsetType = UNSET
    known_cost: float = 0.0
    calls_without_cost: int = 0
    cached_share: float | None = None
    """The share of all input that was read from the provider's cache."""


class Meter:
    """Adds up usage. `prices`, by model name, replace those that were in force during the run."""

    def __init__(self, prices: Mapping[str, Price] | None = None) -> None:
        self._prices = prices or {}
        self.calls = self._failed = self._searches = 0
        self._tokens = Tokens()
        self._picodollars = 0  # whole numbers add up the same in any order
        self._tokens_known = True
        self.calls_without_cost = 0

    def add(self, data: Called | Failed | Searched) -> None:
        if isinstance(data, Searched):
            self._searches += 1
        elif isinstance(data, Called):
            self.calls += 1
            self.calls_without_cost += not self._bill(data.model, data.tokens, data.cost)
        else:
            self._failed += 1
            is_priced = self._bill(data.model, data.tokens, data.cost) if data.tokens or data.cost else True
            self.calls_without_cost += data.cost_unknown or not is_priced

    def _bill(self, model: str, tokens: Tokens | None, cost: float | None) -> bool:
        """Add what is known, and return whether that includes a cost."""
        if tokens is None:
            self._tokens_known = False
        else:
            self._tokens += tokens
        if model in self._prices:
            cost = tokens and self._prices[model].of(tokens)
        self._picodollars += round((cost or 0) * 1e12)
        return cost is not None

    @property
    def known_cost(self) -> float:
        return self._picodollars / 1e12

    def usage(self, by_role: dict[str, Usage] | UnsetType = UNSET) -> Usage:
        tokens = self._tokens
        fresh, cached, written, output = astuple(tokens)[:4] if self._tokens_known else [None] * 4
        return Usage(
            self.calls,
            self._failed,
            self._searches,
            fresh,
            cached,
            written,
            output,
            None if self.calls_without_cost else self.known_cost,
            by_role,
            known_cost=self.known_cost,
            calls_without_cost=self.calls_without_cost,
            cached_share=tokens.cached_input / tokens.prompt if tokens.prompt else None,
        )


def paid(log: Log, run: str, **where: str | int) -> Iterator[Use]:
    """What a run used itself. Inherited work was paid for by another."""
    return (cast(Use, e) for e in log.events(run, Called, Failed, Searched, **where) if e.run == run)


def usage(events: Iterable[Use], prices: Mapping[str, Price] | None = None) -> Usage:
    total, roles = Meter(prices), defaultdict(lambda: Meter(prices))
    for data in (event.data for event in events):
        total.add(data)
        roles["search" if isinstance(data, Searched) else data.role].add(data)
    return total.usage({role: roles[role].usage() for role in sorted(roles)})
