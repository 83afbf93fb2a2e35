"""The specs that come with driftlab."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from ...specs import FOLDER
from ..files import read_text
from ..language.diagnostics import SourceFile
from ..language.syntax import Declaration

_STARTERS = FOLDER / "starters"


@cache
def bundled() -> dict[str, Path]:
    """The file of each bundled scenario and dataset."""
    return {name: path for path in bundled_files() for name in _declared_names(path)}


def bundled_file(name: str) -> Path | None:
    """The bundled file that declares a name, found without parsing the files that never mention it."""
    likeliest_first = sorted(bundled_files(), key=lambda path: path.stem != name)
    for path in likeliest_first:
        if name in read_text(path) and name in _declared_names(path):
            return path
    return None


def bundled_files() -> list[Path]:
    """The files that a spec can `use` by name alone, or by their path from the bundled folder."""
    return sorted(path for path in FOLDER.rglob("*.drift") if path.parent != _STARTERS)


@cache
def _declared_names(path: Path) -> list[str]:
    from ..language.parser import parse  # slow to import, and a compiled folder does not need it

    statements = parse(SourceFile(str(path), read_text(path)))
    return [statement.label.id for statement in statements if isinstance(statement, Declaration)]
