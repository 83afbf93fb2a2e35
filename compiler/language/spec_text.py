"""A spec's source, as datasets and logs keep it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal

from msgspec import Struct

Overrides = str | Sequence[str] | Mapping[str, object]
"""What `set=` takes: `"PATH=VALUE"`, several of those, or a mapping from paths to values."""


class SpecText(Struct, frozen=True, omit_defaults=True):
    """The text of a spec file (`entry`) and of every file that it uses: enough to compile it again."""

    entry: str
    files: dict[str, str]
    data: dict[str, str] = {}
    """The text of each file that a `file("…")` names. Only documents are stored so, but 1.1 stored all."""
    workbooks: dict[str, str] = {}
    """Those that are not text, in Base64."""
    overrides: tuple[str, ...] = ()
    """Each `--set PATH=VALUE` that it is compiled with, in order."""
    extracts: dict[str, str] = {}
    """What was read of each file of rows or tasks, as JSON, by the place of its `file("…")`."""


def override_lines(given: Overrides) -> tuple[str, ...]:
    """Each as `PATH=VALUE`. A string stands for what a spec would write, so text needs quotes of its own."""
    if not isinstance(given, Mapping):
        return tuple(map(str, given)) if isinstance(given, list | tuple) else (str(given),)
    lines: list[str] = []
    for path, value in given.items():
        if isinstance(value, Mapping):
            lines += (f"{path}.{line}" for line in override_lines(value))
        else:
            lines.append(f"{path}={_as_written(value)}")
    return tuple(lines)


def _as_written(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{Decimal(str(value)):f}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_written, value))}]"
    return str(value)
