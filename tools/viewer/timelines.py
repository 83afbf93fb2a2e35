"""Which rule held when in an episode, and how each run fared meanwhile."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from statistics import fmean
from typing import NamedTuple

from ...runtime.core.explainer import WindowSpan
from .charts.protocol import charts_of
from .episodes import decision_scores, explained, played
from .log_index import Plan, RunView

_MOST_BARS = 80
_ALIKE = 0.7
"""How alike two lines of a rule must be to count as one that was revised."""


Words = list[tuple[str, bool]]
"""A line in pieces, each with whether it has just changed."""


class RuleSpan(NamedTuple):
    """A window, and the lines of its rule. A `partial` one has only those that are `new`, or `gone`."""

    window: WindowSpan
    new: list[Words]
    gone: list[str]
    partial: bool


class Bar(NamedTuple):
    """The mean score from one time to another, both counted from 1."""

    first: int
    last: int
    score: float


@dataclass(frozen=True)
class TimelineFigure:
    plan: Plan
    task: str
    unit: str
    spans: list[RuleSpan]
    strips: list[tuple[RunView, list[Bar]]]

    def across(self, time: float) -> str:
        return f"{time / self.spans[-1].window.last:.2%}"


def timeline(shown: RunView, plan: Plan, task: str, others: Sequence[RunView] = ()) -> TimelineFigure | None:
    """It has a strip for each of the `others` that played the same. None where there is no time to show."""
    play, charts = played(shown, plan, task), charts_of(shown.protocol)
    tasks = charts.timeline(play.data.tasks)
    # Which rules a branch meets is known to the explainer only once the branch is judged.
    if not tasks or (charts.scorer.has_branches and task not in decision_scores(shown, plan)):
        return None

    def read() -> tuple[str, list[RuleSpan]]:
        own, _ = explained(shown, play)
        return own.unit, list(_spans(own.eras()))

    unit, spans = shown.remember(("spans", play.episode, play.repeat, tasks[0]), read)
    if not spans:
        return None
    runs = [shown, *(other for other in others if other.name != shown.name and _played_too(other, plan))]
    strips = [(run, list(_bars(decision_scores(run, plan), tasks, spans))) for run in runs]
    return TimelineFigure(plan, task, unit, spans, [(run, bars) for run, bars in strips if bars])


def _played_too(other: RunView, plan: Plan) -> bool:
    place = other.place(plan.episode, plan.repeat)
    return place is not None and other.plans()[place].data.content == plan.data.content


def _spans(windows: Sequence[WindowSpan]) -> Iterator[RuleSpan]:
    before: list[str] = []
    for window in windows:
        # Numbers are left out, since one new rule renumbers all that follow it.
        now = [re.sub(r"^\d+\. ", "", line) for line in window.rule.splitlines() if line]
        stay = [line for line in now if line in before]
        if stay != [line for line in before if line in now]:  # their order has changed, and it matters
            stay = []
        gone, new = [line for line in before if line not in stay], []
        for line in (line for line in now if line not in stay):
            older = get_close_matches(line, gone, n=1, cutoff=_ALIKE)
            gone = [each for each in gone if each not in older]
            if older:
                new.append(_marked(line, older[0]))
            elif stay:
                new.append([("New:", True), (f" {line}", False)])
            else:
                new.append([(f" {line}", False)])
        yield RuleSpan(window, new, gone if stay else [], partial=bool(stay))
        before = now


def _marked(line: str, older: str) -> Words:
    old, new = (re.split(r"(\w+(?:\.\d+)?)", text) for text in (older, line))
    edits = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [("".join(new[start:end]), edit != "equal") for edit, _, _, start, end in edits if end > start]


def _bars(judged: dict[str, list[float]], tasks: Sequence[str], spans: Sequence[RuleSpan]) -> Iterator[Bar]:
    scores = [score for task in tasks for score in judged.get(task, [None])]
    width = math.ceil(spans[-1].window.last / _MOST_BARS)
    for window, *_ in spans:
        for first in range(window.first, window.last + 1, width):
            last = min(first + width - 1, window.last)
            known = [score for score in scores[first - 1 : last] if score is not None]
            if known:
                yield Bar(first, last, fmean(known))
