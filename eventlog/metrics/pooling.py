"""The metrics of several runs as one sample, such as the seeds of one model and method.

The runs' terms go into one fold, so an interval rests on all their episodes and not on a few means. A unit is
an episode by its content. Seeds of a spec give different episodes, and each adds units. Seeds of a compiled
dataset play the same ones again, and count as repeats do: they make no interval narrower than it should be.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..registry import scorer_of
from ..store.reader import Log, Run
from .aggregate import WHOLE_RUN, Aggregator, Units, judged_by_episode
from .intervals import Estimate, estimate
from .reliability import pass_terms


class Pooled(NamedTuple):
    metrics: dict[str, Estimate]
    episodes: frozenset[str]
    """The hashes of the planned episodes, as `compare` pairs them."""


def pool(runs: Sequence[tuple[Log, Run]]) -> Pooled:
    """The runs must be of one protocol."""
    scorer = scorer_of(runs[0][1].started.protocol)
    units, aggregator = Units(scorer), Aggregator(scorer, WHOLE_RUN)
    episodes = set()
    for log, run in runs:
        for repeats in judged_by_episode(log, run.name, log.plan(run.name)):
            plan, _ = repeats[0]
            content = plan.data.original or plan.data.content
            episodes.add(content)
            unit = units.of(plan, key=content)
            for _, tasks in repeats:
                for scored in tasks:
                    aggregator.add(unit, scored)
            aggregator.add_terms(unit, [()], pass_terms(scorer, [tasks for _, tasks in repeats]))
    series = aggregator.series()[()]
    metrics = {name: estimate(each, units.strata, scorer.limits(name)) for name, each in series.items()}
    return Pooled(metrics, frozenset(episodes))
