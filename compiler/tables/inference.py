"""The narrowest type that reads all of a column, for `driftlab new --from`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .columns import AmbiguousCell, BadCell, FileColumn
from .ids import MAX_ID_LENGTH
from .schema import Cell, Kind

_MOST_LABELS = 20
_ID_WORDS = re.compile(r"(?i)(\b|_)(id|no|nr|number|ref|reference|key|code)\b|#")


@dataclass(frozen=True)
class InferredColumn:
    column: FileColumn
    kind: Kind
    cells: list[Cell]
    remark: str = ""
    """What the author should know of the choice."""

    @property
    def can_be_id(self) -> bool:
        """Whether its values look like ids, and are all there and different."""
        has_id_title = _ID_WORDS.search(self.column.title) is not None
        texts = [row.values.get(self.column.key) for row in self.column.rows]
        if self.kind.name not in ("text", "integer") or self.kind.optional or self.remark:
            return False
        pattern = re.compile(rf"[\w/#-][\w/#.-]{{0,{MAX_ID_LENGTH - 1}}}")
        ids = {text.strip() for text in texts if isinstance(text, str) and pattern.fullmatch(text.strip())}
        are_codes = self.kind.name == "text" and all(re.search(r"\d", id) for id in ids)
        return len(ids) == len(texts) and (has_id_title or are_codes)


def infer(column: FileColumn) -> InferredColumn | None:
    """None if no type can hold it. A column that has two readings stays text, with a remark."""
    as_text = _read(column, Kind("text"))
    if as_text is None:
        return _read(column, Kind("list", item=Kind("text")))
    texts = {str(cell) for cell in as_text.cells if cell is not None}
    is_code = any(re.fullmatch(r"0\d+|\+\d[\d ]{6,}|[A-Z]{3}[- ]\d+", text) for text in texts)
    if is_code or not texts:
        return as_text
    # `decimal` comes before `integer`, which would take `1.250` for a thousand and more.
    for name in ("decimal", "flag", "date", "datetime"):
        try:
            found = _read(column, Kind(name))
        except AmbiguousCell as error:
            first, second = error.formats
            remark = f'two readings: make it a {name} with format = "{first}" or "{second}"'
            return InferredColumn(column, as_text.kind, as_text.cells, remark)
        if found and any(cell is not None for cell in found.cells):
            return _narrowed(found, texts)
    return _as_choice(column, texts) or _as_rounded(column) or as_text


def _read(column: FileColumn, kind: Kind) -> InferredColumn | None:
    """The column as a kind, which is made optional if it must be. Raises `AmbiguousCell`."""
    try:
        cells = column.cells(Kind(kind.name, kind.members, item=kind.item, optional=not kind.item))
    except AmbiguousCell:
        raise
    except BadCell:
        return None
    return InferredColumn(
        column, Kind(kind.name, kind.members, item=kind.item, optional=None in cells), cells
    )


def _narrowed(found: InferredColumn, texts: set[str]) -> InferredColumn:
    has_places = any(re.search(r"[.,]\d\d?(?!\d)", text) for text in texts)
    if found.kind.name == "decimal" and not has_places:
        return _read(found.column, Kind("integer")) or found
    return found


def _as_choice(column: FileColumn, texts: set[str]) -> InferredColumn | None:
    are_repeated = len(texts) <= min(_MOST_LABELS, len(column.rows) / 2)
    if not are_repeated or max(map(len, texts)) > MAX_ID_LENGTH:
        return None
    try:
        return _read(column, Kind("choice", column.labels()))
    except BadCell:
        return None


def _as_rounded(column: FileColumn) -> InferredColumn | None:
    found = _read(FileColumn(column.rows, column.key, column.title, rounded=True), Kind("decimal"))
    if found is None or all(cell is None for cell in found.cells):
        return None
    return InferredColumn(found.column, found.kind, found.cells, "has more than two decimal places")
