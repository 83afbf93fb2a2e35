"""Names that come from other files: the specs that one can `use`, and the columns of a data file."""

from __future__ import annotations

from pathlib import Path

from ...compiler.datasets.resolve import bundled_files
from ...compiler.errors import InputError
from ...compiler.language.diagnostics import SourceFile, Span
from ...compiler.language.loader import read_data_file
from ...compiler.language.parser import is_name
from ...compiler.tables.tabular import column_key, read_table
from ...specs import FOLDER as BUNDLED
from .outline import OutlineNode, unquoted


def usable_files(spec: Path) -> list[str]:
    """The other specs in a spec's folder and one level below, and then the bundled ones."""
    nearby = [*sorted(spec.parent.glob("*.drift")), *sorted(spec.parent.glob("[!.]*/*.drift"))]
    names = [path.relative_to(spec.parent).as_posix() for path in nearby if path != spec]
    return names + [path.relative_to(BUNDLED).as_posix() for path in bundled_files()]


def columns(block: OutlineNode) -> list[str]:
    """Those of the file that a block reads with `rows = file("…")`. None if that cannot be read."""
    call = next((each.part("value") for each in block.children if each.kind == "rows"), [])
    texts = [unquoted(token) for token in call if token.type == "STRING"]
    if call[:1] != ["file"] or not texts:
        return []
    path, sheet = texts[0], texts[1] if len(texts) > 1 else ""
    try:
        content = read_data_file(block.path.parent, path, Span(SourceFile("", ""), 0, 0))
        table = read_table(path, content, (), sheet)
        first = next(table.rows, None)
    except InputError:
        return []
    return list(filter(None, table.header or (first.values if first else ())))


def column_field_name(column: str) -> str | None:
    """The name of a field that reads a column with no `column` attribute, if there is one."""
    name = column_key(column).replace(" ", "_")
    return name if is_name(name) else None
