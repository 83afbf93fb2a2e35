"""Explore's own options."""

from __future__ import annotations

from ..config.settings import Names, Settings, option


class ExploreSettings(Settings):
    adding_tasks = frozenset({"branch"})

    branch: Names = option((), "B", "Explore: a branch to play, or `all`. By default it is the first.")
    append_only: bool = option(
        False, "FLAG", "Explore: finished batches stay in the context, and their utilities are not reported."
    )
