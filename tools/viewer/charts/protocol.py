"""The viewer's part of a protocol: what the optional entry point `NAME.charts` gives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Generic, NamedTuple

from ....eventlog import registry
from ....eventlog.metrics.aggregate import ALL_FIGURES, Selection, values
from ....eventlog.metrics.scorer import J, Scored, Scorer
from .data import Chart, ChartedRun, ValueTable, breakdown_chart, metrics_chart, words


class DecisionSummary(NamedTuple):
    """A line in the list of decisions, which can be filtered by its `labels`. No `score` means not judged."""

    name: str
    score: float | None
    labels: Mapping[str, str]
    text: str


class ProtocolCharts(Generic[J]):
    """Which charts show a protocol's results, and what lies on its timeline.

    The defaults need only the scorer, so a protocol overrides what it likes, or registers no charts at all.
    """

    about: ClassVar[str] = ""
    """A sentence or two under the protocol's heading."""

    main_figures: ClassVar[Selection] = ALL_FIGURES
    """What `main_charts` reads of a run's scores. The overview of a long run comes sooner with less."""

    diagnostic_figures: ClassVar[Selection] = ALL_FIGURES

    decision_noun: ClassVar[str] = "decision"

    covered_labels: ClassVar[Mapping[str, str]] = {}
    """The `task_labels` of the tasks that the coverage counts, if it does not count all."""

    def __init__(self, scorer: Scorer[J]) -> None:
        self.scorer = scorer

    def is_share(self, metric: str) -> bool:
        """Whether a metric goes up to 1, so that its axis should too."""
        _, high = self.scorer.limits(metric)
        return high == 1

    def main_charts(self, runs: Sequence[ChartedRun]) -> Iterator[Chart]:
        """The charts of the overview. An empty one is left out. By default, each headline metric."""
        for metric in self.scorer.headline:
            title = words(metric).capitalize()
            yield metrics_chart(runs, title, "", words(metric), metric, share=self.is_share(metric))

    def diagnostics(self, runs: Sequence[ChartedRun]) -> Iterator[Chart]:
        """The charts of the diagnostics page. By default, the leading metric in each breakdown."""
        lead = self.scorer.headline[0]
        for kind in dict.fromkeys(kind for run in runs for kind in run.score.by):
            chart = breakdown_chart(runs, kind, lead, words(kind).capitalize())
            yield replace(chart, share=self.is_share(lead))

    def decisions(self, task: Scored[J]) -> list[DecisionSummary]:
        """Each scores from 0 to 1. By default a task is one, and its score is its leading metric, clipped."""
        lead = values(self.scorer, [task._replace(first=True)]).get(self.scorer.headline[0], 0.0)
        labels = {name: value for name, value in task.labels.items() if name == "window"}
        return [DecisionSummary(task.task, min(max(lead, 0.0), 1.0), labels, str(task.judgement))]

    def task_labels(self, task: str) -> dict[str, str]:
        """The labels that follow from a task's name, and so are known before it is judged."""
        return {}

    def laid_out(self, record: object, judgement: J | None) -> Iterable[str | ValueTable]:
        """How a transcript shows a briefing, an observation or a judgement."""
        return [str(record)]

    def rule(self, text: str) -> Sequence[str | ValueTable]:
        """How it shows the explainer's rule."""
        return [text]

    def contrast(self, judgement: J) -> tuple[str, str] | None:
        """What was done and what was intended, if they are alike enough to mark what differs."""
        return None

    def timeline(self, tasks: Sequence[str]) -> Sequence[str]:
        """The tasks whose decisions, in order, are the time that the explainer's windows count."""
        return ()


@cache
def charts_of(protocol: str) -> ProtocolCharts[Any]:
    """A protocol's own charts, or the default ones. Raises `LogError` if its own cannot be loaded."""
    charts_class = ProtocolCharts
    if f"{protocol}.charts" in registry.names(registry.PROTOCOL_GROUP):
        charts_class = registry.protocol_part(protocol, "charts")
    return charts_class(registry.scorer_of(protocol))
