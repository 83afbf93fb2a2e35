"""Compiling and playing on Dask workers. `docs/running.md` describes it for users.

The process that was given `--cluster` is the *coordinator*. It alone writes the log and keeps the limits.
Each worker runs one long task, which plays the episodes that it is sent. A worker asks the coordinator before
each attempt at a call, and waits for it to commit each reply, so it owns nothing that its death could lose
but the calls in flight.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ...compiler.errors import InputError

if TYPE_CHECKING:
    from .executor import Cluster


def connect(address: str, announce: Callable[[str], None]) -> Cluster:
    """The cluster at a scheduler's address, or `local:N`. It is reached when it is first needed."""
    if find_spec("distributed") is None:
        raise InputError("--cluster needs Dask. Install it with: pip install 'driftlab[cluster]'")
    from .executor import Cluster

    return Cluster(address, announce)
