"""Where driftlab keeps what it can always make again."""

from __future__ import annotations

import os
from pathlib import Path


def cache_folder() -> Path:
    """Raises `RuntimeError` for a user who has no home."""
    if chosen := os.environ.get("DRIFTLAB_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "driftlab")
