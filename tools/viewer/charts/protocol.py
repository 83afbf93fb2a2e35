"""The viewer's part of a protocol: what the optional entry point `NAME.charts` gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Generic

from ....eventlog import registry
from ....eventlog.metrics.aggregate import values
from ....eventlog.metrics.scorer import J, Scored, Scorer
from .data import Chart, ChartedRun, breakdown_chart, metrics_chart, words


class ProtocolCharts(Generic[J]):
    """Which charts show a protocol's results, and what lies on its timeline.

    The defaults need only the scorer, so a protocol overrides what it likes, or registers no charts at all.
    """

    about: ClassVar[str] = ""
    """A sentence or two under the protocol's heading."""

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
