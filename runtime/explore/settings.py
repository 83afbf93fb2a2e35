"""Explore's own options."""

from __future__ import annotations

from ..config.settings import Names, Settings, option


class ExploreSettings(Settings):
    adding_tasks = frozenset({"branch"})

    branch: Names = option((), "B", "Explore: a branch to play, or `all`. By default it is the first.")
