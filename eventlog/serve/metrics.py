"""The metrics of serve. `docs/serve.md` defines them."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ..metrics.scorer import BriefingReader, Group, MetricTerm, RunSummary, Scored, Scorer
from .leaderboard import leaderboard_summary
from .records import ServeBriefing, ServeJudgement, ServeObservation

_BREAKDOWNS = {"domain": "domains", "level": "levels"}
STRETCH = 12
"""How many serving tasks make one point of the serving curve."""


class ServeScorer(Scorer[ServeJudgement]):
    briefing = ServeBriefing
    observation = ServeObservation
    judgement = ServeJudgement

    headline = ("informedness", "adaptation", "hidden", "fully_specified", "overall", "stale")
    ranges = {"informedness": (-1.0, 1.0)}
    memory_metric = "hidden"
    unit = "tasks"
    repeats_note = (
        "repeats of a stream meet the same policy and tasks, so they are not independent worlds, and an "
        "interval counts them as one. Use --episodes to sample more streams."
    )
    listed_breakdowns = ("branches", "scenarios")  # the JSON has always had `branches`

    def leading(self, known: Container[str]) -> tuple[str, ...]:
        """`adaptation` stands beside the metric that ranks runs, and never is that one."""
        first, *rest = super().leading({name for name in self.headline if name in known} - {"adaptation"})
        return first, "adaptation", *(name for name in rest if name != "adaptation")

    def has_memory(self, settings: Mapping[str, Any]) -> bool:
        has_folder = bool(settings.get("command")) and not settings.get("stateless")
        return has_folder or settings.get("method") not in (None, "blind")

    def covers(self, task: str) -> bool:
        return "/test/" in task

    def passes(self, scored: Scored[ServeJudgement]) -> Iterator[MetricTerm]:
        """A test request passes with full marks. A pitch is graded, and has no pass mark."""
        judgement = scored.judgement
        if judgement.phase == "test" and not judgement.review:
            yield MetricTerm("pass", judgement.score >= 1, part=scored.scenario)

    def terms(self, scored: Scored[ServeJudgement]) -> Iterator[tuple[Iterable[Group], list[MetricTerm]]]:
        judgement = scored.judgement
        roots: list[Group] = [(), ("scenarios", scored.scenario)]

        def under(*path: str) -> list[Group]:
            return [(*root, *path) for root in roots]

        if judgement.phase == "serve":
            groups = under("serving", f"{judgement.window}/{judgement.position // STRETCH * STRETCH}")
        else:
            groups = roots + under("windows", judgement.window)
            groups += (group for name in judgement.components for group in under("components", name))
            groups += (
                (kind, scored.labels[label]) for label, kind in _BREAKDOWNS.items() if label in scored.labels
            )

        terms = _score_terms(scored, judgement.score)
        if judgement.changed:
            terms.append(MetricTerm("stale", float(bool(judgement.stale)), part=scored.scenario))
        yield groups, terms

    def summary(
        self, labels: Mapping[str, Mapping[str, str]], values: Mapping[str, float], whole: bool
    ) -> RunSummary:
        return leaderboard_summary(labels, values, whole)

    def floor_terms(
        self, tasks: Sequence[Scored[ServeJudgement]], briefing: BriefingReader
    ) -> Iterator[MetricTerm]:
        """The trivial agent follows the documents. What that earns for a pitch is up to the judge."""
        for scored in tasks:
            judgement = scored.judgement
            if judgement.phase == "test":
                is_unknown = judgement.review or judgement.label or judgement.hidden is None
                score = math.nan if is_unknown else float(not judgement.hidden)
                for term in _score_terms(scored, score):  # Whichever label it gives, it is not informed.
                    yield replace(term, amount=0, side=None) if isinstance(term.side, str) else term


def _score_terms(scored: Scored[ServeJudgement], score: float) -> list[MetricTerm]:
    # With each scenario as a part, a figure is the plain mean over scenarios, whatever their sizes.
    hidden, part = scored.judgement.hidden, scored.scenario
    terms = [MetricTerm("overall", score, part=part)]
    if scored.judgement.changed:
        terms.append(MetricTerm("adaptation", score, part=part))
    if hidden is not None:
        # The mean of 2h - 1 and 2f - 1 is h + f - 1.
        terms.append(
            MetricTerm("informedness", 2 * score - 1, part=part, side=scored.judgement.label or hidden)
        )
        terms.append(MetricTerm("hidden" if hidden else "fully_specified", score, part=part))
    return terms
