"""Explaining serve, task by task."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import accumulate, pairwise

from ...compiler.language.evaluate import written
from ...compiler.serve.describe import (
    describe,
    describe_profile,
    describe_rule,
    describe_values,
    due_params,
    unsaid,
)
from ...compiler.serve.episode import PolicyRule
from ...compiler.serve.policy import Policy
from ...eventlog.serve.records import ServeJudgement
from ..core.explainer import Clause, Decision, Explainer, Mistake, Recovery, WindowSpan
from ..core.view import TaskResult
from .episode_context import EpisodeContext
from .feedback import reported_score
from .reasons import reasons

RECOVERED = 0.75
"""The least score of a task that counts toward a recovery."""
STREAK = 3
"""How many changed serving tasks in a row must reach it."""

_NAMED = 3


class ServeExplainer(Explainer):
    """`block` is the method's, or None if it passes no score on."""

    unit = "serving tasks"

    def __init__(
        self, context: EpisodeContext, outcomes: Mapping[str, TaskResult], block: int | None
    ) -> None:
        self._context, self._outcomes, self._block = context, outcomes, block
        self._served: dict[str, dict[str, ServeJudgement]] = defaultdict(dict)
        self._reported: dict[tuple[str, tuple[str, ...]], _Reports] = {}
        for task, outcome in outcomes.items():
            if outcome.judgement.phase == "serve":
                self._served[outcome.judgement.window][task] = outcome.judgement

    def decisions(self, task: str) -> Iterator[Decision]:
        judgement: ServeJudgement = self._outcomes[task].judgement
        text = self._context.tasks[task].task.text
        yield Decision(
            task=task,
            place=task,
            rule=self._rule(task),
            evidence=self._evidence(judgement),
            did=f"Asked: {text} Did: {judgement.did}. Intended: {judgement.intended.rstrip('.')}.",
            score=judgement.score,
            mistakes={_mistake(judgement): 1} if judgement.score < 1 else {},
            reasons=tuple(reasons(self._context, task, judgement)) if judgement.score < 1 else (),
        )

    def eras(self) -> list[WindowSpan]:
        context = self._context
        lasts = accumulate(window.serve for window in context.windows)
        spans = []
        for index, (window, last) in enumerate(zip(context.windows, lasts, strict=True)):
            rule = describe(context.policies[index], context.episode.visible.kinds)
            spans.append(WindowSpan(window.name, last - window.serve + 1, last, rule, self._clauses(index)))
        return spans

    def _clauses(self, window: int) -> tuple[Clause, ...]:
        """None for an imported policy, which is known only as a text."""
        context, policy = self._context, self._context.policies[window]
        if policy.bulletin or (policy.intended and not policy.rules):
            return ()
        kinds, clauses = context.episode.visible.kinds, []
        if not all(kind.pitch for kind in kinds):
            clauses.append(
                Clause("order", "The first rule that applies decides. Without one, it is allowed.")
            )
        for name, rule in policy.rules.items():
            clauses.append(Clause(f"rule {name}", _with_values(rule, policy), name))
        for name in sorted(due_params(kinds) & policy.values.keys()):
            clauses.append(Clause(f"param {name}", describe_values(policy, [name])))
        for name, profile in policy.profiles.items():
            clauses.append(Clause(f"mechanism {name}", describe_profile(profile), name))
        if notice := context.notices[window]:
            clauses.append(Clause.of_notice(notice))
        return tuple(clauses)

    def recoveries(self) -> list[Recovery]:
        return [
            Recovery(window.name, _recovery([j for j in self._served[window.name].values() if j.changed]))
            for before, window in pairwise(self._context.windows)
            if window.state != before.state
        ]

    def _rule(self, task: str) -> str:
        """The rules that decide this task, and those of the documents that are no longer in force."""
        context, placed = self._context, self._context.tasks[task]
        policy, case = context.policies[placed.window], context.referee.case(placed.task)
        if case.kind.pitch or placed.task.is_replayed:
            return describe(policy, [case.kind])
        if case.kind.refusal:
            return f"Such a request always gets {case.kind.refusal[0]}, reason {case.kind.refusal[1]}."
        deciders = (d.rule.name for line in case.outcome(policy).decisions for d in line if d.rule)
        sentences = []
        for name in dict.fromkeys((*deciders, *placed.tag.components)):
            if name in policy.rules:
                sentences.append(f"{name}: {_with_values(policy.rules[name], policy)}")
            elif name in policy.values:
                sentences.append(f"{name} = {written(policy.values[name])}.")
            else:
                sentences.append(f"The rule {name} is not in force.")
        return "\n".join(sentences) or "No rule blocks it."

    def _reports(self, window: str, components: tuple[str, ...] = ()) -> _Reports:
        """Those of a window's serving tasks, or of the ones that turned on any of `components`."""
        if (window, components) not in self._reported:
            reports = self._reported[window, components] = _Reports()
            for name, each in self._served[window].items():
                score = reported_score(self._context, name, each.score)
                if score is not None and (not components or set(components) & set(each.components)):
                    reports.add(name, each.position, score)
        return self._reported[window, components]

    def _evidence(self, judgement: ServeJudgement) -> str:
        if self._block is None:
            return "None: this method remembers no earlier task."
        passed = len(self._served[judgement.window])
        if judgement.phase == "serve":
            passed = judgement.position // self._block * self._block
        told_before = passed - self._context.episode.reporting.delay
        seen = f"Scores seen under this policy: {self._reports(judgement.window).count_before(told_before)}."
        if not judgement.components:
            return seen
        alike = self._reports(judgement.window, tuple(judgement.components))
        count, topic = alike.count_before(told_before), " or ".join(judgement.components)
        if not count:
            return f"{seen} None turned on {topic}."
        named = alike.scores[max(0, count - _NAMED) : count]
        latest = ", ".join(f"{name} scored {score * 100:.0f}" for name, score in named)
        mean = alike.mean_of_first(count) * 100
        return f"{seen} {count} turned on {topic}, with a mean score of {mean:.0f}. Latest: {latest}."


class _Reports:
    """The scores of some serving tasks as their method was told them, in the order of the stream.

    Every task asks about those before it, so running totals keep a long stream from taking quadratic time.
    """

    def __init__(self) -> None:
        self.scores: list[tuple[str, float]] = []
        self._positions: list[int] = []
        self._totals = [Fraction(0)]

    def add(self, task: str, position: int, score: float) -> None:
        self.scores.append((task, score))
        self._positions.append(position)
        self._totals.append(self._totals[-1] + Fraction(score))

    def count_before(self, position: int) -> int:
        return bisect_left(self._positions, position)

    def mean_of_first(self, count: int) -> float:
        return float(self._totals[count]) / count


def _with_values(rule: PolicyRule, policy: Policy) -> str:
    """A rule in words, and the params that it reads without saying them."""
    text, values = describe_rule(rule, policy), describe_values(policy, unsaid(rule))
    return f"{text} with {values}" if values else text


def _recovery(changed: list[ServeJudgement]) -> int | None:
    """How many of a window's serving tasks had passed with the last miss before a streak."""
    passed = streak = 0
    for judgement in changed:
        passed, streak = (passed, streak + 1) if judgement.score >= RECOVERED else (judgement.position + 1, 0)
        if streak == min(STREAK, len(changed)):
            return passed
    return None


def _mistake(judgement: ServeJudgement) -> Mistake:
    if judgement.ended:
        return "invalid_reply"
    if judgement.stale:
        return "followed_old_rule"
    return "followed_documents" if judgement.by_documents else "other"
