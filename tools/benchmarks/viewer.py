"""How fast the viewer's pages open, with ten thousand events and with a million.

python -m driftlab.tools.benchmarks.viewer
"""

from __future__ import annotations

import http.client
import itertools
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import click
from msgspec.structs import replace

from ... import runtime
from ...eventlog import Event, Log
from ...eventlog.events import Data, Planned
from ...eventlog.store.batch import Batch
from ...eventlog.store.writer import Writer
from ..cli.display.console import note, table
from .bench import DRIFTLAB, Measurement

TARGET = 3
_SCENARIOS = {"explore": "card_fraud", "serve": "card_desk"}
_RUNS = ("oracle", "random")
_PAGES = ("/", "/diagnostics", "/timeline", "/episodes", "/episodes?order=lowest+first", "/compare")
_VISITS = 21

Opener = Callable[[str], float]
"""Fetches a page, and returns how many milliseconds that took."""


def rows(protocol: str, few: int = 10**4, many: int = 10**6) -> Iterator[Measurement]:
    """The first request to each page, which builds the caches, and the median of later ones."""
    with tempfile.TemporaryDirectory() as folder:
        small, large = (_log(Path(folder, f"{events}.db"), protocol, events) for events in (few, many))
        with serving(small) as in_small, serving(large) as in_large:
            against = f"{few:,} events"
            for page in (*_PAGES, "/episode?episode=copy-0"):
                yield Measurement(
                    f"{protocol} {page}, first request", "ms", in_large(page), against, in_small(page)
                )
                # Taking turns, both meet the same load on the machine.
                ours, theirs = zip(*((in_large(page), in_small(page)) for _ in range(_VISITS)), strict=True)
                yield Measurement(f"{protocol} {page}", "ms", median(ours), against, median(theirs), TARGET)
            unseen = _unseen(small)
            ours, theirs = zip(*((in_large(page), in_small(page)) for page in unseen), strict=True)
            yield Measurement(
                f"{protocol} /episode, not seen before", "ms", median(ours), against, median(theirs), TARGET
            )


def _log(path: Path, protocol: str, events: int) -> Path:
    """Two real runs of one episode, which is then copied under new ids until the log has enough events."""
    played = path.with_suffix(".played")
    runtime.run(_SCENARIOS[protocol], played, agent=list(_RUNS), episodes=1)
    with Log(played) as source, Writer(path, create=True) as writer:
        own = [event for run in _RUNS for event in source.events(run, episode="")]
        play = [event for run in _RUNS for event in source.events(run) if event.episode]
        texts = {key: source.text(key) for (key,) in source.query("SELECT hash FROM texts")}
        copies = (
            Batch([_copy(event, n) for event in play]) for n in range(max(1, round(events / len(play))))
        )
        writer.commit(itertools.chain([Batch(own, texts)], copies))
    return path


def _copy(event: Event[Data], number: int) -> Event[Data]:
    data = replace(event.data, position=number) if isinstance(event.data, Planned) else event.data
    return replace(event, episode=f"copy-{number}", data=data)


def _unseen(path: Path) -> list[str]:
    with Log(path) as log:
        plans = log.plan(_RUNS[0])
    pages = [f"/episode?episode={plan.episode}&task={task}" for plan in plans for task in plan.data.tasks]
    return pages[1 : _VISITS + 1]


@contextmanager
def serving(log: Path, driftlab: Sequence[object] = DRIFTLAB) -> Iterator[Opener]:
    """A viewer of a log. It keeps its pages beside the log, and so apart from the user's."""
    command = list(map(str, (*driftlab, "view", log, "--port", 0)))
    variables = os.environ | {"DRIFTLAB_CACHE": str(log.with_suffix(".cache"))}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as process:
        try:
            assert process.stdout
            address = urlsplit(process.stdout.readline().strip()).netloc
            yield lambda page: _timed(address, page)
        finally:
            process.kill()


def _timed(address: str, page: str) -> float:
    began = time.perf_counter()
    with closing(http.client.HTTPConnection(address)) as connection:
        connection.request("GET", page)
        response = connection.getresponse()
        response.read()
    if response.status != http.client.OK:
        raise click.ClickException(f"{page} answered {response.status}.")
    return 1000 * (time.perf_counter() - began)


@click.command()
@click.option("--only", type=click.Choice(list(_SCENARIOS)), help="One protocol.  [default: both]")
def benchmark(only: str | None) -> None:
    """Time the viewer's pages. Exit with 1 if a million events make one more than three times as slow."""
    found = []
    for row in itertools.chain.from_iterable(map(rows, [only] if only else _SCENARIOS)):
        note(f"{row.measure}: {row.ours:.1f} ms, against {row.theirs:.1f}")
        found.append(row)
    cells = ((row.measure, round(row.theirs, 1), round(row.ours, 1), round(row.ratio, 2)) for row in found)
    table(("page", "10,000 events, ms", "1,000,000 events, ms", "ratio"), cells)
    if any(row.met is False for row in found):
        raise click.exceptions.Exit(1)


if __name__ == "__main__":
    benchmark(prog_name="python -m driftlab.tools.benchmarks.viewer")
