"""Commands that make or continue runs: demo, run, resume, replay, fork, rejudge, merge."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from .. import exit_status, options
from ..display.console import say, say_json
from ..playing import conclude, playing


def _with_protocol_options(given: dict[str, Any]) -> dict[str, Any]:
    """The flags as keywords, with each `--option NAME=VALUE` as one more. A repeated name makes a list."""
    values = defaultdict(list)
    for option in given["option"]:
        name, is_pair, value = option.partition("=")
        if not is_pair:
            raise click.BadParameter(f"write NAME=VALUE, not `{option}`.", param_hint="--option")
        values[name.strip().replace("-", "_")].append(value)
    keywords = {name: value for name, value in given.items() if name != "option"}
    for name, listed in values.items():
        if keywords.get(name) not in (None, ()) or name in ("source", "log", "config", "monitor"):
            raise click.BadParameter(f"`{name}` is given by a flag of its own.", param_hint="--option")
        keywords[name] = listed[0] if len(listed) == 1 else listed
    return keywords


@click.command()
@click.option("--log", metavar="FILE", help="Keep the log here.  [default: none is kept]")
@options.as_json
def demo(log: str | None, as_json: bool) -> None:
    """Play the built-in agents and print their scores. No key, no network."""
    from .... import runtime
    from ..display.demo import introduce, tell_the_story

    if not as_json:
        introduce()
    with tempfile.TemporaryDirectory(prefix="driftlab-") as scratch:
        path, agents = log or Path(scratch, "demo.db"), ("oracle", "scientist", "random")
        play = partial(runtime.run, "card_fraud", path, agent=agents, episodes=12)
        results = playing(log, play, as_json)
    if not as_json:
        tell_the_story(results, log)


@click.command(cls=options.PlayingCommand)
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--config", metavar="RUN.yaml", help="A file with any of these options. Flags come first.")
@click.option("--dry-run", is_flag=True, help="Only estimate calls, tokens and cost.")
@click.option("--run-plugins", is_flag=True, help="Let --dry-run run your own agent or method.")
@options.as_json
def run(
    sources: tuple[str, ...],
    config: str | None,
    dry_run: bool,
    run_plugins: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Play agents or models through a spec, a compiled folder or a bundled name.

    SOURCE:NAME picks one scenario or split. Several sources, or a repeated --agent, --model, --method,
    --mode, --seed or --set of one path, make an experiment with a run for each combination. Running it again
    finishes what is unfinished, and adds what is new.
    """
    from .... import runtime
    from ....runtime.config.options import Options

    given = _with_protocol_options(given)
    asked = Options.gather(given, config)
    if dry_run:
        from ....runtime.commands.dry_run import estimate
        from ..display.dry_run import print_estimates

        print_estimates(estimate(sources, asked, run_plugins=run_plugins), as_json=as_json)
        return
    playing(asked.log, partial(runtime.run, sources, config=config, **given), as_json)


@click.command(cls=options.PlayingCommand)
@options.log
@options.run
@click.option("--restart-unfinished", is_flag=True, help="Play unfinished tasks again from their start.")
@click.option("--score-crashes", is_flag=True, help="Count a task in which the agent crashes again as lost.")
@options.as_json
def resume(log: str, as_json: bool, **given: Any) -> None:
    """Finish runs that stopped, and retry what errored. No recorded call is made again.

    A profile given here may change only how the same model is reached, and --agent or --method only where
    the same plug-in is. --branch adds a branch.
    """
    from .... import runtime

    playing(log, partial(runtime.resume, log, **_with_protocol_options(given)), as_json)


@click.command()
@options.log
@options.run
@options.as_json
def replay(log: str, run: str | None, as_json: bool) -> None:
    """Check that the logged actions still lead to the logged observations and judgements."""
    from .... import runtime

    results = runtime.replay(log, run)
    if as_json:
        say_json({"schema": 1, "runs": results})
    else:
        for result in results:
            if result.difference:
                say(f"{result.run}: differs in {result.difference}")
            else:
                say(f"{result.run}: matches ({result.tasks} tasks, {result.steps} steps)")
    if any(result.difference for result in results):
        raise click.exceptions.Exit(exit_status.INCOMPLETE)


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


@click.command()
@click.argument("shards", nargs=-1, required=True, type=click.Path(), metavar="LOG...")
@click.option("-o", "--output", metavar="LOG", required=True, help="The log to make, or to add to.")
@options.run
@options.as_json
def merge(shards: tuple[str, ...], output: str, run: str | None, as_json: bool) -> None:
    """Join logs into one. Runs are copied, and the shards of `run --shard I/N` become whole runs."""
    from .... import eventlog

    conclude(output, eventlog.merge(shards, output, run), as_json)
