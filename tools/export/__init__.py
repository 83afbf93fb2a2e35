"""A log as a table, for analysis or for training. `docs/results.md` lists the columns.

export("runs.db", "cases", "cases.parquet", run="scientist")
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import asdict

from ...compiler.errors import InputError, suggest
from ...eventlog.metrics.coordinates import SECRET, coordinates
from ...eventlog.registry import ProtocolUnavailable, protocols, scorer_of
from ...eventlog.store.reader import LogLike, opened
from ..atomic_write import saving
from ..protected import protected_episodes, without_text
from .formats import Row, writer_for
from .results import table
from .tables import COORDINATES, TABLES, protocol_table

__all__ = ["export", "table"]


def export(
    log: LogLike,
    table: str,
    path: str | os.PathLike[str],
    *,
    run: str | None = None,
    include_protected: bool = False,
) -> int:
    """Write a table of a log to a file, and return how many rows it has.

    Args:
        log: The path of a log, or an open `Log`.
        table: `episodes`, `tasks`, `calls`, `events`, `transcripts`, or one that a protocol adds.
        path: The file to write. Its extension picks the format: `.csv`, `.jsonl` or `.parquet`.
            An earlier file there is replaced only once the new one is complete.
        run: The name of the one run to export. By default, all are exported.
        include_protected: Also write the text of protected questions, and of all that may quote them.

    Raises:
        InputError: There is no such table or format, or the file cannot be written.
        LogError: The log cannot be read, or it has no such run.
    """
    write = writer_for(path)
    with opened(log) as reader, saving(path, [reader.path]) as scratch:
        runs = reader.runs(run)
        chosen = TABLES.get(table) or protocol_table(table, runs)
        if chosen is None:
            raise _no_such_table(table, run or str(reader.path))
        written = 0

        def rows() -> Iterator[Row]:
            nonlocal written
            for each in runs:
                about = asdict(coordinates(reader, each))
                if about["seed"] == SECRET:
                    about["seed"] = None  # the column holds numbers
                withheld = set() if include_protected else protected_episodes(reader, each.name)
                for row in chosen.rows(reader, each):
                    # Why a run stopped may quote an error.
                    if row["episode"] in withheld or (withheld and row.get("type") == "stopped"):
                        if table == "transcripts":
                            continue
                        row = without_text(row)
                    written += 1
                    yield about | row

        # They come last, and a table's own column of the same name, such as a call's `model`, stays.
        own = chosen.columns_for(lambda: (row for each in runs for row in chosen.rows(reader, each)))
        added = {name: kind for name, kind in COORDINATES.items() if name not in own}
        write(scratch, {**own, **added}, rows())
    return written


def _no_such_table(table: str, source: str) -> InputError:
    owners: dict[str, list[str]] = defaultdict(list)
    for protocol in protocols():
        with suppress(ProtocolUnavailable):  # a broken protocol that these runs do not use is no matter here
            for name in scorer_of(protocol).tables:
                owners[name].append(protocol)
    if table in owners:
        return InputError(f"Only {' and '.join(owners[table])} runs have {table}, and {source} has none.")
    return InputError(f"There is no table `{table}`. {suggest(table, [*TABLES, *owners])}")
