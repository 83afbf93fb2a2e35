"""Commands for writing specs: new, check, preview, compile."""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from .. import options

if TYPE_CHECKING:
    from ....compiler import Dataset


@click.command()
@click.argument("name")
@options.protocol
@click.option("--from", "data", metavar="FILE", help="Your own cases (CSV, JSON or xlsx), for a serve spec.")
@click.pass_context
def new(context: click.Context, name: str, protocol: str, data: str | None) -> None:
    """Write a commented starter spec to NAME.drift."""
    from ....compiler import InputError
    from ....compiler.datasets.bundled import check_scenario_name, starter
    from ..display.console import note

    path = Path(name.removesuffix(".drift") + ".drift")
    scenario = path.stem.replace("-", "_")
    if data is None:
        text = starter(scenario, protocol)
    else:
        from ....compiler.importers.starter import PROTOCOL, starter_from

        if protocol != PROTOCOL and context.get_parameter_source("protocol") != ParameterSource.DEFAULT:
            raise click.UsageError(f"--from writes a {PROTOCOL} spec. Leave out --protocol.")
        check_scenario_name(scenario, PROTOCOL)
        text = starter_from(scenario, Path(data), path.parent)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path}: cannot be created: {error.strerror}.") from None
    note(f"Wrote {path}. Next: driftlab check {path}")


@click.command()
@click.argument("specs", metavar="SPEC...", nargs=-1, required=True)
@options.seed
@options.overrides
@options.as_json
def check(specs: tuple[str, ...], seed: int, set: tuple[str, ...], as_json: bool) -> None:
    """Report a spec's errors and warnings, run its examples and sample a trial episode."""
    from .... import compiler
    from ....compiler.datasets.resolve import locate
    from ....compiler.episode import UNMET
    from ...formatting import counted
    from ..display.console import note, say, say_json

    diagnostics: list[compiler.Diagnostic] = []
    warned: list[compiler.Diagnostic] = []
    trials = []
    for spec in specs:
        with warnings.catch_warnings(record=True) as caught:
            try:
                episodes = compiler.check(locate(spec)[0], seed, set=set)
            except compiler.SpecError as error:
                diagnostics += error.diagnostics
                episodes = None
        for warning in (each.message for each in caught):
            if isinstance(warning, compiler.SpecWarning):
                warned.append(warning.diagnostic)
            if not as_json:
                note(str(warning))
        if episodes is None:
            continue
        trials += [{"file": spec, "scenario": e.scenario, "certificate": e.certificate} for e in episodes]
        if not as_json:
            sampled = ", ".join(f"{episode.scenario} ({episode.protocol})" for episode in episodes)
            say(f"{spec}: ok: {sampled or 'nothing to play: a scenario with no `timeline` is only a base'}")
            for episode in (each for each in episodes if each.certificate.get(UNMET)):
                note(f"{episode.scenario} would not be certified. To see why: driftlab preview {spec}")
    if as_json:
        say_json({"schema": 1, "diagnostics": diagnostics, "warnings": warned, "scenarios": trials})
    elif diagnostics:
        note(f"{compiler.SpecError(diagnostics)}\n\n{counted(len(diagnostics), 'error')}.")
    if diagnostics:
        raise click.exceptions.Exit(2)


@click.command()
@click.argument("source")
@click.option("--episode", type=click.IntRange(0, 10**6), default=0, metavar="N", help="Which one, from 0.")
@options.seed
@options.overrides
@options.as_json
def preview(source: str, episode: int, seed: int, set: tuple[str, ...], as_json: bool) -> None:
    """Show what the agent sees of an episode, beside the truth."""
    from .... import compiler
    from ..display.console import heading, say, say_json, table

    split = compiler.compile(source, seed=seed, set=set).only_split()
    if episode >= len(split):
        raise compiler.InputError(f"{source} has episodes 0 to {len(split) - 1}, so there is no {episode}.")
    chosen = next(islice(split, episode, None))
    panels = compiler.preview(chosen)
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


@click.command("compile")
@click.argument("source")
@click.option("-o", "--output", metavar="DIR", required=True, help="The folder to write.")
@options.seed
@options.episodes
@options.overrides
@click.option("--workers", type=click.IntRange(1, 61), default=1, metavar="N", help="How many processes.")
@options.cluster
@options.as_json
def compile_(
    source: str,
    output: str,
    seed: int,
    episodes: int | None,
    set: tuple[str, ...],
    workers: int,
    cluster: str | None,
    as_json: bool,
) -> None:
    """Compile certified episodes and their manifest into a folder."""
    from .... import compiler

    if cluster is not None and workers > 1:
        raise click.UsageError("Give --workers or --cluster, not both.")
    with ExitStack() as stack:
        spread = workers
        if cluster is not None:
            from ....runtime.cluster import connect
            from ..display.console import note

            spread = stack.enter_context(connect(cluster, note)).workers
        save(compiler.compile(source, seed=seed, episodes=episodes, workers=spread, set=set), output, as_json)


def save(dataset: Dataset, folder: str, as_json: bool) -> None:
    """Write a dataset with a progress bar, and print what it holds."""
    from rich.console import Console
    from rich.progress import Progress

    from .... import compiler
    from ..display.console import say_json, table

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


COMMANDS = (new, check, preview, compile_)
