"""Finding the ids of a file's rows in text. Unlike sampled ids, they have no form to go by."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .schema import StoredRow, Table

MAX_ID_LENGTH = 60

_WORD = re.compile(r"[^\W_]+|\S")
_AROUND = " \t\n\"'`"


class OwnIds:
    """The ids of the tables that have a `field id`."""

    def __init__(self, tables: Iterable[Table], rows: Iterable[StoredRow]) -> None:
        self.tables = {table.name for table in tables if table.own_ids}
        self._table_of = {row.id: row.table for row in rows if row.table in self.tables}
        self._by_case: dict[str, str | None] = {}
        for id in self._table_of:
            self._by_case[id.casefold()] = None if id.casefold() in self._by_case else id

    def within(self, text: str) -> list[str]:
        """The ids that stand in a text as whole words. Where two overlap, the first and longest counts."""
        words = list(_WORD.finditer(text)) if self._table_of else []
        found, reached = [], 0
        for position, word in enumerate(words):
            if word.start() < reached:
                continue
            for last in reversed(words[position : position + MAX_ID_LENGTH]):
                if text[word.start() : last.end()] in self._table_of:
                    found.append(text[word.start() : last.end()])
                    reached = last.end()
                    break
        return list(dict.fromkeys(found))

    def meant_by(self, text: str, table: str = "") -> list[str]:
        """The id that a text is, in any case, or else those that it lists among other words."""
        bare = text.strip(_AROUND)
        whole = bare if bare in self._table_of else self._by_case.get(bare.casefold())
        if whole:
            return [whole]
        # Only spaces set an id apart here: `17-2` may be a mistyped id, and must not be taken for `17`.
        words = (word.strip(_AROUND + ".,;:()[]") for word in text.split())
        found = (word for word in words if word in self._table_of and table in ("", self._table_of[word]))
        return list(dict.fromkeys(found))
