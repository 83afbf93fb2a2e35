"""A protocol's runs, ranked, with their charts. Every number is one of `score`'s."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ...eventlog import Estimate, RunScore
from ...eventlog.metrics.aggregate import ALL_FIGURES, Selection, Units, judged
from ...eventlog.metrics.scorer import Group
from ...eventlog.metrics.series import Series
from ...eventlog.registry import scorer_of
from ..formatting import cost_text
from .charts.data import Chart, ChartedRun, ChartLine, EpisodeTerms, words
from .charts.protocol import charts_of
from .filters import Filter
from .log_index import RunView, Snapshot
from .progress import State, unscored
from .recovery import recovery_charts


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
    """`runs` have the figures of the main charts. `alike` says whether all were set the same episodes."""

    protocol: str
    rows: list[LeaderboardRow]
    runs: list[ChartedRun]
    alike: bool
    chosen: Filter

    @property
    def about(self) -> str:
        return charts_of(self.protocol).about

    @property
    def metrics(self) -> tuple[str, ...]:
        """The first one ranks the runs."""
        return _leading(self.protocol, self.runs)

    @property
    def floors(self) -> dict[str, float]:
        """What its metrics come to without any learning, where that is the same for all its runs."""
        first, *others = (row.headline.floors for row in self.rows)
        known = (metric for metric in self.metrics if metric in first)
        return {name: first[name] for name in known if all(each.get(name) == first[name] for each in others)}

    def ranking(self) -> Chart:
        """The leaderboard as a figure."""
        lines = _a_category_each([row for row in self.rows if row.lead.value is not None])
        lead, names = self.metrics[0], tuple(line.run for line in lines)
        share = charts_of(self.protocol).is_share(lead)
        return Chart("ranking", "Leaderboard", "", words(lead), names, lines, share=share)

    def against_cost(self) -> Chart:
        """It is empty unless some run cost something."""
        scored = [row for row in self.rows if row.lead.value is not None]
        priced = [(row, cost) for row in scored if (cost := _unit_cost(row)) is not None]
        note = "Each run's whole cost, divided by what it has scored."
        if left_out := [row.shown.name for row in scored if _unit_cost(row) is None]:
            note += f" Left out, since a cost is unknown or inherited: {', '.join(left_out)}."
        costs, lead = tuple(cost for _, cost in priced), self.metrics[0]
        return Chart(
            "scatter",
            "Score against cost",
            note,
            words(lead),
            tuple(map(cost_text, costs)),
            _a_category_each([row for row, _ in priced]) if any(costs) else (),
            along=f"US dollars per scored {self.rows[0].whole.coverage.unit.removesuffix('s')}",
            share=charts_of(self.protocol).is_share(lead),
            positions=costs,
        )

    def main_charts(self) -> list[Chart]:
        return list(filter(None, (*charts_of(self.protocol).main_charts(self.runs), self.against_cost())))

    def diagnostics(self) -> list[Chart]:
        by_name = {row.shown.name: row.shown for row in self.rows}
        views = [by_name[run.name] for run in self.runs]
        recovery = recovery_charts(views, self.chosen)
        in_full = [_charted(shown, self.chosen, ALL_FIGURES) for shown in views]
        return list(filter(None, (*recovery, *charts_of(self.protocol).diagnostics(in_full))))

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
    charted = [_charted(shown, chosen, charts_of(protocol).main_figures) for shown in runs]
    lead = _leading(protocol, charted)[0]
    rows = [_row(shown, chosen, lead) for shown in runs]
    rows.sort(key=lambda each: math.inf if each.lead.value is None else -each.lead.value)
    alike = len({_episodes_hash(shown, chosen) for shown in runs}) == 1
    return Leaderboard(protocol, rows, charted, alike, chosen)


def _charted(shown: RunView, chosen: Filter, selection: Selection) -> ChartedRun:
    score, all_branches = shown.score(chosen, selection), shown.score(chosen._replace(branch=""), selection)
    return ChartedRun(shown.name, shown.colour, score, all_branches, partial(_regrouped, shown, chosen))


def _row(shown: RunView, chosen: Filter, lead: str) -> LeaderboardRow:
    headline = shown.headline_score(chosen)
    rest = unscored(shown, shown.headline_plans(chosen), headline.coverage)
    return LeaderboardRow(shown, shown.score(chosen), shown.score(), headline, rest, headline.metrics[lead])


def _regrouped(shown: RunView, chosen: Filter, terms_of: EpisodeTerms) -> dict[Group, Estimate]:
    def fold() -> dict[Group, Estimate]:
        units, series, limits = Units((shown.log, shown.run)), defaultdict(Series), {}
        for plan in shown.plans(chosen):
            for group, term in terms_of(plan.data.tasks, judged(shown.log, shown.run.name, plan)):
                series[group].add(units.of(plan), term)
                limits[group] = scorer_of(shown.protocol).limits(term.metric)
        return {group: units.estimate(terms, limits[group]) for group, terms in series.items()}

    return shown.remember((terms_of, chosen), fold)


def _a_category_each(rows: Sequence[LeaderboardRow]) -> tuple[ChartLine, ...]:
    """Each run is a category, and has an estimate in that one alone."""
    lines = []
    for own in rows:
        estimates = tuple(own.lead if row is own else Estimate() for row in rows)
        lines.append(ChartLine(own.shown.name, own.shown.colour, estimates))
    return tuple(lines)


def _unit_cost(row: LeaderboardRow) -> float | None:
    """None for a fork too: its score rests on calls that its parent paid for."""
    whole = row.whole
    if whole.usage.cost is None or whole.lineage or not whole.coverage.scored:
        return None
    return whole.usage.cost / whole.coverage.scored


def _leading(protocol: str, runs: Sequence[ChartedRun]) -> tuple[str, ...]:
    return scorer_of(protocol).leading({name for run in runs for name in run.score.measured()})


def _episodes_hash(shown: RunView, chosen: Filter) -> int:
    """A hash of what a run's headline scores are earned on: its episodes, and the first task of each."""
    return shown.remember(
        ("episodes hash", chosen),
        lambda: hash(frozenset((plan.data.content, *plan.data.tasks[:1]) for plan in shown.plans(chosen))),
    )
