"""Counts, estimates and costs as text, for the terminal and the viewer alike."""

from __future__ import annotations

from ..eventlog import Estimate


def counted(number: int, noun: str) -> str:
    """As in `1 row` and `1,200 rows`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def estimate_text(estimate: Estimate | None, *, signed: bool = False) -> str:
    if estimate is None or estimate.value is None:
        return "-"
    digits = 3 if max(abs(estimate.value), abs(estimate.high or 0)) < 10 else 1
    form = f"{'+' if signed else ''}z.{digits}f"
    interval = "" if estimate.low is None else f" [{estimate.low:{form}}, {estimate.high:{form}}]"
    return f"{estimate.value:{form}}{interval}"


def cost_text(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.{4 if 0 < cost < 1 else 2}f}"
