"""A spec's source, as datasets and logs keep it."""

from __future__ import annotations

from msgspec import Struct


class SpecText(Struct, frozen=True, omit_defaults=True):
    """The text of a spec file (`entry`) and of every file that it uses: enough to compile it again."""

    entry: str
    files: dict[str, str]
    data: dict[str, str] = {}
    """The text of each file that a `file("…")` names."""
    workbooks: dict[str, str] = {}
    """Those that are not text, in Base64."""
