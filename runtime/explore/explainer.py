"""Explaining explore, batch by batch.

A window that only a notice or a shift leads to has the rule of the one before. So evidence, the old rule
and recovery go by the batches at which the rule itself changed, and not by windows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import fmean

from msgspec.structs import replace

from ...compiler.explore.describe import StatedRule, describe_shift, stated_rules
from ...compiler.explore.episode import Case, ExploreEpisode
from ...compiler.explore.mechanism import best_actions
from ...eventlog.explore.records import BatchResult, CaseResult, ExploreJudgement
from ...eventlog.wording import counted
from ..core.environment import TaskResult
from ..core.explainer import Clause, Decision, Explainer, Mistake, Recovery, WindowSpan
from .branch import BranchSchedule, probe_place

RECOVERED = 0.75
"""The exact accuracy of the batch that counts as the recovery."""


class ExploreExplainer(Explainer):
    """Eras and recoveries are those of the first branch that was played."""

    unit = "batches"

    def __init__(self, episode: ExploreEpisode, outcomes: Mapping[str, TaskResult]) -> None:
        self._episode = episode
        self._outcomes = outcomes

    @cached_property
    def _rules(self) -> list[StatedRule]:
        return stated_rules(self._episode)

    def decisions(self, task: str) -> Iterator[Decision]:
        schedule, outcome = BranchSchedule(self._episode, task), self._outcomes[task]
        judgement: ExploreJudgement = outcome.judgement
        for batches in self._batches_by_rule(schedule):
            for number in batches:
                batch, shown = judgement.batches[number - 1], schedule.cases(number)
                evidence = _Evidence(schedule, outcome, batches[0], number)
                old_best = _old_best(schedule, batches[0], list(shown.values()))
                mistakes, reasons = Counter[Mistake](), []
                for (name, case), result, old in zip(shown.items(), batch.cases, old_best, strict=True):
                    if result.chosen != result.best:
                        mistake = _mistake(result, old, evidence)
                        mistakes[mistake] += 1
                        reasons.append(self._reason(batch.window, name, case, result, mistake))
                yield Decision(
                    task=task,
                    place=f"b{number}",
                    rule=str(self._rules[batch.window]),
                    evidence=" ".join(evidence.sentences()),
                    did=_did(batch, judgement.actions),
                    score=_accuracy(batch),
                    mistakes=dict(mistakes),
                    reasons=tuple(reasons),
                )

    def _reason(self, window: int, name: str, case: Case, result: CaseResult, mistake: Mistake) -> str:
        rule, actions = self._rules[window], self._episode.visible.actions

        def earning(action: int) -> str:
            return f"{actions[action].name} (utility {result.utilities[action]:.2f})"

        did = "Left it out (utility 0)" if result.chosen is None else f"Chose {earning(result.chosen)}"
        if mistake == "followed_old_rule":
            did += ", as the old rule would"
        label = name if name == result.id else f"{name} ({result.id})"
        return (
            f"{label}: {rule.values(case)}. {rule.reason(case).text} {did}; best was {earning(result.best)}."
        )

    def _batches_by_rule(self, schedule: BranchSchedule) -> list[list[int]]:
        """The numbers of the batches, split wherever the rule changed."""
        numbers = range(1, schedule.visible.batches + 1)
        return [list(alike) for _, alike in groupby(numbers, lambda n: replace(schedule.rule(n), typical={}))]

    def _first_branch(self) -> BranchSchedule:
        return BranchSchedule(
            self._episode, next(iter(self._outcomes), self._episode.hidden.branches[0].name)
        )

    def eras(self) -> list[WindowSpan]:
        schedule, spans = self._first_branch(), []
        for index, batches in groupby(range(1, schedule.visible.batches + 1), schedule.window):
            numbers, window = list(batches), self._episode.hidden.windows[index]
            clauses = [Clause(name, text) for name, text in self._rules[index].lines().items()]
            if shift := describe_shift(window.rule):
                clauses.append(Clause("shift", f"Typical cases have shifted to {shift}."))
            if notice := schedule.notice(numbers[0]):
                clauses.append(Clause.of_notice(notice))
            spans.append(
                WindowSpan(window.name, numbers[0], numbers[-1], str(self._rules[index]), tuple(clauses))
            )
        return spans

    def recoveries(self) -> list[Recovery]:
        if not self._outcomes:
            return []
        schedule, found = self._first_branch(), []
        played = self._outcomes[schedule.branch.name].judgement.batches
        for batches in self._batches_by_rule(schedule)[1:]:
            good = (passed for passed, n in enumerate(batches) if _accuracy(played[n - 1]) >= RECOVERED)
            window = self._episode.hidden.windows[schedule.window(batches[0])]
            found.append(Recovery(window.name, next(good, None)))
        return found


@dataclass
class _Evidence:
    """What an agent had been told, as it chose for batch `now`, of the rule that began at batch `since`."""

    schedule: BranchSchedule
    outcome: TaskResult
    since: int
    now: int

    def __post_init__(self) -> None:
        delay, played = self.schedule.feedback.delay, self.outcome.judgement.batches
        self._made = sum(batch.probes for batch in played[self.since - 1 : self.now])
        self._probes = [
            probe
            for step in self.outcome.steps
            if self.since + delay <= step.observation.batch <= self.now
            for probe in step.observation.probes
        ]
        self._unvaried = [
            field
            for field in self.schedule.factors(self.now)
            if len({probe.values[field] for probe in self._probes}) < 2
        ]

    @property
    def never_probed(self) -> bool:
        """Whether its probes left a factor unvaried. One that was not reported may have varied it."""
        return bool(self._unvaried) and (self._made < 2 or self._made == len(self._probes))

    def sentences(self) -> Iterator[str]:
        feedback, played = self.schedule.feedback, self.outcome.judgement.batches
        due = range(self.since, self.now - feedback.delay)
        cases = [name for batch in due for name in self.schedule.cases(batch)]
        probes = counted(len(self._probes), "probe")
        yield f"Under this rule: {probes}, and the feedback of {counted(len(due), 'batch', 'batches')}."
        if unreported := self._made - len(self._probes):
            yield f"It had no report of {counted(unreported, 'further probe')}."
        if feedback.delay:
            yield f"Reports come {counted(feedback.delay, 'batch', 'batches')} late."
            if self.since > 1 and not due:
                yield "Any feedback so far was of an earlier rule."
        if missing := sum(not feedback.is_reported(name) for name in cases):
            yield f"That feedback left out {missing} of {counted(len(cases), 'case')}."
        probed = range(self.since, self.now - feedback.delay + 1)
        places = [*cases, *(probe_place(b, n) for b in probed for n in range(played[b - 1].probes))]
        reported = [place for place in places if feedback.is_reported(place)]
        if random := sum(feedback.random_value(place) is not None for place in reported):
            yield f"Random reports among these: {random} of {len(reported)}."
        if self._probes and self._unvaried:
            which = "The reported probes" if unreported else "Its probes"
            yield f"{which} never varied {', '.join(self._unvaried)}."
        if notice := self.schedule.notice(self.now):
            yield Clause.of_notice(notice).text


def _old_best(schedule: BranchSchedule, since: int, cases: Sequence[Case]) -> Sequence[int | None]:
    """The best actions under the rule that ended before batch `since`, if there was one."""
    if since == 1:
        return [None] * len(cases)
    return best_actions(schedule.rule(since - 1), schedule.visible, cases).tolist()


def _accuracy(batch: BatchResult) -> float:
    return fmean(case.chosen == case.best for case in batch.cases)


def _mistake(case: CaseResult, old_best: int | None, evidence: _Evidence) -> Mistake:
    if case.chosen is None:
        return "invalid_reply"
    if case.chosen == old_best:
        return "followed_old_rule"
    return "never_probed" if evidence.never_probed else "other"


def _did(batch: BatchResult, actions: Sequence[str]) -> str:
    wrong = [case for case in batch.cases if case.chosen != case.best]
    misses = (
        f"{case.id}: {'left out' if case.chosen is None else actions[case.chosen]}, not {actions[case.best]}."
        for case in wrong
    )
    return " ".join((f"{len(batch.cases) - len(wrong)} of {len(batch.cases)} right.", *misses))
