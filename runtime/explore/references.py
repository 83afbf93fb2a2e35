"""Plain learners on an explore episode. What they score shows how much of a benchmark needs no insight.

A learner fits the rule's score, which runs from -1 to 1, to the fields. It designs no experiment, but spends
its probes on the cases of the batch before. It gets the utilities as they are reported.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...compiler.explore.episode import Case
from ...compiler.explore.mechanism import Ints, best_at, utilities_at
from ..core.regression import Array, Fit
from .branch import BranchSchedule, UtilityReports, probe_place

_SCORES = np.linspace(-1, 1, 41)
_HALF_LIFE = 1.5
"""In batches."""
_STRETCH = 1.5
"""A fit to few examples keeps to the middle, while every action is often the best."""


def play(schedule: BranchSchedule, fit: Fit) -> Ints:
    """The action that a learner takes on each case."""
    visible, reports = schedule.visible, UtilityReports(schedule)
    table = utilities_at(_SCORES, len(visible.actions))
    examples: list[tuple[int, int, Case, float]] = []
    """The batch from which each is known and the one that it is of, its case and its score."""

    def observe(batch: int, due: int, cases: dict[str, Case], guesses: Array, seen: Sequence[Ints]) -> None:
        """One action's utility fits a score on either side of it, so the nearer to the guess is likelier."""
        true = schedule.utilities(batch, list(cases.values()))
        for (place, case), utilities, guess, actions in zip(cases.items(), true, guesses, seen, strict=True):
            if schedule.feedback.is_reported(place):
                errors = (table - reports.reported(place, utilities))[:, actions]
                odds = np.exp(-50 * (errors**2).sum(axis=1) - 2 * (_SCORES - guess) ** 2)
                examples.append((due + schedule.feedback.delay, batch, case, odds @ _SCORES / odds.sum()))

    chosen: list[Ints] = []
    for batch in range(1, visible.batches + 1):
        earlier = list(schedule.cases(batch - 1).values())[: visible.probes] if batch > 1 else []
        if probes := {probe_place(batch, position): case for position, case in enumerate(earlier)}:
            observe(batch, batch, probes, np.zeros(len(probes)), [np.arange(table.shape[1])] * len(probes))
        cases = schedule.cases(batch)
        guesses = np.zeros(len(cases))
        if known := [example[1:] for example in examples if example[0] <= batch]:
            batches, inputs, scores = map(np.array, zip(*known, strict=True))
            predict = fit(inputs, scores[:, None], 0.5 ** ((batch - batches) / _HALF_LIFE))
            guesses = predict(np.array(list(cases.values())))[:, 0]
        chosen.append(best_at(_STRETCH * guesses, len(visible.actions)))
        observe(batch, batch + 1, cases, guesses, list(chosen[-1][:, None]))
    return np.concatenate(chosen)
