"""Keeping protected questions out of what is made to be shared.

Any text of such an episode may quote its question, even a search or a provider's error. So a row keeps only
its numbers, and those of its columns that are known to be mere names.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..compiler.episode import PROTECTED
from ..eventlog import Log

_NAMES = frozenset(
    {"run", "origin", "protocol", "agent", "scenario", "episode", "id", "task", "place", "domain", PROTECTED}
    | {"type", "kind", "status", "faults", "role", "model", "finish", "request"}
)


def protected_episodes(log: Log, run: str) -> set[str]:
    return {plan.episode for plan in log.plan(run) if PROTECTED in plan.data.labels}


def without_text(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: cell if name in _NAMES or isinstance(cell, int | float) else None for name, cell in row.items()
    }
