"""The command that makes a paper's table: table."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import click

from .. import options
from ..display.console import note, say, say_json


@click.command()
@options.logs
@click.option("--rows", multiple=True, metavar="AXIS", help="What tells rows apart.  [default: model]")
@click.option("--columns", multiple=True, metavar="AXIS", help="The same for columns.  [default: method]")
@click.option("--metric", multiple=True, metavar="NAME", help="[default: the one that ranks runs]")
@options.where
@click.option("--format", "form", type=click.Choice(["md", "latex", "csv"]), help="[default: md]")
@options.as_json
def table(
    logs: tuple[str, ...],
    rows: tuple[str, ...],
    columns: tuple[str, ...],
    metric: tuple[str, ...],
    where: tuple[str, ...],
    form: str | None,
    as_json: bool,
) -> None:
    """Print a table of results, with seeds pooled, 95% intervals, coverage, cost and faults.

    An AXIS is source, model, profile, agent, method, mode, overrides, seed or run. CSV and JSON have a
    record for each cell and metric.
    """
    from ... import export
    from ...cells import conditions
    from ...export import results_text
    from ...export.formats import write_rows

    if as_json and form:
        raise click.UsageError("Give --json or --format, not both.")
    row_axes, column_axes = _names(rows), _names(columns)
    if not row_axes and "model" not in column_axes:
        row_axes = ["model"]
    if not column_axes and "method" not in row_axes:
        column_axes = ["method"]
    records = export.table(logs, by=[*row_axes, *column_axes], metric=_names(metric), where=conditions(where))

    if as_json:
        say_json({"schema": 1, "cells": records})
    elif form == "csv":
        write_rows(sys.stdout, list(records[0]), (list(record.values()) for record in records), "\n")
    else:
        write = results_text.latex if form == "latex" else results_text.markdown
        say(write(results_text.laid_out(records, row_axes, column_axes)))
    _remarks(records, [*row_axes, *column_axes])


def _names(flags: Sequence[str]) -> list[str]:
    return [name.strip() for flag in flags for name in flag.split(",")]


def _remarks(records: Sequence[dict[str, Any]], axes: Sequence[str]) -> None:
    from ....eventlog.metrics.intervals import MIN_UNITS

    cells_by_notes: dict[str, dict[str, None]] = defaultdict(dict)
    for record in records:
        if record["notes"]:
            cells_by_notes[record["notes"]]["/".join(str(record[axis]) for axis in axes)] = None
    for notes, cells in cells_by_notes.items():
        note(f"{', '.join(cells)}: {notes}.")
    if any(not record["finished"] for record in records):
        note("Some runs are unfinished. Their cells cover only what is scored.")
    if any(record["value"] is not None and record["low"] is None for record in records):
        note(f"An interval takes {MIN_UNITS} different episodes, and some cells have too few.")
    episodes = defaultdict(set)
    for record in records:
        episodes[record.get("source"), record.get("seed"), record.get("overrides")].add(
            record["episodes_hash"]
        )
    if any(len(hashes) > 1 for hashes in episodes.values()):
        note("The cells did not all play the same episodes, so they differ partly by their samples.")
