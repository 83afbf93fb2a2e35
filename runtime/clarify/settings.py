"""Clarify's own options."""

from __future__ import annotations

from typing import Any

from pydantic import NonNegativeInt

from ..config.settings import Count, Settings, option


class ClarifySettings(Settings):
    uses = frozenset({"judge", "responder"})
    files = frozenset({"corpus"})
    axes = ("mode",)

    mode: str | None = option(None, "M", "Clarify: which actions are allowed, `full` by default.")
    rounds: Count | None = option(None, "N", "Clarify: rounds for each question, if not those of its spec.")
    min_asks: NonNegativeInt | None = option(None, "N", "Clarify: asks before an answer, in `forced_ask`.")
    search: str | None = option(None, "ENGINE", "Clarify: `local`, `serper`, or a SearXNG address.")
    corpus: str | None = option(None, "FILE", "Clarify: JSON Lines pages for the local search.")

    def destinations(self) -> list[str]:
        return [f"searches go to {self.search}"] if self.search else []

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        if self.search and "://" in self.search:  # each machine may have its own
            identity["search"] = "searxng"
        return identity
