"""`python -m driftlab.tools.benchmarks` measures every target, and says which are met."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import click

from ..cache_folder import cache_folder
from ..cli import options
from ..cli.display.console import note, say_json, table
from . import cluster, compile, data, editor, growth, peers, reading, reasoning, scoring
from .baseline import install_release
from .bench import Measurement, set_up

PARTS = (
    "peers",
    "drawing",
    "servelearn",
    "growth",
    "data",
    "editor",
    "cluster",
    "reasoning",
    "reading",
    "scoring",
)


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--only", type=click.Choice(PARTS), multiple=True, help="One part of it.  [default: all]")
@click.option("--no-inspect", is_flag=True, help="Leave out Inspect AI, and the rows that need it.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=cache_folder,
    help="Where Inspect AI is installed and logs are written.  [default: ~/.cache/driftlab]",
)
@options.as_json
def benchmark(only: tuple[str, ...], no_inspect: bool, cache: Path, as_json: bool) -> None:
    """Measure driftlab beside Inspect AI and a bare HTTP client. Exit with 1 if a target is missed."""
    if not hasattr(os, "wait4"):
        raise click.UsageError("This system does not tell what a process cost. Use Linux, macOS or WSL.")
    if "cluster" in (only or PARTS) and find_spec("distributed") is None:
        raise click.UsageError(
            "The part `cluster` needs Dask: pip install 'driftlab[cluster]', or use --only."
        )
    if "editor" in (only or PARTS) and not (find_spec("pygls") and find_spec("psutil")):
        raise click.UsageError("The part `editor` needs: pip install 'driftlab[benchmarks]'. Or use --only.")
    rows = []
    for row in _measured(only or PARTS, no_inspect, cache):
        note(f"{row.measure}: {_figure(row.ours)} {row.unit}")
        rows.append(row)
    if as_json:
        say_json({"schema": 1, "rows": [asdict(row) | {"ratio": row.ratio, "met": row.met} for row in rows]})
    else:
        table(("measure", "driftlab", "against", "its figure", "ratio", "target", "met"), map(_cells, rows))
    if any(row.met is False for row in rows):
        raise click.exceptions.Exit(1)


def _measured(parts: tuple[str, ...], no_inspect: bool, cache: Path) -> Iterator[Measurement]:
    with set_up(cache) as bench:
        if "peers" in parts:
            yield from peers.rows(bench, None if no_inspect else peers.install_inspect(cache))
        if "drawing" in parts:
            yield from compile.rows()
        if "servelearn" in parts:
            yield from compile.against_release(bench, install_release(cache))
        if "growth" in parts:
            yield from growth.rows(bench)
        if "data" in parts:
            yield from data.rows(bench)
        if "editor" in parts:
            yield from editor.rows(bench)
        if "cluster" in parts:
            yield from cluster.rows(bench)
        if "reasoning" in parts:
            yield from reasoning.rows(bench)
        if "reading" in parts:
            yield from reading.rows(bench)
        if "scoring" in parts:
            yield from scoring.rows(bench, [install_release(cache)])


def _cells(row: Measurement) -> list[str | float | None]:
    ours, theirs = (f"{_figure(value)} {row.unit}" for value in (row.ours, row.theirs))
    verdict = None if row.met is None else "yes" if row.met else "NO"
    return [row.measure, ours, row.against, theirs, float(_figure(row.ratio)), row.target, verdict]


def _figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


if __name__ == "__main__":
    benchmark(prog_name="python -m driftlab.tools.benchmarks")
