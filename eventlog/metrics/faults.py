"""The agent's faults in each group of a breakdown."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from .scorer import Scored, Scorer

FaultsByGroup = dict[str, dict[str, dict[str, int]]]
"""By breakdown, group and kind of fault. Wrong decisions are left out, since the metrics count them."""


class FaultBreakdown:
    """A judgement counts the faults of a whole task, so a breakdown that splits such a task has none."""

    def __init__(self, scorer: Scorer[Any]) -> None:
        self._scorer = scorer
        self._counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        self._splitting: set[str] = set()

    def add(self, scored: Scored[Any]) -> None:
        faults = {kind: count for kind, count in scored.judgement.faults.items() if kind != "wrong" and count}
        if not faults:
            return
        names: dict[str, set[str]] = defaultdict(set)
        for groups, _ in self._scorer.terms(scored):
            for group in groups:
                if len(group) == 2:
                    names[group[0]].add(group[1])
        for breakdown, (name, *others) in names.items():
            self._counts[breakdown][name].update(faults)
            if others:
                self._splitting.add(breakdown)

    def counts(self) -> FaultsByGroup:
        return {
            breakdown: {name: dict(faults) for name, faults in groups.items()}
            for breakdown, groups in self._counts.items()
            if breakdown not in self._splitting
        }
