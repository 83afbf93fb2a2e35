"""`score` and the viewer's first page on a million explore events, beside release 1.0.

Both read the same log, which the release wrote. It plays some episodes with `oracle` and `random`, and their
events are then copied under new ids.
"""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from ..viewer.cache import SETTLING_SECONDS
from .baseline import RELEASE
from .bench import DRIFTLAB, Bench, Measurement
from .viewer import serving

SOURCES = {
    "one scenario": ("card_fraud", "--episodes", 96),
    "48 scenarios": ("adaexplore:test", "--limit", 96),
}
"""More scenarios make more breakdowns, each with its own intervals."""

_COPY = """
INSERT INTO events
SELECT NULL, run, episode || '-' || :copy, repeat, task, place, type, version, time,
    json_replace(data, '$.position', json_extract(data, '$.position') + :copy * :last)
FROM events WHERE id <= :last AND episode != ''
"""


def rows(bench: Bench, release: Sequence[object], events: int = 10**6) -> Iterator[Measurement]:
    """`release` is the command of release 1.0."""
    for name, source in SOURCES.items():
        log = large_log(bench, release, source, events)
        about = f"{events:,} events of {name}"
        theirs, ours = (bench.measure(*program, "score", log).wall_seconds for program in (release, DRIFTLAB))
        yield Measurement(f"score, {about}", "s", ours, RELEASE, theirs, 0.2)
        time.sleep(SETTLING_SECONDS)  # no page is saved of a log that was written a moment ago
        theirs, first, second = (_first_page(log, program) for program in (release, DRIFTLAB, DRIFTLAB))
        yield Measurement(f"viewer's first start, {about}", "s", first, RELEASE, theirs, 0.2)
        yield Measurement(f"viewer's second start, {about}", "s", second, RELEASE, theirs, 0.02)
        log.unlink()


def large_log(bench: Bench, driftlab: Sequence[object], source: Sequence[object], events: int) -> Path:
    log = bench.folder / "large.db"
    bench.measure(*driftlab, "run", *source, "--agent", "oracle", "--agent", "random", "--log", log)
    # Plain SQL, since today's writer would migrate the log to a format that the release refuses.
    with closing(sqlite3.connect(log)) as connection, connection:
        (last,) = connection.execute("SELECT max(id) FROM events").fetchone()
        connection.executemany(_COPY, ({"copy": n, "last": last} for n in range(1, round(events / last))))
    return log


def _first_page(log: Path, driftlab: Sequence[object]) -> float:
    """The seconds from starting the process until the overview has arrived."""
    began = time.perf_counter()
    with serving(log, driftlab) as fetch:
        fetch("/")
        return time.perf_counter() - began
