"""The style sheet and the script that every page loads."""

from __future__ import annotations

from pathlib import Path


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")
