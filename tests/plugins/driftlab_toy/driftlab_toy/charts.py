"""`toy.charts`: one chart of its own, and the defaults for the rest."""

from collections.abc import Iterator, Sequence

from driftlab.tools.viewer.charts.data import Chart, ChartedRun, breakdown_chart
from driftlab.tools.viewer.charts.protocol import ProtocolCharts

from .records import ToyJudgement


class ToyCharts(ProtocolCharts[ToyJudgement]):
    about = "The agent guesses the code of a lock."

    def main_charts(self, runs: Sequence[ChartedRun]) -> Iterator[Chart]:
        yield breakdown_chart(runs, "windows", "opened", "Locks opened")

    def timeline(self, tasks: Sequence[str]) -> Sequence[str]:
        return tasks
