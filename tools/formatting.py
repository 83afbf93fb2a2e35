"""Estimates, costs and faults as text, for the terminal and the viewer alike."""

from __future__ import annotations

from collections.abc import Mapping

from ..eventlog import Estimate
from ..eventlog.metrics.usage import Usage
from ..eventlog.wording import counted


def estimate_text(estimate: Estimate | None, *, signed: bool = False) -> str:
    if estimate is None or estimate.value is None:
        return "-"
    digits = 3 if max(abs(estimate.value), abs(estimate.high or 0)) < 10 else 1
    form = f"{'+' if signed else ''}z.{digits}f"
    interval = "" if estimate.low is None else f" [{estimate.low:{form}}, {estimate.high:{form}}]"
    return f"{estimate.value:{form}}{interval}"


def cost_text(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.{4 if 0 < cost < 1 else 2}f}"


def spending_text(usage: Usage) -> str:
    """The cost that is known, and what is missing from it: `$1.20 + 3 calls of unknown cost`."""
    if usage.cost is not None or not usage.known_cost:
        return cost_text(usage.cost)
    return f"{cost_text(usage.known_cost)} + {counted(usage.calls_without_cost, 'call')} of unknown cost"


def faults_text(faults: Mapping[str, int]) -> str:
    """As in `12 invalid, 3 cut off`. Wrong decisions are left out, since the scores say that already."""
    kinds = [kind for kind in sorted(faults) if kind != "wrong" and faults[kind]]
    return ", ".join(f"{faults[kind]:,} {kind.replace('_', ' ')}" for kind in kinds) or "none"
