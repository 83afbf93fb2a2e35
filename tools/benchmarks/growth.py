"""Ten times the episodes, and a stream ten times as long, with the built-in model agent on the starters."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from .bench import DRIFTLAB, Bench, Cost, Measurement

_CONNECTIONS = 64
_CALLS_AN_EPISODE = 26
_CALLS_A_TASK = 2
_WINDOWS = 3


def rows(bench: Bench, episodes: int = 100, tasks: int = 600) -> Iterator[Measurement]:
    few, many = (episodes_cost(bench, count) for count in (episodes, 10 * episodes))
    for step in few:
        measure, against = f"{step}, {10 * episodes:,} episodes", f"{episodes:,} episodes"
        yield Measurement(
            f"time to {measure}", "s", many[step].wall_seconds, against, few[step].wall_seconds, 12
        )
        yield Measurement(
            f"memory to {measure}", "MB", many[step].peak_megabytes, against, few[step].peak_megabytes, 2
        )

    short, long = (stream_cost(bench, count) for count in (tasks, 10 * tasks))
    for step in short:
        measure, against = f"{step}, a stream of {10 * tasks:,} tasks", f"{tasks:,} tasks"
        yield Measurement(
            f"time to {measure}", "s", long[step].wall_seconds, against, short[step].wall_seconds, 12
        )
        yield Measurement(
            f"memory to {measure}", "MB", long[step].peak_megabytes, against, short[step].peak_megabytes
        )

    for name, larger, smaller in (("explore", many, few), ("serve with rag", long, short)):
        ours, theirs = (1000 * c["run"].cpu_seconds / c["run"].calls for c in (larger, smaller))
        yield Measurement(f"CPU a call, model agent on {name}", "ms", ours, "a tenth the size", theirs)


def episodes_cost(bench: Bench, count: int) -> dict[str, Cost]:
    spec = bench.starter("explore", count)
    return _steps(bench, spec, ("--episodes", count), (), count * _CALLS_AN_EPISODE)


def stream_cost(bench: Bench, tasks: int) -> dict[str, Cost]:
    return _steps(bench, stream_spec(bench, tasks, tasks), (), ("--method", "rag"), tasks * _CALLS_A_TASK)


def stream_spec(bench: Bench, tasks: int, name: object) -> Path:
    """The serve starter, with a stream of so many tasks."""
    spec, each = bench.starter("serve", name), tasks // _WINDOWS // 2
    sized = re.sub(r"serve = \d+; test = \d+", f"serve = {each}; test = {each}", spec.read_text("utf-8"))
    spec.write_text(sized, "utf-8")
    return spec


def _steps(
    bench: Bench, spec: Path, to_compile: tuple[object, ...], to_run: tuple[object, ...], calls: int
) -> dict[str, Cost]:
    """`run` pauses halfway through the calls, and `resume` makes the rest."""
    dataset, log, model = spec.with_suffix(""), spec.with_suffix(".db"), bench.profile("play", _CONNECTIONS)
    run = ("run", dataset, "--model", model, "--log", log, *to_run)
    return {
        "compile": bench.measure(*DRIFTLAB, "compile", spec, "-o", dataset, *to_compile),
        "run": bench.measure(*DRIFTLAB, *run, "--max-cost", calls // 2, status=1),
        "resume": bench.measure(*DRIFTLAB, "resume", log, "--max-cost", 2 * calls),
        "score": bench.measure(*DRIFTLAB, "score", log),
    }
