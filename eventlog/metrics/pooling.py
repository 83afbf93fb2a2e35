"""The metrics of several runs as one sample, such as the seeds of one model and method.

The runs' terms go into one fold, so an interval rests on all their episodes and not on a few means. A unit is
an episode by its content. Seeds of a spec give different episodes, and each adds units. Seeds of a compiled
dataset play the same ones again, and count as repeats do: they make no interval narrower than it should be.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from ..registry import scorer_of
from ..store.reader import Log, Run
from .aggregate import WHOLE_RUN, Aggregator, Units, judged_by_episode
from .intervals import Estimate
from .reliability import pass_terms
from .series import Series


class Pooled(NamedTuple):
    metrics: dict[str, Estimate]
    episodes: frozenset[str]
    """The hashes of the planned episodes, as `compare` pairs them."""


def pool(runs: Sequence[tuple[Log, Run]]) -> Pooled:
    """The runs must be of one protocol."""
    scorer, units = scorer_of(runs[0][1].started.protocol), Units(*runs)
    episodes = frozenset(plan.data.pairing for log, run in runs for plan in log.plan(run.name))
    series = pooled_series(runs, units, episodes)
    return Pooled(
        {name: units.estimate(each, scorer.limits(name)) for name, each in series.items()}, episodes
    )


def pooled_series(
    runs: Sequence[tuple[Log, Run]], units: Units, episodes: Container[str]
) -> dict[str, Series]:
    """Each metric of the runs, on some of their episodes."""
    scorer = scorer_of(runs[0][1].started.protocol)
    aggregator = Aggregator(scorer, WHOLE_RUN)
    for log, run in runs:
        plans = (plan for plan in log.plan(run.name) if plan.data.pairing in episodes)
        for repeats in judged_by_episode(log, run.name, plans):
            unit = units.of(repeats[0][0])
            for _, tasks in repeats:
                for scored in tasks:
                    aggregator.add(unit, scored)
            aggregator.add_terms(unit, [()], pass_terms(scorer, [tasks for _, tasks in repeats]))
    return aggregator.series()[()]
