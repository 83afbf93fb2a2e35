"""What a call costs each process of a cluster: a scheduler and two workers on loopback, playing explore."""

import json
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from .bench import Bench, Figures

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_START_SECONDS = 120


def cluster(bench: Bench, episodes=66) -> Figures:
    """Starting up is left out: each figure is what a run costs beyond one of two episodes."""
    bench.driftlab("compile", "card_fraud", "--episodes", episodes, "-o", "fraud")
    file = bench.folder / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments: str) -> psutil.Process:
            command = (bench.program.with_name("dask"), *arguments, "--scheduler-file", file, *_LOOPBACK)
            return psutil.Process(stack.enter_context(bench.running(*command)).pid)

        scheduler = [start("scheduler", "--port", "0")]
        workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        run = ("run", "fraud", "--model", bench.profile(), "--cluster", _address(file))

        def spent(log: str, limit: int) -> list[float]:
            before = _cpu_seconds(scheduler), _cpu_seconds(workers)
            cost = bench.driftlab(*run, "--limit", limit, "--log", log)
            after = _cpu_seconds(scheduler), _cpu_seconds(workers)
            return [cost.calls, cost.cpu_seconds, after[0] - before[0], after[1] - before[1]]

        spent("warm-up.db", 2)
        small, large = spent("small.db", 2), spent("large.db", episodes)
    calls, *seconds = (more - less for less, more in zip(small, large, strict=True))
    for process, each in zip(("coordinator", "scheduler", "workers"), seconds, strict=True):
        yield f"CPU a call on a cluster, the {process}, ms", 1000 * each / calls


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _address(scheduler_file: Path) -> str:
    for _ in range(_START_SECONDS):
        time.sleep(1)
        with suppress(OSError, ValueError):
            return json.loads(scheduler_file.read_bytes())["address"]
    raise SystemExit("The Dask scheduler did not start.")
