"""Results in files: a self-contained report, and figures for a paper."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from markupsafe import Markup

from ...compiler import InputError
from ...eventlog.registry import scorer_of
from ..atomic_write import saving
from ..protected import protected_episodes
from . import episodes
from .filters import EVERYTHING
from .leaderboard import boards
from .log_index import CellView, LogIndex, Paths
from .plots import picture
from .templating import render
from .timelines import TimelineFigure, timeline

FORMS = ("png", "pdf", "svg")


def write_report(
    logs: Paths,
    path: str | os.PathLike[str],
    *,
    samples: int = 3,
    show_seed: bool = False,
    include_protected: bool = False,
) -> None:
    """Write the scores, charts and some episodes as one HTML file, with no script and no link out.

    Args:
        logs: The paths of the logs whose runs to report.
        path: The file to write. An earlier one is replaced only once the new one is complete.
        samples: How many episodes of each row to include, spread from its lowest score to its highest.
        show_seed: Give a secret seed too, from which anyone can work out every hidden rule.
        include_protected: Also show protected questions, and the errors that may quote them.

    Raises:
        LogError: One of `logs` is not a log.
        InputError: The file is not named as HTML, or cannot be written.
    """
    if (suffix := Path(path).suffix).lower() not in ("", ".html", ".htm") and not os.path.isdir(path):
        raise InputError(f"A report is HTML, so name it *.html, not *{suffix}. A browser prints it as a PDF.")
    style = Path(__file__).with_name("style.css").read_text("utf-8")
    with LogIndex(logs).open() as snapshot, saving(path, logs) as scratch:
        withheld = {
            shown.name: set() if include_protected else protected_episodes(shown.log, shown.run.name)
            for shown in snapshot.runs
        }
        html = render(
            "report",
            snapshot=snapshot,
            show_seed=show_seed,
            boards=list(boards(snapshot, EVERYTHING)),
            samples={cell.name: list(_samples(cell, samples, withheld)) for cell in snapshot.cells},
            withheld={name: own for name, own in withheld.items() if own},
            style=Markup(style),
            style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
            version=version("driftlab"),
        )
        scratch.write_bytes(html.encode(errors="replace"))


def write_figures(logs: Paths, folder: str | os.PathLike[str]) -> list[Path]:
    """Write every chart as PNG, PDF and SVG, and return the paths of the files.

    Args:
        logs: The paths of the logs whose runs to chart.
        folder: Where to write. Each file is named after its protocol and its chart's title.

    Raises:
        LogError: One of `logs` is not a log.
        InputError: A file cannot be written.
    """
    written = []
    with LogIndex(logs).open() as snapshot, ExitStack() as files:
        for board in boards(snapshot, EVERYTHING):
            for chart in filter(None, (board.ranking(), *board.main_charts(), *board.diagnostics())):
                name = re.sub(r"\W+", "-", f"{board.protocol} {chart.title}").lower()
                for form in FORMS:
                    path = Path(folder, f"{name}.{form}")
                    written.append(path)
                    files.enter_context(saving(path, logs)).write_bytes(picture(chart, form))
    return written


def _samples(
    cell: CellView, count: int, withheld: dict[str, set[str]]
) -> Iterator[tuple[episodes.TaskView, TimelineFigure | None]]:
    """Episodes spread evenly from the lowest score to the highest, so that none is cherry-picked."""
    every = episodes.rows(cell, EVERYTHING, "lowest first")
    ranked = [row for row in every if row.judged and row.plan.episode not in withheld[row.shown.name]]
    for rank, place in enumerate(_spread(count, len(ranked))):
        shown, plan, *_ = ranked[place]
        scores = episodes.decision_scores(shown, plan)
        tasks = list(scores)[:1]
        if not scorer_of(shown.protocol).has_branches:
            # A stream is too long to show, so its tasks are sampled likewise, among all the samples.
            counted = [task for task in scores if scorer_of(shown.protocol).covers(task)] or list(scores)
            counted.sort(key=scores.__getitem__)
            episodes_sampled = min(count, len(ranked))
            tasks = [counted[n] for n in _spread(count, len(counted))[rank::episodes_sampled]]
        for task in tasks or list(scores)[:1]:
            yield episodes.task_view(shown, plan, task), timeline(shown, plan, task)


def _spread(count: int, length: int) -> list[int]:
    """At most `count` indexes from the first to the last. A single one is the middle."""
    if count == 1:
        return [length // 2][:length]
    return sorted({round(n * (length - 1) / (count - 1)) for n in range(count)}) if length else []
