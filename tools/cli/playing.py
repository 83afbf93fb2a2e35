"""What the commands that play have in common: a progress bar, the scores, and how to resume."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from . import exit_status
from .display.console import note

if TYPE_CHECKING:
    from ...eventlog import RunScore

_STOPPED_BY_TOTAL = "--max-total-cost"
"""The reason for a pause names the flag of the budget that ran out."""


def playing(log: str | None, play: Callable[..., list[RunScore]], as_json: bool) -> list[RunScore]:
    """Play with a progress bar as the `monitor`, and `conclude`."""
    from ...runtime import Mismatch
    from .display.progress import ProgressBar

    try:
        with ProgressBar() as bar:
            results = play(monitor=bar)
    except Mismatch as mismatch:
        note(str(mismatch))
        raise click.exceptions.Exit(exit_status.INCOMPLETE) from None
    conclude(log, results, as_json)
    return results


def conclude(log: str | None, results: list[RunScore], as_json: bool) -> None:
    """Print the scores. If work is left, exit as incomplete, and say how to resume a log that is kept."""
    from .display.scores import print_scores

    print_scores(results, as_json=as_json, brief=True)
    unfinished = [result for result in results if result.status != "finished"]
    if unfinished:
        if log is not None:
            _say_how_to_resume(log, unfinished)
        raise click.exceptions.Exit(exit_status.INCOMPLETE)


def _say_how_to_resume(log: str, unfinished: list[RunScore]) -> None:
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    cluster = click.get_current_context().params.get("cluster")
    where = ["--cluster", cluster] if cluster else []
    note("Not finished. To go on:")
    if any(_STOPPED_BY_TOTAL in (result.stopped or "") for result in unfinished):
        note(f"  {quote(['driftlab', 'resume', log, *where])} {_STOPPED_BY_TOTAL} USD")
        note("USD is the new cap on all the runs together, and `none` lifts it.")
        return
    for result in unfinished:
        more = " --max-cost USD" if result.stop_cause == "budget" else ""
        note(f"  {quote(['driftlab', 'resume', log, '--run', result.name, *where])}{more}")
    if any(result.stop_cause == "budget" for result in unfinished):
        note("USD is the new cap on the whole run. `--max-cost none` lifts it.")

    if any(error.cause == "plugin" for result in unfinished for error in result.errors):
        note("A crash of the agent stays an error. With --score-crashes, one that recurs loses its task.")
