"""A table of prices by model name, for costing a finished run anew."""

from __future__ import annotations

from pathlib import Path

from pydantic import RootModel

from ...eventlog import Price
from .model_profile import ProfilePrice
from .settings_file import read_model


def load_prices(path: str | Path) -> dict[str, Price]:
    """Each model's entry is written like a profile's `price`."""
    table = read_model(Path(path), RootModel[dict[str, ProfilePrice]]).root
    return {model: Price(**price.model_dump()) for model, price in table.items()}
