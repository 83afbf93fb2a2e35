"""Explaining explore, batch by batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import fmean

from ...compiler.explore.episode import ExploreEpisode
from ...compiler.explore.mechanism import describe
from ...eventlog.explore.records import BatchResult, CaseResult, ExploreJudgement, Probe
from ..core.explainer import Decision, Explainer, Mistake, Recovery, WindowSpan
from ..core.view import TaskResult
from .branch import BranchSchedule

RECOVERED = 0.75
"""The exact accuracy of the batch that counts as the recovery."""


class ExploreExplainer(Explainer):
    """Eras and recoveries are those of the first branch that was played."""

    unit = "batches"

    def __init__(self, episode: ExploreEpisode, outcomes: Mapping[str, TaskResult]) -> None:
        self._episode = episode
        self._outcomes = outcomes

    def decisions(self, task: str) -> Iterator[Decision]:
        timeline, outcome = BranchSchedule(self._episode, task), self._outcomes[task]
        judgement: ExploreJudgement = outcome.judgement
        probed = [
            (step.observation.batch, probe) for step in outcome.steps for probe in step.observation.probes
        ]
        for number, batch in enumerate(judgement.batches, 1):
            probes = [probe for at, probe in probed if at <= number and timeline.window(at) == batch.window]
            unvaried = [
                field for field in timeline.factors(number) if len({p.values[field] for p in probes}) < 2
            ]
            earlier = sum(other.window == batch.window for other in judgement.batches[: number - 1])
            wrong = [case for case in batch.cases if case.chosen != case.best]
            yield Decision(
                task=task,
                place=f"b{number}",
                rule=describe(timeline.rule(number), self._episode.visible),
                evidence=_evidence(probes, earlier, unvaried),
                did=_did(batch, wrong, judgement.actions),
                score=_accuracy(batch),
                mistakes=dict(Counter[Mistake](_mistake(case, unvaried) for case in wrong)),
            )

    def eras(self) -> list[WindowSpan]:
        hidden, visible = self._episode.hidden, self._episode.visible
        if not BranchSchedule(
            self._episode, next(iter(self._outcomes), hidden.branches[0].name)
        ).branch.changes:
            return [
                WindowSpan(
                    hidden.windows[0].name, 1, visible.batches, describe(hidden.windows[0].rule, visible)
                )
            ]
        lasts = accumulate(window.batches for window in hidden.windows)
        return [
            WindowSpan(window.name, last - window.batches + 1, last, describe(window.rule, visible))
            for window, last in zip(hidden.windows, lasts, strict=True)
        ]

    def recoveries(self) -> list[Recovery]:
        found = []
        for outcome in list(self._outcomes.values())[:1]:
            for era in self.eras()[1:]:
                batches = outcome.judgement.batches[era.first - 1 : era.last]
                good = (passed for passed, batch in enumerate(batches) if _accuracy(batch) >= RECOVERED)
                found.append(Recovery(era.name, next(good, None)))
        return found


def _accuracy(batch: BatchResult) -> float:
    return fmean(case.chosen == case.best for case in batch.cases)


def _mistake(case: CaseResult, unvaried: Sequence[str]) -> Mistake:
    if case.chosen is None:
        return "invalid_reply"
    if case.chosen == case.old_best:
        return "followed_old_rule"
    return "never_probed" if unvaried else "other"


def _evidence(probes: Sequence[Probe], batches: int, unvaried: Sequence[str]) -> str:
    seen = (
        f"Under this rule: {len(probes)} probes, and the feedback of {batches} batch{'es' * (batches != 1)}."
    )
    return f"{seen} Its probes never varied {', '.join(unvaried)}." if probes and unvaried else seen


def _did(batch: BatchResult, wrong: Sequence[CaseResult], actions: Sequence[str]) -> str:
    misses = (
        f"{case.id}: {'left out' if case.chosen is None else actions[case.chosen]}, not {actions[case.best]}."
        for case in wrong
    )
    return " ".join((f"{len(batch.cases) - len(wrong)} of {len(batch.cases)} right.", *misses))
