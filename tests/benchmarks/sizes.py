"""Large inputs: the bundled suites, a long stream, a file of many rows and a log of a million events."""

import re
import shutil
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from random import Random
from urllib.parse import urlsplit

from .bench import ROOT, Bench, Cost, Figures, fetch, wait_ms

_CALLS_A_TASK = 2
_CATEGORIES = ("Meals & Ent.", "Travel", "Lodging", "Supplies")
_PAGES = ("/", "/diagnostics", "/timeline", "/episodes", "/compare")
_COPY_EPISODES = """
INSERT INTO events
SELECT NULL, run, episode || '-' || :copy, repeat, task, place, type, version, time,
    json_replace(data, '$.position', json_extract(data, '$.position') + :copy * :last)
FROM events WHERE id <= :last AND episode != ''
"""


def suites(bench: Bench, sources=("adaexplore:test", "servelearn")) -> Figures:
    for number, source in enumerate(sources):
        cost = bench.driftlab("compile", source, "--workers", 1, "-o", f"suite_{number}")
        yield f"CPU to compile `{source}`, s", cost.cpu_seconds


def stream(bench: Bench, lengths=(600, 6000)) -> Figures:
    """The model agent with `rag` on the serve starter. `run` pauses halfway, and `resume` does the rest."""
    for tasks in lengths:
        name, calls = f"stream_{tasks}", tasks * _CALLS_A_TASK
        bench.driftlab("new", name, "--protocol", "serve")
        spec, log, sizes = bench.folder / f"{name}.drift", f"{name}.db", r"serve = \d+; test = \d+"
        text = spec.read_text("utf-8")
        each = tasks // len(re.findall(sizes, text)) // 2
        spec.write_text(re.sub(sizes, f"serve = {each}; test = {each}", text), "utf-8")
        run = ("run", name, "--model", bench.profile(), "--method", "rag", "--log", log)
        size = f"a stream of {tasks:,} tasks"
        yield from _figures(f"compile {size}", bench.driftlab("compile", spec, "-o", name))
        yield from _figures(f"run {size}", bench.driftlab(*run, "--max-cost", calls // 2, status=1))
        yield from _figures(f"resume {size}", bench.driftlab("resume", log, "--max-cost", 2 * calls))
        yield from _figures(f"score {size}", bench.driftlab("score", log))


def rows(bench: Bench, counts=(10_000, 100_000)) -> Figures:
    """The bundled `claims_desk` with a longer file, played by `oracle`."""
    for count in counts:
        folder, rng = shutil.copytree(ROOT / "specs/claims", bench.folder / f"claims_{count}"), Random(0)
        with (folder / "claims.csv").open("w", encoding="utf-8") as file:
            file.write("Claim No,Employee,Category,Amount (USD),Date of expense,Receipt\n")
            for n in range(count):
                day, amount = date(2026, 4, 30) - timedelta(rng.randrange(100)), rng.uniform(5, 2000)
                file.write(f"C-{n},Employee {n % 977},{rng.choice(_CATEGORIES)},{amount:.2f},{day},RC{n}\n")
        spec, dataset, log = folder / "claims_desk.drift", folder / "compiled", folder / "runs.db"
        size = f"a file of {count:,} rows"
        yield from _figures(f"compile {size}", bench.driftlab("compile", spec, "-o", dataset))
        yield from _figures(f"run {size}", bench.driftlab("run", dataset, "--agent", "oracle", "--log", log))


def large_log(bench: Bench, source=("adaexplore:test", "--limit", 96), events=10**6) -> Figures:
    """Playing so many events would take too long, so some episodes are copied under new ids."""
    log = bench.folder / "large.db"
    bench.driftlab("run", *source, "--agent", "oracle", "--agent", "random", "--log", log)
    with closing(sqlite3.connect(log)) as connection, connection:
        (last,) = connection.execute("SELECT max(id) FROM events").fetchone()
        copies = ({"copy": number, "last": last} for number in range(1, round(events / last)))
        connection.executemany(_COPY_EPISODES, copies)
    yield from _figures(f"score {events:,} events", bench.driftlab("score", log))
    with bench.running(bench.program, "view", log, "--port", 0) as viewer:
        port = urlsplit(viewer.stdout.readline().strip()).port
        for page in _PAGES:
            for visit in ("first", "second"):
                yield f"Wait for `{page}` of that log, {visit} visit, ms", wait_ms(fetch, port, page)


def _figures(work: str, cost: Cost) -> Figures:
    yield f"CPU to {work}, s", cost.cpu_seconds
    yield f"Peak memory to {work}, MB", cost.peak_megabytes
