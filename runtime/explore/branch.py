"""One branch of an episode, laid out batch by batch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from msgspec.structs import replace

from ...compiler.explore import mechanism
from ...compiler.explore.episode import Case, ExploreEpisode, HiddenRule
from ...compiler.explore.mechanism import utilities_at
from ...eventlog.explore import records
from ...eventlog.explore.records import CaseResult, Direction


def rounded(utility: float) -> float:
    """To two decimals. Adding 0.0 turns a rounded -0.0 into 0.0."""
    return round(utility, 2) + 0.0


class BranchSchedule:
    """Batches are numbered from 1."""

    def __init__(self, episode: ExploreEpisode, branch: str) -> None:
        hidden = episode.hidden
        self.visible = episode.visible
        self.branch = next(each for each in hidden.branches if each.name == branch)
        self.feedback = episode.feedback
        self._notices = mechanism.notices(hidden.windows)
        self._rules = [window.rule for window in hidden.windows]
        windows = [index for index, window in enumerate(hidden.windows) for _ in range(window.batches)]
        self._windows = windows if self.branch.changes else [0] * len(windows)
        self._cases = hidden.first_cases + hidden.later_cases.get(self.branch.cases, ())
        self._own_ids = hidden.case_ids.get(self.branch.cases)
        self._truths: dict[int, dict[int, CaseResult]] = {}

    def window(self, batch: int) -> int:
        return self._windows[batch - 1]

    def rule(self, batch: int) -> HiddenRule:
        return self._rules[self.window(batch)]

    def notice(self, batch: int) -> str:
        return self._notices[self.window(batch)]

    def ends_window(self, batch: int) -> bool:
        return batch == len(self._windows) or self.window(batch + 1) != self.window(batch)

    def factors(self, batch: int) -> dict[str, Direction]:
        """Sorted by name, since their order would leak a lexicographic rule's priorities."""
        factors = sorted(self.rule(batch).factors, key=lambda factor: factor.field)
        return {factor.field: factor.direction or "mixed" for factor in factors}

    def _indexes(self, batch: int) -> range:
        return range((batch - 1) * self.visible.cases, batch * self.visible.cases)

    def cases(self, batch: int) -> dict[str, Case]:
        """By the ids that the agent sees."""
        return {_case_id(index): self._cases[index] for index in self._indexes(batch)}

    def utilities(self, batch: int, cases: Sequence[Case]) -> list[tuple[float, ...]]:
        """To two decimals, as they are shown and summed."""
        rows = mechanism.utilities(self.rule(batch), self.visible, cases).tolist()
        return [tuple(map(rounded, row)) for row in rows]

    def truth(self, batch: int) -> list[CaseResult]:
        """The batch's cases, under an imported episode's own ids, with nothing chosen yet."""
        window = self.window(batch)
        if window not in self._truths:
            self._truths[window] = self._window_truth(window)
        return [self._truths[window][index] for index in self._indexes(batch)]

    def _window_truth(self, window: int) -> dict[int, CaseResult]:
        """By the case's index. numpy takes about as long over a whole window as over one batch."""
        batches = [batch for batch, each in enumerate(self._windows, 1) if each == window]
        indexes = [index for batch in batches for index in self._indexes(batch)]
        cases = [self._cases[index] for index in indexes]
        best = mechanism.best_actions(self._rules[window], self.visible, cases).tolist()
        old_best = [None] * len(cases)
        if window:
            old_best = mechanism.best_actions(self._rules[window - 1], self.visible, cases).tolist()
        ids = [self._own_ids[index] if self._own_ids else _case_id(index) for index in indexes]
        rows = zip(indexes, ids, self.utilities(batches[0], cases), best, old_best, strict=True)
        return {index: CaseResult(name, each, new, old_best=old) for index, name, each, new, old in rows}


@cache
def _case_id(index: int) -> str:
    return f"case_{index + 1:03d}"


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
                reports[index] = self._by_action(self.reported(place, true))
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
                replace(case, id=name, utilities=self.reported(name, case.utilities))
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

    def reported(self, place: str, true: Utilities) -> Utilities:
        """The true utilities, or at a noisy place those of a random score."""
        value = self._settings.random_value(place)
        if value is None:
            return true
        return tuple(map(rounded, utilities_at(np.array([2 * value - 1]), len(true))[0].tolist()))

    def _by_action(self, utilities: Utilities) -> dict[str, float]:
        return dict(zip(self._actions, utilities, strict=True))
