"""The charts of clarify."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....eventlog.clarify.records import ClarifyJudgement
from .data import Chart, ChartedRun, breakdown_chart, by_group, metrics_chart, names
from .protocol import ProtocolCharts


class ClarifyCharts(ProtocolCharts[ClarifyJudgement]):
    about = "A question fits several things. The agent searches, asks closed questions, and answers."

    def main_charts(self, runs: Sequence[ChartedRun]) -> Iterator[Chart]:
        note = "What the agent does before it answers."
        yield metrics_chart(runs, "Effort", note, "per question", "asks", "searches", "rounds", share=False)
        bins = tuple(sorted(names(runs, "confidence")))
        lines = by_group(runs, ["confidence"], bins, "accuracy")
        note = "How often an answer is right, by the confidence that came with it."
        yield Chart("curve", "Calibration", note, "accuracy", bins, lines, along="confidence")

    def diagnostics(self, runs: Sequence[ChartedRun]) -> Iterator[Chart]:
        note = "Many unknowns mean questions that the asker cannot answer."
        shares = ("yes_share", "no_share", "unknown_share")
        yield metrics_chart(runs, "What the asker said", note, "share of asks", *shares)
        for kind in ("windows", "tasks", "domains", "scenarios"):
            yield breakdown_chart(runs, kind, "accuracy", kind.capitalize())
