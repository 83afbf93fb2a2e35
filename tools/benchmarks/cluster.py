"""What a call costs each process of a cluster: a scheduler and two workers on loopback, playing explore."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import click

from .bench import DRIFTLAB, Bench, Measurement

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_START_SECONDS = 120


class _Dask(NamedTuple):
    address: str
    scheduler: int
    workers: list[int]


def rows(bench: Bench, episodes: int = 66) -> Iterator[Measurement]:
    """Starting up is left out: each figure is what a run costs beyond one of two episodes."""
    dataset = bench.folder / "cluster"
    bench.measure(
        *DRIFTLAB, "compile", bench.starter("explore", "dask"), "--episodes", episodes, "-o", dataset
    )
    with _started(bench) as dask:

        def spent(name: str, limit: int, concurrency: int, *where: str) -> list[float]:
            """The calls, and the CPU seconds of the command, of the scheduler and of the workers."""
            before = _cpu_seconds([dask.scheduler]), _cpu_seconds(dask.workers)
            cost = bench.measure(
                *(*DRIFTLAB, "run", dataset, "--model", bench.profile("play", concurrency), *where),
                *("--limit", limit, "--log", f"{name}-{limit}.db"),
            )
            after = _cpu_seconds([dask.scheduler]), _cpu_seconds(dask.workers)
            return [cost.calls, cost.cpu_seconds, after[0] - before[0], after[1] - before[1]]

        def a_call(name: str, concurrency: int, *where: str) -> list[float]:
            small, large = (spent(name, limit, concurrency, *where) for limit in (2, episodes))
            calls, *seconds = (b - a for a, b in zip(small, large, strict=True))
            return [1000 * each / calls for each in seconds]

        spent("warm-up", 2, 2, "--cluster", dask.address)
        for concurrency in (2, 64):
            alone = a_call(f"alone-{concurrency}", concurrency)[0]
            shares = a_call(f"cluster-{concurrency}", concurrency, "--cluster", dask.address)
            for process, ours in zip(("coordinator", "scheduler", "workers"), shares, strict=True):
                yield Measurement(
                    f"CPU a call, {process}, {concurrency} at once", "ms", ours, "no cluster", alone
                )


def _cpu_seconds(processes: list[int]) -> float:
    import psutil  # it comes with Dask

    return sum(sum(psutil.Process(process).cpu_times()[:2]) for process in processes)


@contextmanager
def _started(bench: Bench) -> Iterator[_Dask]:
    file = bench.folder / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments: str) -> int:
            command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", file, *_LOOPBACK]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process.pid

        scheduler = start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        yield _Dask(_address(file), scheduler, workers)


def _address(scheduler_file: Path) -> str:
    for _ in range(_START_SECONDS):
        time.sleep(1)
        with suppress(OSError, ValueError):
            return json.loads(scheduler_file.read_bytes())["address"]
    raise click.ClickException("The Dask scheduler did not start.")
