"""Commands that turn logs into something to look at or to take away: view, report, export."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click

from .. import options
from ..display.console import note, say

_USUAL_PORT = 8321


@click.command()
@options.logs
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help=f"0 picks one.  [default: {_USUAL_PORT} if free]",
)
@click.option("--open", "open_browser", is_flag=True, help="Open it in your browser.")
@click.option("--wait", is_flag=True, help="Accept a log that does not exist yet, and show it once it does.")
def view(logs: tuple[str, ...], port: int | None, open_browser: bool, wait: bool) -> None:
    """Browse logs in a web app on 127.0.0.1, also while they are being written."""
    from ....compiler import InputError
    from ...viewer import Viewer

    for log in logs:
        if not wait and not os.path.exists(log):
            raise InputError(f"{log}: there is no such log. If a run is about to write it, add --wait.")
    cache = None
    with suppress(RuntimeError):  # a user who has no home
        own, usual = os.environ.get("DRIFTLAB_CACHE"), os.environ.get("XDG_CACHE_HOME")
        cache = Path(own or Path(usual or Path.home() / ".cache", "driftlab"), "pages")
    try:
        viewer = Viewer(logs, _USUAL_PORT if port is None else port, wait=wait, cache=cache)
    except InputError:
        if port is not None:
            raise
        viewer = Viewer(logs, wait=wait, cache=cache)
    with viewer, suppress(KeyboardInterrupt):
        say(viewer.url)
        note("Open that address in a browser. Ctrl-C stops the viewer.")
        if open_browser:
            click.launch(viewer.url)
        viewer.serve_forever()


@click.command()
@options.logs
@click.option("-o", "--output", metavar="FILE", help="The HTML file to write.")
@click.option("--figures", metavar="DIR", help="Write each chart there, as PNG, PDF and SVG.")
@click.option(
    "--samples",
    type=click.IntRange(0, 1000),
    default=3,
    metavar="N",
    help="Episodes of each run.  [default: 3]",
)
@options.show_seed
@options.include_protected
def report(logs: tuple[str, ...], output: str | None, figures: str | None, **given: Any) -> None:
    """Write a report in one HTML file, and figures for a paper."""
    from ...atomic_write import saving
    from ...viewer import write_figures, write_report

    if not output and not figures:
        raise click.UsageError("Give -o FILE for the report, --figures DIR for the figures, or both.")
    with ExitStack() as pending:  # the report is put in place only if the figures are
        if output:
            write_report(logs, pending.enter_context(saving(output, logs)), **given)
        if figures:
            note(f"Wrote {len(write_figures(logs, figures))} files to {figures}.")
    if output:
        note(f"Wrote {output}.")
        tell_of_protected(logs, None, given["include_protected"])


@click.command()
@options.log
@click.option(
    "--table",
    required=True,
    metavar="NAME",
    help="What each row is: episodes, tasks, calls, events, transcripts, or a protocol's own, such as cases.",
)
@click.option("-o", "--output", required=True, metavar="FILE", help="Ends in .csv, .jsonl or .parquet.")
@options.run
@options.include_protected
def export(log: str, table: str, output: str, run: str | None, include_protected: bool) -> None:
    """Write a table for analysis, or transcripts for training."""
    from ....eventlog.wording import counted
    from ...export import export

    rows = export(log, table, output, run=run, include_protected=include_protected)
    note(f"Wrote {counted(rows, 'row')} to {output}.")
    tell_of_protected([log], run, include_protected)


def tell_of_protected(logs: Sequence[str], run: str | None, included: bool) -> None:
    from ....compiler.episode import PROTECTED_WARNING
    from ....eventlog.errors import EmptyLog
    from ....eventlog.store.reader import opened
    from ...protected import protected_episodes

    for path in logs:
        with suppress(EmptyLog), opened(path) as log:
            if any(protected_episodes(log, name) for name in (log.names() if run is None else [run])):
                fate = f"included. {PROTECTED_WARNING}" if included else "left out. See --include-protected."
                note(f"The text of the protected dataset in {path} is {fate}")
