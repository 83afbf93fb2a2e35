"""Results in files: a report that stands alone, and figures for a paper."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from markupsafe import Markup

from ...eventlog.registry import scorer_of
from ..atomic_write import saving
from . import episodes
from .filters import EVERYTHING
from .leaderboard import boards
from .log_index import LogIndex, Paths, RunView
from .plots import picture
from .protocol_charts import LOOKS
from .templating import asset, render
from .timelines import TimelineFigure, timeline

FORMS = ("png", "pdf", "svg")


def write_report(logs: Paths, path: str | os.PathLike[str], *, samples: int = 3) -> None:
    """One HTML file with no script and no link out: the scores, and `samples` episodes of each run."""
    style = asset("style.css")
    with LogIndex(logs).open() as stock, saving(path, logs) as scratch:
        html = render(
            "report",
            stock=stock,
            boards=list(boards(stock, EVERYTHING)),
            samples={shown.name: list(_samples(shown, samples)) for shown in stock.runs},
            style=Markup(style),
            style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
            version=version("driftlab"),
        )
        scratch.write_bytes(html.encode(errors="replace"))


def write_figures(logs: Paths, folder: str | os.PathLike[str]) -> list[Path]:
    """Every chart as PNG, PDF and SVG, in files such as `explore-adaptation.pdf`."""
    written = []
    with LogIndex(logs).open() as stock:
        for board in boards(stock, EVERYTHING):
            for chart in filter(None, (board.ranking(), *board.main_charts(), *board.diagnostics())):
                name = re.sub(r"\W+", "-", f"{board.protocol} {chart.title}").lower()
                for form in FORMS:
                    written.append(path := Path(folder, f"{name}.{form}"))
                    with saving(path, logs) as scratch:
                        scratch.write_bytes(picture(chart, form))
    return written


def _samples(shown: RunView, count: int) -> Iterator[tuple[episodes.Story, TimelineFigure | None]]:
    """Episodes spread evenly from the lowest score to the highest, so that none is picked for its looks."""
    ranked = [row for row in episodes.rows(shown, EVERYTHING, "lowest first") if row.judged]
    for rank, place in enumerate(_spread(count, len(ranked))):
        plan = ranked[place].plan
        scores = episodes.decision_scores(shown, plan)
        tasks = list(scores)[:1]
        if not LOOKS[shown.protocol].has_branches:
            # A stream is too long to tell, so its tasks are sampled likewise, among all the samples.
            counted = [task for task in scores if scorer_of(shown.protocol).covers(task)] or list(scores)
            counted.sort(key=scores.__getitem__)
            tasks = [counted[n] for n in _spread(count, len(counted))[rank :: min(count, len(ranked))]]
        for task in tasks or list(scores)[:1]:
            yield episodes.story(shown, plan, task), timeline(shown, plan, task)


def _spread(count: int, length: int) -> list[int]:
    """At most `count` indexes from the first to the last. A single one is the middle."""
    if count == 1:
        return [length // 2][:length]
    return sorted({round(n * (length - 1) / (count - 1)) for n in range(count)}) if length else []
