"""A protocol's cells, ranked, with their charts. Every number is one of `score`'s, pooled as in `table`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby

from ...eventlog import Estimate
from ...eventlog.metrics.aggregate import WHOLE_RUN, Selection
from ..formatting import cost_text
from .charts.data import Chart, ChartedRun, ChartLine, words
from .charts.protocol import charts_of
from .filters import EVERYTHING, FIRST, Filter, ranked
from .log_index import CellView, Snapshot
from .progress import State, tally
from .recovery import recovery_charts


class LeaderboardRow:
    """Its `score` and `states` are of what is `counted`. Status, cost and notes are of the `whole` runs."""

    def __init__(self, cell: CellView, chosen: Filter, selection: Selection = WHOLE_RUN) -> None:
        self.cell, self._chosen = cell, chosen
        has_others = not chosen.branch and len(cell.choices("branch")) > 1
        self.counted = chosen._replace(branch=FIRST) if has_others else chosen
        self.score = cell.score(self.counted, WHOLE_RUN if has_others else selection)
        self.whole = cell.score(EVERYTHING, selection)

    @property
    def states(self) -> Counter[State]:
        return tally(self.cell, self.counted)

    @property
    def other_tasks(self) -> Counter[State]:
        return tally(self.cell, self.counted, covered=False)

    @property
    def seeds(self) -> list[LeaderboardRow]:
        return [LeaderboardRow(shown.alone, self._chosen) for shown in self.cell.runs if self.cell.runs[1:]]

    @property
    def label(self) -> str:
        """For a chart, which may be shown without the table."""
        return self.cell.title + " (incomplete)" * (self.whole.status != "finished")

    def charted(self, selection: Selection) -> ChartedRun:
        cell, chosen = self.cell, self._chosen
        scores = cell.score(chosen, selection), cell.score(chosen._replace(branch=""), selection)
        tasks = {plan.data.scenario: plan.data.tasks for _, plan in cell.plays(chosen)}
        return ChartedRun(self.label, cell.colour, *scores, tasks)

    def value(self, column: str) -> str | float | None:
        own = {
            "name": self.cell.title.casefold(),
            "scored": self.score.coverage.scored,
            "faults": sum(count for kind, count in self.score.faults.items() if kind != "wrong"),
            "cost": self.whole.usage.cost,
        }
        return own.get(column, self.score.metrics.get(column, Estimate()).value)

    @property
    def unit_cost(self) -> float | None:
        """None for a fork too: its score rests on calls that its parent paid for."""
        cost, scored = self.whole.usage.cost, self.whole.coverage.scored
        return None if cost is None or self.whole.lineage or not scored else cost / scored


class Leaderboard:
    """Its `rows` are in the order of the logs, which charts keep. The `lead` of its metrics ranks them."""

    def __init__(self, protocol: str, rows: list[LeaderboardRow], chosen: Filter) -> None:
        self.protocol, self.rows, self.chosen, self.charts = protocol, rows, chosen, charts_of(protocol)
        self.metrics = self.charts.scorer.leading({name for row in rows for name in row.score.measured()})
        self.lead, self._is_share = self.metrics[0], self.charts.is_share(self.metrics[0])

    def ranked(self, column: str = "", order: str = "") -> list[LeaderboardRow]:
        by_lead = ranked(self.rows, lambda row: row.value(self.lead), "" if column else order)
        return ranked(by_lead, lambda row: row.value(column), order)

    @property
    def alike(self) -> bool:
        """Whether all scores are earned on the same episodes, and the same first task of each."""
        plays = (row.cell.plays(self.chosen) for row in self.rows)
        return len({frozenset((p.data.content, *p.data.tasks[:1]) for _, p in own) for own in plays}) == 1

    @property
    def branch(self) -> str:
        """Which branch the scores are of, if there are others."""
        every = {name for row in self.rows for name in row.cell.choices("branch")}
        own = dict.fromkeys(p.data.tasks[0] for row in self.rows for _, p in row.cell.plays(self.chosen))
        return f"branch {' or '.join(own)}, of {len(every)}" if len(every) > 1 else ""

    @property
    def common_notes(self) -> list[str]:
        first, *others = (row.whole.notes for row in self.rows)
        return [note for note in first if others and all(note in own for own in others)]

    @property
    def floors(self) -> dict[str, float]:
        """What its metrics come to without any learning, where that is the same for all its rows."""
        first, *others = (row.score.floors for row in self.rows)
        known = (metric for metric in self.metrics if metric in first)
        return {name: first[name] for name in known if all(each.get(name) == first[name] for each in others)}

    def ranking(self) -> Chart:
        """The leaderboard as a figure."""
        lines = self._a_category_each([row for row in self.ranked() if row.value(self.lead) is not None])
        names, measure = tuple(line.run for line in lines), f"{words(self.lead)}\n{self.branch}".strip()
        return Chart("ranking", "Leaderboard", "", measure, names, lines, share=self._is_share)

    def against_cost(self) -> Chart:
        """It is empty unless some run cost something."""
        scored = [row for row in self.ranked() if row.value(self.lead) is not None]
        priced = [row for row in scored if row.unit_cost is not None]
        costs = tuple(row.unit_cost or 0 for row in priced)
        note = "The whole cost, divided by what is scored."
        if left_out := [row.cell.title for row in scored if row not in priced]:
            note += f" Left out, since a cost is unknown or inherited: {', '.join(left_out)}."
        return Chart(
            "scatter",
            "Score against cost",
            note,
            words(self.lead),
            tuple(map(cost_text, costs)),
            self._a_category_each(priced) if any(costs) else (),
            along=f"US dollars per scored {self.charts.scorer.unit.removesuffix('s')}",
            share=self._is_share,
            positions=costs,
        )

    def _a_category_each(self, rows: Sequence[LeaderboardRow]) -> tuple[ChartLine, ...]:
        """Each row is a category, and has an estimate in that one alone."""
        lines = []
        for own in rows:
            estimates = tuple(own.score.metrics[self.lead] if row is own else Estimate() for row in rows)
            lines.append(ChartLine(own.label, own.cell.colour, estimates))
        return tuple(lines)

    def main_charts(self) -> list[Chart]:
        own = self.charts.main_charts([row.charted(self.charts.main_figures) for row in self.rows])
        return list(filter(None, (*own, self.against_cost())))

    def diagnostics(self) -> list[Chart]:
        recovery = recovery_charts([(row.label, row.cell) for row in self.rows], self.chosen)
        own = self.charts.diagnostics([row.charted(self.charts.diagnostic_figures) for row in self.rows])
        return list(filter(None, (*recovery, *own)))

    @cached_property
    def _scale(self) -> tuple[float, float]:
        leads = [each.score.metrics[self.lead] for row in self.rows for each in (row, *row.seeds)]
        ends = [0.0, 1.0, *(end for lead in leads for end in (lead.low, lead.value, lead.high) if end)]
        return min(ends), max(ends)

    def across(self, value: float) -> str:
        """Where a value of the leading metric lies on a scale that holds 0, 1 and every interval."""
        low, high = self._scale
        return f"{(value - low) / (high - low):.2%}"


def boards(snapshot: Snapshot, chosen: Filter, *, for_diagnostics: bool = False) -> Iterator[Leaderboard]:
    """One for each protocol that has an episode under the filter. Its table and charts share one fold."""
    matching = (cell for cell in snapshot.cells if any(shown.plans(chosen) for shown in cell.runs))
    for protocol, cells in groupby(matching, lambda cell: cell.protocol):
        charts = charts_of(protocol)
        selection = charts.diagnostic_figures if for_diagnostics else charts.main_figures
        yield Leaderboard(protocol, [LeaderboardRow(cell, chosen, selection) for cell in cells], chosen)
