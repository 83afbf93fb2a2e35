"""What an agent is told of the utilities of probes and cases, which may be late, missing or random.

A random report gives the utilities of a random score, so it cannot be told from a true one by itself.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ...compiler.explore.episode import Case
from ...compiler.explore.mechanism import utilities_at
from ...eventlog.explore import records
from .branch import BranchSchedule, rounded

Utilities = tuple[float, ...]


def probe_place(batch: int, position: int) -> str:
    """What decides whether the report of a probe is missing or random. A case's place is its id."""
    return f"b{batch}/probe/{position}"


class UtilityReports:
    """Reports follow from the episode and what was played, so the environment keeps no state for them."""

    def __init__(self, schedule: BranchSchedule) -> None:
        self._schedule = schedule
        self._settings = schedule.feedback
        self._actions = [action.name for action in schedule.visible.actions]
        self._known: dict[tuple[int, records.BatchResult], list[records.CaseResult]] = {}
        """Each report adds up all the earlier ones."""

    def probes(self, accepted: Sequence[tuple[int, Case]], batch: int) -> dict[int, dict[str, float]]:
        """The utilities that are reported just before a batch, by each probe's position in `accepted`."""
        due = batch - self._settings.delay
        cases = {index: case for index, (before, case) in enumerate(accepted) if before == due}
        if not cases:
            return {}
        reports = {}
        found = zip(cases, self._schedule.utilities(due, list(cases.values())), strict=True)
        for position, (index, true) in enumerate(found):
            place = probe_place(due, position)
            if self._settings.is_reported(place):
                reports[index] = self._by_action(self._reported(place, true))
        return reports

    def feedback(self, results: Sequence[records.BatchResult], probes: int) -> records.Feedback:
        """What is reported after these batches. True totals would give away more, so these add up reports."""
        due = max(len(results) - self._settings.delay, 0)
        batches = [self._reported_cases(number, result) for number, result in enumerate(results[:due], 1)]
        totals = [rounded(sum(case.utility for case in cases)) for cases in batches]
        if not batches:
            return records.Feedback(0, (), 0.0, 0.0, probes)
        earned = tuple(map(self._earned, batches[-1]))
        return records.Feedback(due, earned, totals[-1], rounded(sum(totals)), probes)

    def _reported_cases(self, batch: int, result: records.BatchResult) -> list[records.CaseResult]:
        """Those of a batch that are reported, under the ids that the agent saw."""
        reported = self._known.get((batch, result))
        if reported is None:
            reported = self._known[batch, result] = [
                replace(case, id=name, utilities=self._reported(name, case.utilities))
                for name, case in zip(self._schedule.cases(batch), result.cases, strict=True)
                if self._settings.is_reported(name)
            ]
        return reported

    def _earned(self, case: records.CaseResult) -> records.Earned:
        entry = records.Earned(case.id, case.utility, left_out=case.chosen is None)
        if not self._schedule.branch.keep_cases:
            return entry
        action = None if case.chosen is None else self._actions[case.chosen]
        return replace(entry, action=action, utilities=self._by_action(case.utilities))

    def _reported(self, place: str, true: Utilities) -> Utilities:
        value = self._settings.random_value(place)
        if value is None:
            return true
        return tuple(map(rounded, utilities_at(np.array([2 * value - 1]), len(true))[0].tolist()))

    def _by_action(self, utilities: Utilities) -> dict[str, float]:
        return dict(zip(self._actions, utilities, strict=True))
