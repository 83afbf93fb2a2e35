"""Which rule held when in an episode, and how each run fared meanwhile."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from .charts.protocol import charts_of
from .episodes import decision_scores, explained, played
from .log_index import Plan, RunView
from .rule_changes import RuleSpan, rule_spans

_MOST_BARS = 80


class Bar(NamedTuple):
    """The mean score from one time to another, both counted from 1.

    Its lowest score is that of the `decision` with this number, from 1, in `task`.
    """

    first: int
    last: int
    score: float
    task: str
    decision: int


@dataclass(frozen=True)
class TimelineFigure:
    plan: Plan
    task: str
    unit: str
    spans: list[RuleSpan]
    strips: list[tuple[RunView, list[Bar]]]

    def across(self, time: float) -> str:
        return f"{time / self.spans[-1].window.last:.2%}"


def timeline(shown: RunView, plan: Plan, task: str, others: Iterable[RunView] = ()) -> TimelineFigure | None:
    """It has a strip for each of the `others` with the same rules. None where there is no time to show."""
    play, charts = played(shown, plan, task), charts_of(shown.protocol)
    tasks = charts.timeline(play.data.tasks)
    # Which rules a branch meets is known to the explainer only once the branch is judged.
    if not tasks or (charts.scorer.has_branches and task not in decision_scores(shown, plan)):
        return None

    def read() -> tuple[str, list[RuleSpan]]:
        own, _ = explained(shown, play)
        return own.unit, list(rule_spans(own.eras()))

    unit, spans = shown.remember(("spans", play.episode, play.repeat, tasks[0]), read)
    if not spans:
        return None
    runs = [
        shown,
        *(o for o in others if o.plan(plan.episode, plan.repeat).data.content == plan.data.content),
    ]
    strips = [(run, list(_bars(decision_scores(run, plan), tasks, spans))) for run in runs]
    return TimelineFigure(plan, task, unit, spans, [(run, bars) for run, bars in strips if bars])


def _bars(judged: dict[str, list[float]], tasks: Sequence[str], spans: Sequence[RuleSpan]) -> Iterator[Bar]:
    moments = [(score, task, n) for task in tasks for n, score in enumerate(judged.get(task, [None]), 1)]
    width = math.ceil(spans[-1].window.last / _MOST_BARS)
    for window, *_ in spans:
        for first in range(window.first, window.last + 1, width):
            last = min(first + width - 1, window.last)
            known = [(score, task, n) for score, task, n in moments[first - 1 : last] if score is not None]
            if known:
                _, task, decision = min(known, key=lambda moment: moment[0])
                yield Bar(first, last, fmean(score for score, _, _ in known), task, decision)
