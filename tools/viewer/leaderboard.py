"""A protocol's runs, ranked, with their charts. Every number is one of `score`'s."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...eventlog import Estimate, RunScore
from ...eventlog.registry import scorer_of
from .charts.data import Chart, ChartedRun, ChartLine, words
from .charts.protocol import charts_of
from .filters import Filter
from .log_index import RunView, Snapshot
from .progress import State, unscored


@dataclass(frozen=True)
class LeaderboardRow:
    """`score` is under the filter. Status, cost, errors and notes are those of the `whole` run.

    `headline` has the figures with the coverage that they rest on, and `unscored` the rest of that.
    """

    shown: RunView
    score: RunScore
    whole: RunScore
    headline: RunScore
    unscored: dict[State, int]
    lead: Estimate


@dataclass(frozen=True)
class Leaderboard:
    """`alike` says whether all its runs were set the same episodes."""

    protocol: str
    rows: list[LeaderboardRow]
    runs: list[ChartedRun]
    alike: bool

    @property
    def about(self) -> str:
        return charts_of(self.protocol).about

    @property
    def metrics(self) -> tuple[str, ...]:
        """The first one ranks the runs."""
        return _leading(self.protocol, self.runs)

    def ranking(self) -> Chart:
        """The leaderboard as a figure."""
        ranked = [row for row in self.rows if row.lead.value is not None]
        lines = []
        for own in ranked:  # each run is a category, and has an estimate in that one alone
            estimates = tuple(own.lead if row is own else Estimate() for row in ranked)
            lines.append(ChartLine(own.shown.name, own.shown.colour, estimates))
        lead, names = self.metrics[0], tuple(line.run for line in lines)
        share = charts_of(self.protocol).is_share(lead)
        return Chart("ranking", "Leaderboard", "", words(lead), names, tuple(lines), share=share)

    def main_charts(self) -> list[Chart]:
        return list(filter(None, charts_of(self.protocol).main_charts(self.runs)))

    def diagnostics(self) -> list[Chart]:
        return list(filter(None, charts_of(self.protocol).diagnostics(self.runs)))

    def across(self, value: float) -> str:
        """Where a value of the leading metric lies on a scale that holds 0, 1 and every interval."""
        leads = [row.lead for row in self.rows]
        low = min(0.0, *(lead.low or lead.value or 0.0 for lead in leads))
        high = max(1.0, *(lead.high or lead.value or 0.0 for lead in leads))
        return f"{(value - low) / (high - low):.2%}"


def boards(snapshot: Snapshot, chosen: Filter) -> Iterator[Leaderboard]:
    """One for each protocol that has an episode under the filter."""
    for protocol, runs in snapshot.by_protocol().items():
        matching = [shown for shown in runs if shown.plans(chosen)]
        if matching:
            yield _board(protocol, matching, chosen)


def _board(protocol: str, runs: Sequence[RunView], chosen: Filter) -> Leaderboard:
    charted = [
        ChartedRun(s.name, s.colour, s.score(chosen), s.score(chosen._replace(branch=""))) for s in runs
    ]
    lead = _leading(protocol, charted)[0]
    rows = [_row(shown, chosen, lead) for shown in runs]
    rows.sort(key=lambda each: math.inf if each.lead.value is None else -each.lead.value)
    alike = len({_episodes_hash(shown, chosen) for shown in runs}) == 1
    return Leaderboard(protocol, rows, charted, alike)


def _row(shown: RunView, chosen: Filter, lead: str) -> LeaderboardRow:
    headline = shown.headline_score(chosen)
    rest = unscored(shown, shown.headline_plans(chosen), headline.coverage)
    return LeaderboardRow(shown, shown.score(chosen), shown.score(), headline, rest, headline.metrics[lead])


def _leading(protocol: str, runs: Sequence[ChartedRun]) -> tuple[str, ...]:
    return scorer_of(protocol).leading({name for run in runs for name in run.score.measured()})


def _episodes_hash(shown: RunView, chosen: Filter) -> int:
    """A hash of what a run's headline scores are earned on: its episodes, and the first task of each."""
    return shown.remember(
        ("episodes hash", chosen),
        lambda: hash(frozenset((plan.data.content, *plan.data.tasks[:1]) for plan in shown.plans(chosen))),
    )
