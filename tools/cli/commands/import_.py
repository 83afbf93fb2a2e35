"""Commands for the published benchmarks' own files: import, summary."""

from __future__ import annotations

from pathlib import Path

import click

from .. import options
from ..display.console import note, say_json, table
from .spec import save
from .view import tell_of_protected


@click.command("import")
@click.argument(
    "format", metavar="FORMAT", type=click.Choice(["adaexplore", "interactcomp", "servelearn"], False)
)
@click.argument("file")
@click.option("-o", "--output", metavar="DIR", required=True, help="The folder to write.")
@options.as_json
def import_(format: str, file: str, output: str, as_json: bool) -> None:
    """Make a dataset of a published file. FORMAT is adaexplore, interactcomp or servelearn.

    interactcomp also takes your own questions, as JSON Lines or CSV with id, question, answer and context.
    For servelearn, FILE is the folder of the download.
    """
    from ....compiler.datasets.dataset import imported
    from ....compiler.episode import PROTECTED, PROTECTED_WARNING

    if format == "servelearn":
        from ....compiler.importers.servelearn.convert import read_servelearn

        dataset = read_servelearn(file)
    elif format == "adaexplore":
        from ....compiler.importers.adaexplore import adaexplore_notes, read_adaexplore

        dataset = imported(file, read_adaexplore(file), adaexplore_notes)
    else:
        from ....compiler.importers.interactcomp import interactcomp_notes, read_interactcomp

        dataset = imported(file, read_interactcomp(file), interactcomp_notes)
    for remark in dataset.notes:
        note(f"{output}: {remark}")
    if any(PROTECTED in episode.labels for episode in dataset.only_split()):
        note(
            f"warning: {output}, and any log that plays it, will hold the plain text of {file}. "
            + PROTECTED_WARNING
        )
    save(dataset, output, as_json)


@click.command()
@options.log
@click.option("-o", "--output", metavar="DIR", required=True, help="The folder to write.")
@options.run
@options.include_protected
@options.as_json
def summary(log: str, output: str, run: str | None, include_protected: bool, as_json: bool) -> None:
    """Write InteractComp's outputs for clarify runs: tasks, a summary of models, and mismatches."""
    from ....eventlog.store.reader import opened
    from ...export.interactcomp import clarify_runs, write_summary

    with opened(log) as reader:
        runs = clarify_runs(reader, run)
        models = write_summary(reader, runs, Path(output), include_protected=include_protected)
    if as_json:
        say_json({"schema": 1, "runs": models})
    else:
        shown = ("run", "scored", "errored", "pending", "average_score", "calibration_error", "total_cost")
        table(shown, ([row[column] for column in shown] for row in models))
    note(f"Wrote tasks.csv, mismatches.csv, models_summary.csv and models_summary.json to {output}")
    tell_of_protected([log], run, include_protected)
