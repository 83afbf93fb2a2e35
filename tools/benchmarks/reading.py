"""Every command that reads a log, on a serve stream and on one ten times as long.

A log has two runs with the same method: the built-in model agent's, whose requests are stored, and
`oracle`'s, whose transcripts must be rendered from the memory that it was given.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from .bench import DRIFTLAB, Bench, Measurement
from .growth import stream_spec

METHODS = ("rag", "history")
TARGET = 12

_CONNECTIONS = 64
_TABLES = ("episodes", "tasks", "calls", "events", "transcripts")


def rows(bench: Bench, tasks: int = 300) -> Iterator[Measurement]:
    for method in METHODS:
        short, long = (cpu_seconds(bench, count, method) for count in (tasks, 10 * tasks))
        for command in short:
            measure = f"CPU of {command} with {method}, {10 * tasks:,} tasks"
            yield Measurement(measure, "s", long[command], f"{tasks:,} tasks", short[command], TARGET)


def cpu_seconds(bench: Bench, tasks: int, method: str) -> dict[str, float]:
    """By command."""
    log, model = bench.folder / f"{method}_{tasks}.db", bench.profile("play", _CONNECTIONS)
    run = ("run", stream_spec(bench, tasks, f"{method}_{tasks}"), "--method", method, "--log", log)
    bench.measure(*DRIFTLAB, *run, "--model", model, "--name", "model")
    bench.measure(*DRIFTLAB, *run, "--agent", "oracle", "--name", "oracle")
    commands = _commands(log, model)
    return {name: bench.measure(*DRIFTLAB, *words).cpu_seconds for name, words in commands.items()}


def _commands(log: Path, model: Path) -> dict[str, tuple[object, ...]]:
    """Those that add a run come last."""
    return {
        **{f"export {table}": ("export", log, "--table", table, "-o", "rows.jsonl") for table in _TABLES},
        "score": ("score", log),
        "show": ("show", log),
        "show --requests": ("show", log, "--requests"),
        "replay": ("replay", log),
        "explain": ("explain", log, "--episode", 0),
        "compare": ("compare", log, "model", "oracle"),
        "table": ("table", log, "--rows", "run"),
        "report": ("report", log, "-o", "report.html"),
        "merge": ("merge", log, "-o", log.with_suffix(".merged")),
        "fork": ("fork", log, "--run", "model", "--at", "autumn", "--name", "fork"),
        "rejudge": ("rejudge", log, "--run", "model", "--judge", model),
    }
