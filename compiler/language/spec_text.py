"""A spec's source, as datasets and logs keep it."""

from __future__ import annotations

from msgspec import Struct


class SpecText(Struct, frozen=True):
    """The text of a spec file (`entry`) and of every file that it uses: enough to compile it again."""

    entry: str
    files: dict[str, str]
