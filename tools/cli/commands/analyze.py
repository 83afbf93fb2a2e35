"""Commands that only read a log: score, show, compare, explain."""

from __future__ import annotations

import os
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import exit_status, options
from ..display.console import json_text, plain

if TYPE_CHECKING:
    from ....eventlog import Log
    from ....eventlog.metrics.run_score import Metric
    from ...transcript import TranscriptEntry


@click.command()
@options.logs
@options.run
@options.by
@click.option("--prices", metavar="FILE", help="A YAML table of prices by model, to cost the calls anew.")
@click.option(
    "--metric", multiple=True, metavar="FILE.py:NAME", help="Your own function of an episode's events."
)
@options.show_seed
@options.as_json
def score(
    logs: tuple[str, ...],
    run: str | None,
    by: tuple[str, ...],
    prices: str | None,
    metric: tuple[str, ...],
    show_seed: bool,
    as_json: bool,
) -> None:
    """Print scores with their 95% intervals, coverage and cost, for the runs of one or more logs."""
    from ....eventlog.metrics.aggregate import ALL_FIGURES, RunPlans, Selection
    from ....eventlog.metrics.run_score import score_runs
    from ....eventlog.registry import scorer_of
    from ....eventlog.store.merge import holding
    from ....eventlog.store.reader import opened
    from ..display.scores import print_scores

    table = None
    if prices:
        from ....runtime.config.price_list import load_prices

        table = load_prices(prices)
    own = dict(map(_own_metric, metric))
    if len(own) < len(set(metric)):
        raise click.BadParameter("two functions have the same name. Rename one.", param_hint="--metric")
    with ExitStack() as stack:
        readers = [stack.enter_context(opened(path)) for path in dict.fromkeys(logs)]
        scored = []
        for log in holding(run, readers):
            for each in log.runs(run):
                unasked = scorer_of(each.started.protocol).default_breakdown
                selection = ALL_FIGURES if by or as_json else Selection((unasked,) if unasked else ())
                result = score_runs(
                    [RunPlans.whole(log, each)], prices=table, metrics=own, selection=selection
                )
                if show_seed:
                    result.seed, result.notes = each.seed, (*result.notes, f"its seed is {each.seed}.")
                scored.append((log.path, result))
    uses = Counter(result.name for _, result in scored)
    for log, result in scored:
        if uses[result.name] > 1:
            result.name = f"{log}:{result.name}"
    print_scores([result for _, result in scored], as_json=as_json, by=by)
    if not all(any(kind in result.by for _, result in scored) for kind in by):
        raise click.exceptions.Exit(exit_status.INCOMPLETE)


def _own_metric(name: str) -> tuple[str, Metric]:
    from ....compiler import InputError
    from ....runtime.config import plugins
    from ....runtime.errors import own_traceback

    if not plugins.is_reference(name):
        raise InputError(f"--metric takes a file and a function in it, as in `my_file.py:{Path(name).stem}`.")
    function = plugins.load(plugins.reference(name))

    def measured(events: list[Any]) -> float | None:
        try:
            value = function(events)
            return None if value is None else float(value)
        except Exception as error:
            raise InputError(f"The metric {name} failed:\n{own_traceback(error)}") from None

    return plugins.label(name), measured


@click.command()
@options.log
@options.run
@options.episode
@click.option("--task", metavar="NAME", help="A branch, or a serve task such as w1/test/17.")
@click.option("--requests", is_flag=True, help="Also print the JSON body that was sent for each reply.")
def show(log: str, run: str | None, episode: tuple[str, ...], task: str | None, requests: bool) -> None:
    """Print transcripts."""
    from ....eventlog import Log, LogError
    from ...transcript import transcripts

    with Log(log) as reader:
        plans = [plan for each in reader.runs(run) for plan in reader.episodes(each.name, episode)]
        if task and plans and not any(task in plan.data.tasks for plan in plans):
            raise LogError(f"{log} has no task `{task}`. Tasks have names like {plans[0].data.tasks[-1]}.")

        def lines() -> Iterator[str]:
            for plan in plans:
                repeat = f", repeat {plan.repeat}" if plan.repeat else ""
                for title, entries in transcripts(reader, plan, task).items():
                    yield click.style(
                        plain(f"== {plan.run}: {plan.episode}{repeat}, {title} ==\n\n"), bold=True
                    )
                    for entry in entries:
                        if requests:
                            yield from _request(reader, entry)
                        yield _entry(entry)

        if sys.stdout.isatty():
            click.echo_via_pager(lines())
        else:
            for line in lines():
                click.echo(line, nl=False)


def _request(log: Log, entry: TranscriptEntry) -> Iterator[str]:
    from ....runtime.commands.sent_request import sent_request

    if entry.call and entry.call.data.request:
        sent = sent_request(log, entry.call)
        title = f"[{entry.place}] request to {sent.model} ({sent.role}, {sent.api})"
        yield _block(title, "\n".join((*sent.notes, json_text(sent.body))), "bright_black")


def _entry(entry: TranscriptEntry) -> str:
    inherited = f" (from {entry.inherited})" if entry.inherited else ""
    colour = {"agent": "cyan", "judgement": "green", "error": "red"}.get(entry.speaker, "yellow")
    text = f"reasoning: {entry.reasoning}\n{entry.text}" if entry.reasoning else entry.text
    return _block(f"[{entry.place}] {entry.speaker}{inherited} {entry.usage}".rstrip(), text, colour)


def _block(title: str, text: str, colour: str) -> str:
    return f"{click.style(plain(title), fg=colour)}\n{textwrap.indent(plain(text), '  ')}\n\n"


@click.command()
@options.log
@click.argument("a")
@click.argument("b")
@options.where
@click.option("--branch", metavar="B", help="The branch to compare.  [default: the first that both have]")
@click.option("--detect", type=float, metavar="D", help="Say how many episodes a difference of D needs.")
@options.as_json
def compare(
    log: str, a: str, b: str, where: tuple[str, ...], branch: str | None, detect: float | None, as_json: bool
) -> None:
    """Compare A and B on the same episodes, by paired differences.

    Each is a run's name, or AXIS=VALUE as in `table`, which pools the seeds that both have. OTHER.db:B is in
    another log.
    """
    from ....eventlog.metrics.compare import PairedRuns
    from ....eventlog.store.reader import opened
    from ...cells import side
    from ..display.analysis import print_comparison

    other = next((b[:at] for at, mark in enumerate(b) if mark == ":" and os.path.isfile(b[:at])), None)
    with opened(log) as first, opened(other or first) as second:
        sides = side(first, a, where), side(second, b[len(other) + 1 :] if other else b, where)
        print_comparison(PairedRuns(*sides, branch).compare(detect), as_json=as_json, detect=detect)


@click.command()
@options.log
@options.run
@options.episode
@click.option("--task", metavar="NAME", help="A branch, a batch such as b7, or a task such as w1/test/17.")
@options.as_json
def explain(log: str, run: str | None, episode: tuple[str, ...], task: str | None, as_json: bool) -> None:
    """Say which rule held, what the agent had seen, and what kind of mistakes it made."""
    from .... import runtime
    from ....compiler import InputError
    from ..display.analysis import print_explanations

    explanations = runtime.explain(log, run, episode=episode, task=task)
    if task and not any(shown.decisions for each in explanations for shown in each.episodes):
        raise InputError(f"{log} has no finished task or batch `{task}`. `driftlab show` prints their names.")
    print_explanations(explanations, as_json=as_json)
