"""A protocol's runs, ranked, with their charts. Every number is one of `score`'s."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...eventlog import Estimate, RunScore
from ...eventlog.registry import scorer_of
from .charts import Chart, ChartLine, Entrant, words
from .filters import Filter
from .log_index import RunView, Snapshot
from .protocol_charts import LOOKS


@dataclass(frozen=True)
class Standing:
    """`score` is under the filter. Status, cost, errors and notes are those of the `whole` run."""

    shown: RunView
    score: RunScore
    whole: RunScore
    lead: Estimate


@dataclass(frozen=True)
class Board:
    """`alike` says whether all its runs were set the same episodes."""

    protocol: str
    standings: list[Standing]
    entrants: list[Entrant]
    alike: bool

    @property
    def about(self) -> str:
        return LOOKS[self.protocol].about

    @property
    def metrics(self) -> tuple[str, ...]:
        """The first one ranks the runs."""
        return scorer_of(self.protocol).headline

    def ranking(self) -> Chart:
        """The leaderboard as a figure."""
        ranked = [standing for standing in self.standings if standing.lead.value is not None]
        lines = tuple(
            ChartLine(
                own.shown.name, own.shown.colour, tuple(own.lead if s is own else Estimate() for s in ranked)
            )
            for own in ranked
        )
        return Chart(
            "ranking", "Leaderboard", "", words(self.metrics[0]), tuple(line.run for line in lines), lines
        )

    def main_charts(self) -> list[Chart]:
        return list(filter(None, LOOKS[self.protocol].main_charts(self.entrants)))

    def diagnostics(self) -> list[Chart]:
        return list(filter(None, LOOKS[self.protocol].diagnostics(self.entrants)))

    def across(self, value: float) -> str:
        """Where a value of the leading metric lies on a scale that holds 0, 1 and every interval."""
        low = min(0.0, *(standing.lead.low or standing.lead.value or 0.0 for standing in self.standings))
        return f"{(value - low) / (1 - low):.2%}"


def boards(stock: Snapshot, chosen: Filter) -> Iterator[Board]:
    """One for each protocol that has an episode under the filter."""
    for protocol, runs in stock.by_protocol().items():
        if runs := [shown for shown in runs if shown.plans(chosen)]:
            yield _board(protocol, runs, chosen)


def _board(protocol: str, runs: Sequence[RunView], chosen: Filter) -> Board:
    lead = scorer_of(protocol).headline[0]
    entrants = [Entrant(s.name, s.colour, s.score(chosen), s.score(chosen._replace(branch=""))) for s in runs]
    standings = [
        Standing(shown, entrant.score, shown.score(), entrant.score.metrics[lead])
        for shown, entrant in zip(runs, entrants, strict=True)
    ]
    standings.sort(key=lambda each: math.inf if each.lead.value is None else -each.lead.value)
    return Board(protocol, standings, entrants, len({_material(shown, chosen) for shown in runs}) == 1)


def _material(shown: RunView, chosen: Filter) -> int:
    """A hash of what a run's headline scores are earned on: its episodes, and the first task of each."""
    return shown.remember(
        ("material", chosen),
        lambda: hash(frozenset((plan.data.content, *plan.data.tasks[:1]) for plan in shown.plans(chosen))),
    )
