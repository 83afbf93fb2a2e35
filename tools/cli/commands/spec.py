"""Commands for writing specs: new, preview, compile."""

from __future__ import annotations

from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from .. import options
from ..display.console import heading, note, say, say_json, table

if TYPE_CHECKING:
    from ....compiler import BaseEpisode, Dataset, Split


@click.command()
@click.argument("name")
@options.protocol
@click.option("--from", "data", metavar="FILE", help="Your own cases (CSV, JSON or xlsx), for a serve spec.")
@click.option("--label", metavar="COLUMN", help="That file's decisions, which are then the hidden truth.")
@click.option("--time", metavar="COLUMN", help="What puts its rows in order.")
@click.pass_context
def new(
    context: click.Context, name: str, protocol: str, data: str | None, label: str | None, time: str | None
) -> None:
    """Write a commented starter spec to NAME.drift."""
    from ....compiler import InputError
    from ....compiler.starters import PROTOCOL, check_scenario_name, starter, starter_from

    path = Path(name.removesuffix(".drift") + ".drift")
    scenario = path.stem.replace("-", "_")
    if data is None:
        if label or time:
            raise click.UsageError("--label and --time name columns of a file. Add --from FILE.")
        text, notes = starter(scenario, protocol), []
    else:
        if protocol != PROTOCOL and context.get_parameter_source("protocol") != ParameterSource.DEFAULT:
            raise click.UsageError(f"--from writes a {PROTOCOL} spec. Leave out --protocol.")
        check_scenario_name(scenario, PROTOCOL)
        text, notes = starter_from(scenario, Path(data), path.parent, label, time)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path}: cannot be created: {error.strerror}.") from None
    for line in notes:
        note(line)
    note(f"Wrote {path}. Next: driftlab check {path}")


@click.command()
@click.argument("source")
@click.option("--episode", type=click.IntRange(0, 10**6), default=0, metavar="N", help="Which one, from 0.")
@click.option(
    "--task", metavar="KIND", help="Show the tasks of this kind. --episode then counts those that have it."
)
@options.seed
@options.overrides
@options.as_json
def preview(source: str, episode: int, task: str | None, as_json: bool, **given: Any) -> None:
    """Show what the agent sees of an episode, beside the truth."""
    from .... import compiler
    from ....compiler.registry import compiler_of

    split = compiler.compile(source, **given).only_split()
    if episode >= len(split):
        raise compiler.InputError(f"{source} has episodes 0 to {len(split) - 1}, so there is no {episode}.")
    if task is None:
        chosen = next(islice(split, episode, None))
        panels = compiler.preview(chosen)
    else:
        chosen = _episode_with_task(source, split, task, episode)
        panels = compiler_of(chosen.protocol).preview_task(chosen, task)
    if as_json:
        say_json({"schema": 1, "episode": chosen.id, "panels": panels})
        return
    heading(f"{chosen.id} ({chosen.protocol})")
    for panel in panels:
        heading(f"\n{panel.title}")
        if panel.text:
            say(panel.text)
        if panel.columns:
            table(panel.columns, panel.rows)


def _episode_with_task(source: str, split: Split, kind: str, position: int) -> BaseEpisode:
    """The episode at a position among those that have tasks of a kind."""
    from ....compiler.errors import InputError, suggest
    from ....compiler.registry import compiler_of
    from ....eventlog.wording import counted

    known: list[str] = []
    found = 0
    for episode in split:
        kinds = compiler_of(split.protocol).task_kinds(episode)
        if not kinds:
            raise InputError(f"{source} has no kinds of task, so --task cannot apply.")
        known += kinds
        if kind in kinds:
            if found == position:
                return episode
            found += 1
    if found:
        raise InputError(
            f"{source} has {counted(found, 'episode')} with `{kind}`, so there is no {position}."
        )
    raise InputError(f"{source} has no task of the kind `{kind}`. {suggest(kind, known)}")


@click.command("compile")
@click.argument("source")
@click.option("-o", "--output", metavar="DIR", required=True, help="The folder to write.")
@options.seed
@options.episodes
@options.overrides
@click.option("--workers", type=click.IntRange(1, 61), default=1, metavar="N", help="How many processes.")
@options.cluster
@options.as_json
def compile_(output: str, workers: int, cluster: str | None, as_json: bool, **given: Any) -> None:
    """Compile certified episodes and their manifest into a folder."""
    from .... import compiler

    if cluster is not None and workers > 1:
        raise click.UsageError("Give --workers or --cluster, not both.")
    with ExitStack() as stack:
        spread = workers
        if cluster is not None:
            from ....runtime.cluster import connect

            spread = stack.enter_context(connect(cluster, note)).workers
        save(compiler.compile(workers=spread, **given), output, as_json)


def save(dataset: Dataset, folder: str, as_json: bool) -> None:
    """Write a dataset with a progress bar, and print what it holds."""
    from rich.console import Console
    from rich.progress import Progress

    from .... import compiler

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("compiling", total=sum(map(len, dataset.splits)))
        manifest = compiler.write(dataset, folder, lambda: bar.advance(task))
    if as_json:
        say_json({"schema": 1, "folder": folder, "splits": manifest.splits})
        return
    rows = [
        (name, entry.protocol, len(entry.composition["scenario"]), entry.episodes, entry.sha256[:16])
        for name, entry in manifest.splits.items()
    ]
    table(("split", "protocol", "scenarios", "episodes", "sha256"), rows)
