"""The specs that come with driftlab, and the starters for new ones."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from ...specs import FOLDER
from ..errors import InputError, suggest
from ..registry import compiler_of, protocols

_STARTERS = FOLDER / "starters"

# Parsing every bundled file to find one name would be slow, and ours all declare at the margin.
_DECLARED = re.compile(r"^(?:scenario|dataset) (\w+)", re.MULTILINE)


@cache
def bundled() -> dict[str, Path]:
    """The file of each bundled scenario and dataset."""
    paths = sorted(path for path in FOLDER.rglob("*.drift") if path.parent != _STARTERS)
    return {name: path for path in paths for name in _DECLARED.findall(path.read_text("utf-8"))}


def starter(name: str, protocol: str) -> str:
    """The text of a commented spec to begin from."""
    if protocol not in protocols():
        raise InputError(f"There is no protocol `{protocol}`. {suggest(protocol, protocols())}")
    if not name.isidentifier() or name in protocols():
        raise InputError(
            f"`{name}` cannot name a scenario. Use letters, digits and `_`, as in `my_{protocol}`."
        )
    return re.sub(r"\bstarter\b", name, compiler_of(protocol).starter.read_text("utf-8"))
