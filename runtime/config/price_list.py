"""What a model costs, as a person writes it and as `genai-prices` lists it. That package works offline."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import Field, RootModel

from ...eventlog.messages import Price
from .settings_file import SettingsModel, read_model

_LISTED_AS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "long_cache_write": "cache_write_1h_mtok",
    "searches": "web_searches_kcount",
}
# Only their makers serve these, so a gateway in between changes nothing. An open model has no one price.
_CLOSED_MODELS = {"anthropic": r"claude-", "openai": r"gpt-\d|o\d", "google": r"gemini-"}


class ProfilePrice(SettingsModel):
    """The fields of a `Price`."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)
    long_cache_write: float | None = Field(None, ge=0)
    searches: float | None = Field(None, ge=0)

    def as_billed(self, by_anthropic: bool) -> Price:
        """Its cache writes cost fixed multiples of input, unless they are stated."""
        writes = {"cache_write": 1.25 * self.input, "long_cache_write": 2 * self.input}
        return Price(**(writes if by_anthropic else {}) | self.model_dump(exclude_none=True))


class ListedPrice(SettingsModel):
    """The price at a service tier, for prompts of more tokens than `above`."""

    tier: str
    above: int
    price: ProfilePrice


def tier_of(call: Mapping[str, Any]) -> object:
    """The service tier that a body asks for, or that a usage reports. Anthropic calls its fastest a speed."""
    return "fast" if call.get("speed") == "fast" else call.get("service_tier")


@cache
def listed_prices(model: str, address: str | None) -> tuple[ListedPrice, ...]:
    """Today's prices, by rising `above`. There are none if the list lacks the model."""
    places: list[tuple[str | None, str | None]] = []
    if address and address.startswith("https://"):
        places.append((None, address))
    places += ((maker, None) for maker, name in _CLOSED_MODELS.items() if re.match(name, model, re.I))
    for maker, url in places:
        from genai_prices.data_snapshot import get_snapshot  # it takes a third of a second

        with suppress(LookupError):
            return tuple(_prices_of(get_snapshot().find_provider_model(model, None, maker, url)[1]))
    return ()


def _prices_of(model: Any) -> list[ListedPrice]:
    now = datetime.now(UTC)
    # Where nights are cheaper, the day's price is taken, so that a cap holds.
    hours = (now.replace(hour=hour) for hour in range(24))
    dearest = max(hours, key=lambda hour: _above(0, model.get_prices(hour).output_mtok) or 0)
    tiers = {tier_of(variant.when) for variant in model.price_variants or ()} - {None}
    found = []
    for tier in sorted({"default", *map(str, tiers)}):
        listed = model.get_prices(dearest, {"service_tier": tier, "speed": tier})
        given = {name: getattr(listed, key) for name, key in _LISTED_AS.items()}
        starts = {step.start for price in given.values() for step in getattr(price, "tiers", ())}
        for start in sorted({0, *starts}) if given["input"] is not None else ():
            fields = {name: _above(start, price) for name, price in given.items()}
            price = ProfilePrice.model_validate(fields | {"output": fields["output"] or 0})  # an embedder
            found.append(ListedPrice(tier=tier, above=start, price=price))
    return found


def _above(tokens: int, price: Any) -> float | None:
    if hasattr(price, "tiers"):
        price = [price.base, *(step.price for step in price.tiers if step.start <= tokens)][-1]
    return None if price is None else float(price)


def load_prices(path: str | Path) -> dict[str, Price]:
    """Each model's entry is written like a profile's `price`."""
    table = read_model(Path(path), RootModel[dict[str, ProfilePrice]]).root
    return {model: price.as_billed("claude" in model.lower()) for model, price in table.items()}
