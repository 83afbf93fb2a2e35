"""The viewer's part of a protocol: what the optional entry point `NAME.charts` gives."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Generic, NamedTuple

from ....eventlog import registry
from ....eventlog.metrics.aggregate import ALL_FIGURES, Selection, values
from ....eventlog.metrics.scorer import J, Scored, Scorer
from .data import Chart, ChartedRun, breakdown_chart, metrics_chart, words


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

    def decision_scores(self, task: Scored[J]) -> list[float]:
        """From 0 to 1, for each decision of a task. By default one: its leading metric, clipped."""
        metrics = values(self.scorer, [task._replace(first=True)])
        lead = metrics.get(self.scorer.headline[0], 0.0)
        return [min(max(lead, 0.0), 1.0)]

    def decision_summaries(self, task: Scored[J]) -> list[DecisionSummary]:
        """One for each of `decision_scores`. By default it has the episode's window, and the judgement."""
        labels = {name: value for name, value in task.labels.items() if name == "window"}
        labels |= self.task_labels(task.task)
        scores = self.decision_scores(task)
        if len(scores) == 1:
            return [DecisionSummary(task.task, scores[0], labels, str(task.judgement))]
        return [DecisionSummary(f"decision {n}", score, labels, "") for n, score in enumerate(scores, 1)]

    def task_labels(self, task: str) -> dict[str, str]:
        """The labels that follow from a task's name, and so are known before it is judged."""
        return {}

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
