"""A log as a table, for analysis or for training. `docs/results.md` lists the columns.

export("runs.db", "cases", "cases.parquet", run="scientist")
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from ...compiler.errors import InputError, suggest
from ...eventlog.store.reader import LogLike, opened
from ..atomic_write import saving
from .formats import Row, writer_for
from .tables import TABLES

__all__ = ["export"]


def export(log: LogLike, table: str, path: str | os.PathLike[str], *, run: str | None = None) -> int:
    """Write a table of all runs, or of one, in the format of the path's extension. Returns how many rows."""
    if table not in TABLES:
        raise InputError(f"There is no table `{table}`. {suggest(table, TABLES)}")
    chosen, write = TABLES[table], writer_for(path)
    with opened(log) as reader, saving(path, [reader.path]) as scratch:
        runs = reader.runs(run)
        if chosen.protocol:
            runs = [each for each in runs if each.started.protocol == chosen.protocol]
            if not runs:
                raise InputError(
                    f"Only {chosen.protocol} runs have {table}, and {run or reader.path} has none."
                )
        written = 0

        def rows() -> Iterator[Row]:
            nonlocal written
            written = 0
            for each in runs:
                for row in chosen.rows(reader, each):
                    written += 1
                    yield row

        write(scratch, chosen.columns_for(rows), rows())
    return written
