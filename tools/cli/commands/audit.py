"""The command that an author runs before publishing: audit."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from .. import exit_status, options
from ..display.console import heading, say, say_json, table

if TYPE_CHECKING:
    from ....runtime.commands.audit_verdict import SplitAudit

_MOST_WORKERS_BY_DEFAULT = 8

_VERDICTS = {
    "pass": "pass: it can be learned, and no shortcut scores.",
    "undecided": "undecided: there are too few episodes to tell. Raise --episodes, or compile more.",
    "fail": "fail: its scores do not show learning.",
}


@click.command()
@click.argument("source")
@options.seed
@click.option("--episodes", type=options.COUNT, metavar="N", help="How many to examine of each scenario.")
@click.option("--played", type=options.COUNT, metavar="N", help="How many of a split's the agents play.")
@click.option(
    "--workers",
    type=click.IntRange(1, 61),
    default=min(os.cpu_count() or 1, _MOST_WORKERS_BY_DEFAULT),
    metavar="N",
    help=f"How many processes. By default one for each core, up to {_MOST_WORKERS_BY_DEFAULT}.",
)
@options.overrides
@options.as_json
def audit(source: str, as_json: bool, **given: Any) -> None:
    """Check that a benchmark can be learned, and that no shortcut scores.

    No model is called. It exits with 0 only if the verdict is `pass`.
    """
    from .... import runtime
    from ..display.progress import ProgressBar

    with ProgressBar() as bar:
        result = runtime.audit(source, monitor=bar, **given)
    if as_json:
        say_json({"schema": 1, "verdict": result.verdict, "splits": result.splits})
    else:
        for split in result.splits:
            _print_split(split)
        say(_VERDICTS[result.verdict])
    if result.verdict != "pass":
        raise click.exceptions.Exit(exit_status.INCOMPLETE)


def _print_split(split: SplitAudit) -> None:
    from ....eventlog.wording import counted
    from ...formatting import estimate_text

    heading(f"{split.name} ({split.protocol}, {counted(split.episodes, 'episode')})")
    rows = []
    for rung in split.rungs:
        demand, verdict = "", rung.role
        if rung.bound is not None:
            demand, verdict = f"{'<=' if rung.role == 'shortcut' else '>'} {rung.bound:g}", rung.verdict
        rows.append((rung.name, rung.metric, estimate_text(rung.score), rung.score.n, demand, verdict))
    table(("agent", "metric", "score [95%]", "n", "must be", "verdict"), rows)
    say()
    for remark in (*split.reasons, *split.notes):
        say(f"- {remark}")
    if split.reasons or split.notes:
        say()
