"""Commands that derive a new run from an old one: fork, rejudge."""

from __future__ import annotations

from typing import Any

import click

from .. import options
from ..playing import playing

parent = click.option("--run", metavar="RUN", help="The parent run, if the log has several.")


@click.command(cls=options.PlayingCommand)
@options.log
@parent
@click.option("--at", required=True, metavar="WHERE", help="A window, a batch (b7), a block or a round (r3).")
@click.option("--name", required=True, metavar="NEW", help="The new run's name.")
@options.episode
@click.option("--change", metavar="TEXT", help="A change of rules from there on, as in 'set limit = 300'.")
@options.as_json
def fork(log: str, as_json: bool, **given: Any) -> None:
    """Inherit a run up to a place, and go on with another agent or other rules."""
    from .... import runtime

    playing(log, lambda monitor: [runtime.fork(log, monitor=monitor, **given)], as_json)


@click.command(cls=options.PlayingCommand)
@options.log
@parent
@click.option("--judge", required=True, metavar="PROFILE", help="The new judge or grader.")
@click.option("--name", metavar="NEW", help="The new run's name.  [default: RUN-PROFILE]")
@options.as_json
def rejudge(log: str, as_json: bool, **given: Any) -> None:
    """Judge a run's answers again with another model, as a new run. No agent is called."""
    from .... import runtime

    playing(log, lambda monitor: [runtime.rejudge(log, monitor=monitor, **given)], as_json)


COMMANDS = (fork, rejudge)
