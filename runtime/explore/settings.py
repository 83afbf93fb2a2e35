"""Explore's own options."""

from __future__ import annotations

from ..config.options import Names
from ..config.settings import Settings


class ExploreSettings(Settings):
    adding_tasks = frozenset({"branch"})

    branch: Names = ()
    """The branches to play, or `all`. By default it is the first."""
