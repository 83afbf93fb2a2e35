"""The narrowest type that reads all of a file's column, for a spec that is written around that file."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace

from msgspec import structs

from .columns import AmbiguousCell, BadCell, FileColumn, folded, number_readings
from .rows import MAX_ID_LENGTH
from .schema import Cell, Kind

MOST_LABELS = 20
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
            return replace(as_text, remark=remark)
        if found and any(cell is not None for cell in found.cells):
            is_whole = name == "decimal" and not any(re.search(r"[.,]\d\d?(?!\d)", text) for text in texts)
            return (is_whole and _read(column, Kind("integer"))) or found
    odd = [text for text in texts if not number_readings(text)]
    rounded = _as_rounded(column)
    if not rounded and odd and len(odd) <= len(texts) / 10:
        return replace(as_text, remark=f"read as text, since `{min(odd)[:30]}` is no number")
    return _as_choice(column, as_text.cells) or rounded or as_text


def _read(column: FileColumn, kind: Kind) -> InferredColumn | None:
    """The column as a kind, which is made optional if it must be. Raises `AmbiguousCell`."""
    try:
        cells = column.cells(structs.replace(kind, optional=not kind.item))
    except AmbiguousCell:
        raise
    except BadCell:
        return None
    return InferredColumn(column, structs.replace(kind, optional=None in cells), cells)


def spellings(cells: list[Cell]) -> tuple[str, ...]:
    """The labels of a column, the commonest first, and each as it is most often spelt."""
    texts = Counter(str(cell) for cell in cells if cell)
    spelt = {folded(text): text for text, _ in reversed(texts.most_common())}
    return tuple(spelt[label] for label, _ in Counter(map(folded, texts.elements())).most_common())


def _as_choice(column: FileColumn, cells: list[Cell]) -> InferredColumn | None:
    texts, labels = {str(cell) for cell in cells if cell}, spellings(cells)
    if len(labels) > min(MOST_LABELS, len(column.rows) / 2) or max(map(len, texts)) > MAX_ID_LENGTH:
        return None
    found = _read(column, Kind("choice", tuple(sorted(labels))))
    if found and len(labels) < len(texts):
        return replace(found, remark="listed, since the file spells some in several ways")
    return found


def _as_rounded(column: FileColumn) -> InferredColumn | None:
    found = _read(replace(column, rounded=True), Kind("decimal"))
    if found is None or all(cell is None for cell in found.cells):
        return None
    return replace(found, remark="has more than two decimal places")
