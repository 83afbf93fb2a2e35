"""Wording that the runtime's messages and the tools share."""

from __future__ import annotations


def counted(number: int, noun: str, plural: str = "") -> str:
    """As in `1 row` and `1,200 rows`. Give the `plural` where it does not just add an `s`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"
