"""The command that joins logs: merge."""

from __future__ import annotations

import click

from .. import options
from ..playing import conclude


@click.command()
@click.argument("shards", nargs=-1, required=True, type=click.Path(), metavar="LOG...")
@click.option("-o", "--output", metavar="LOG", required=True, help="The log to make, or to add to.")
@options.run
@options.as_json
def merge(shards: tuple[str, ...], output: str, run: str | None, as_json: bool) -> None:
    """Join logs into one. Runs are copied, and the shards of `run --shard I/N` become whole runs."""
    from .... import eventlog

    conclude(output, eventlog.merge(shards, output, run), as_json)


COMMANDS = (merge,)
