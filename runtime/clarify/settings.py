"""Clarify's own options."""

from __future__ import annotations

from typing import Any

from pydantic import NonNegativeInt

from ..config.options import Count
from ..config.settings import Settings


class ClarifySettings(Settings):
    uses = frozenset({"judge", "responder"})
    files = frozenset({"corpus"})

    mode: str | None = None
    """Which actions are allowed: one of `modes.MODES`."""
    rounds: Count | None = None
    """Rounds for each question, if not those of its spec."""
    min_asks: NonNegativeInt | None = None
    """How many asks `forced_ask` demands before an answer."""
    search: str | None = None
    """`local`, `serper`, or a SearXNG address."""
    corpus: str | None = None
    """A file of pages for the local search."""

    def name_parts(self) -> list[str]:
        return [self.mode] if self.mode else []

    def destinations(self) -> list[str]:
        return [f"searches go to {self.search}"] if self.search else []

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        if self.search and "://" in self.search:  # each machine may have its own
            identity["search"] = "searxng"
        return identity
