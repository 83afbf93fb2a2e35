"""The rule of `--until`: which runs have played enough.

It looks only after whole rounds of episodes, which their fair order fixes beforehand. So what it decides
depends on the scores alone, and a resumed run comes to the same decisions again. It uses the intervals
that `score`, `table` and `compare` print.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Literal

from msgspec.structs import astuple, replace

from ..registry import scorer_of
from ..store.reader import Log, Run
from .aggregate import WHOLE_RUN, Aggregator, RunPlans, Units, judged, turns
from .coordinates import coordinates
from .intervals import LEAD_CONFIDENCE
from .series import Series

Until = Literal["verdict"] | float

FIRST_ROUND = 8
"""Later ones are as large, or add a quarter. So little is played in vain, and a long run is not held up."""

Entry = tuple[str, ...]
"""The names of runs that differ only in their seeds. They are judged together, as `table` pools them."""


def rounds(episodes: int) -> Iterator[range]:
    start = 0
    while start < episodes:
        stop = min(episodes, start + max(FIRST_ROUND, start // 4))
        yield range(start, stop)
        start = stop


class StoppingRule:
    """For some `entries` that have the same `episodes`. Those are hashes, in the order of play."""

    def __init__(self, log: Log, until: Until, entries: Sequence[Entry], episodes: Sequence[str]) -> None:
        self._log, self.until, self.entries, self.episodes = log, until, entries, episodes
        self.scorer = scorer_of(log.run(entries[0][0]).started.protocol)

    def settled(self, playing: Collection[Entry], count: int) -> dict[Entry, str]:
        """Those that can stop after `count` episodes, which all have finished, and why."""
        runs = {e: [RunPlans.whole(self._log, self._log.run(name)) for name in e] for e in playing}
        units, played = Units(*(run for each in runs.values() for run in each)), set(self.episodes[:count])
        found = {entry: self._series(runs[entry], units, played) for entry in playing}
        known = [
            name for name in self.scorer.headline if all(e[name].value() is not None for e in found.values())
        ]
        lead = self.scorer.leading(known)[0]
        series = {entry: found[entry][lead] for entry in playing}
        rule = self._beaten if self.until == "verdict" else self._narrow
        reasons = rule(series, units, lead)
        if count == len(self.episodes):
            goal = "no verdict" if self.until == "verdict" else f"an interval wider than {self.until:g}"
            reasons = dict.fromkeys(playing, f"it ran out of episodes with {goal}") | reasons
        return {
            entry: f"after {count} of {len(self.episodes)} episodes, {why}" for entry, why in reasons.items()
        }

    def _series(self, runs: Sequence[RunPlans], units: Units, episodes: set[str]) -> dict[str, Series]:
        aggregator = Aggregator(self.scorer, WHOLE_RUN)
        for log, run, plans in runs:
            for plan in (plan for plan in plans if plan.data.pairing in episodes):
                for scored in judged(log, run.name, plan):
                    aggregator.add(units.of(plan), scored)
        return aggregator.series()[()]

    def _narrow(self, series: dict[Entry, Series], units: Units, metric: str) -> dict[Entry, str]:
        reasons = {}
        for entry, own in series.items():
            _, low, high, _ = astuple(units.estimate(own, self.scorer.limits(metric)))
            if low is not None and high is not None and high - low <= float(self.until):
                reasons[entry] = f"the interval of its {metric} was no wider than {self.until:g}"
        return reasons

    def _beaten(self, series: dict[Entry, Series], units: Units, metric: str) -> dict[Entry, str]:
        """Every pair that began shares the risk, so that many equal agents get a verdict no more often."""
        confidence = 1 - (1 - LEAD_CONFIDENCE) / len(list(combinations(self.entries, 2)))
        reasons = {}
        for one, other in combinations(series, 2):
            lead = units.difference(series[one], series[other], self.scorer.limits(metric), confidence)
            if lead.low is not None and lead.high is not None and not lead.low <= 0 <= lead.high:
                loser, winner = (one, other) if lead.low > 0 else (other, one)
                gap = "{:.3f} to {:.3f}".format(*sorted(map(abs, (lead.low, lead.high))))
                reasons[loser] = f"its {metric} was {gap} lower than that of {' and '.join(winner)}"
        if len(reasons) == len(series) - 1:
            return dict.fromkeys(series, f"its {metric} was the highest") | reasons
        return reasons


def stopping_rules(log: Log, until: Until, names: Iterable[str]) -> list[StoppingRule]:
    """One for each set of episodes that these runs play."""
    entries: dict[object, list[Run]] = defaultdict(list)
    for run in map(log.run, names):
        place = replace(coordinates(log, run), seed=0)
        entries[run.started.experiment, run.started.agent, place].append(run)
    alike: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for runs in entries.values():
        due = {episode: turn for run in runs for episode, turn in turns(log, run).items()}
        alike[tuple(sorted(due, key=due.__getitem__))].append(tuple(run.name for run in runs))
    return [StoppingRule(log, until, entries, episodes) for episodes, entries in alike.items()]
