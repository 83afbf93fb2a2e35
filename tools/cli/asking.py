"""Commands that ask "what if" and "why" of a run: fork, rejudge, compare, explain."""

from __future__ import annotations

import os
from typing import Any

import click

from . import options
from .running import playing

parent = click.option("--run", metavar="RUN", help="The parent run, if the log has several.")


@click.command()
@options.log
@parent
@click.option("--at", required=True, metavar="WHERE", help="A window, a batch (b7), a block or a round (r3).")
@click.option("--name", required=True, metavar="NEW", help="The new run's name.")
@options.episode
@options.agent
@options.model
@options.method
@options.prompts
@click.option("--change", metavar="TEXT", help="A change of rules from there on, as in 'set limit = 300'.")
@click.option("--seed", type=int, metavar="N", help="Another seed for the agent's chance.")
@options.judge
@options.responder
@options.concurrency
@options.max_cost
@options.cluster
@options.as_json
def fork(log: str, as_json: bool, **given: Any) -> None:
    """Inherit a run up to a place, and go on with another player or other rules."""
    from ... import runtime

    playing(log, lambda monitor: [runtime.fork(log, monitor=monitor, **given)], as_json)


@click.command()
@options.log
@parent
@click.option("--judge", required=True, metavar="PROFILE", help="The new judge or grader.")
@click.option("--name", metavar="NEW", help="The new run's name.  [default: RUN-PROFILE]")
@options.concurrency
@options.max_cost
@options.as_json
def rejudge(log: str, as_json: bool, **given: Any) -> None:
    """Judge a run's answers again with another model, as a new run. No agent is called."""
    from ... import runtime

    playing(log, lambda monitor: [runtime.rejudge(log, monitor=monitor, **given)], as_json)


@click.command()
@options.log
@click.argument("a")
@click.argument("b")
@options.as_json
def compare(log: str, a: str, b: str, as_json: bool) -> None:
    """Compare runs A and B on the same episodes, by paired differences. OTHER.db:B is in another log."""
    from ... import eventlog
    from .answers import print_comparison

    other, _, name = b.rpartition(":")
    found = (
        eventlog.compare(log, a, name, log_b=other) if os.path.isfile(other) else eventlog.compare(log, a, b)
    )
    print_comparison(found, as_json=as_json)


@click.command()
@options.log
@options.run
@options.episode
@click.option("--task", metavar="NAME", help="A branch, a batch such as b7, or a task such as w1/test/17.")
@options.as_json
def explain(log: str, run: str | None, episode: tuple[str, ...], task: str | None, as_json: bool) -> None:
    """Say which rule held, what the agent had seen, and what kind of mistakes it made."""
    from ... import runtime
    from ...compiler import InputError
    from .answers import print_explanations

    explanations = runtime.explain(log, run, episode=episode, task=task)
    if task and not any(shown.decisions for each in explanations for shown in each.episodes):
        raise InputError(f"{log} has no finished task or batch `{task}`. `driftlab show` prints their names.")
    print_explanations(explanations, as_json=as_json)


COMMANDS = (fork, rejudge, compare, explain)
