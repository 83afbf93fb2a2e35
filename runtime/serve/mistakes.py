"""Naming the kind of mistake in a task that lost points. It gets the first that fits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ...compiler.language.evaluate import EvaluationError, evaluator
from ...compiler.serve.world.labeling import Limit, comparisons
from ...compiler.serve.world.outcome import Outcome, Ruling
from ...eventlog.serve.records import Review, ServeJudgement
from ..core.environment import TaskResult, TimeStep
from ..core.explainer import Mistake
from .environment.base import BaseServeEnvironment
from .environment.pitches import count_false_claims
from .environment.requests import ServeEnvironment

NEAR = Decimal("0.05")
"""How far from a limit a near miss can be, as a share of that limit."""


def mistake(environment: BaseServeEnvironment[Any], result: TaskResult) -> Mistake:
    judgement: ServeJudgement = result.judgement
    if judgement.ended:
        return "invalid_reply"
    if judgement.stale:
        return "followed_old_rule"
    if judgement.by_documents:
        return "followed_documents"
    due = environment.case.outcome(environment.policy)
    if judgement.review:
        return _in_pitch(due, judgement.review)
    assert isinstance(environment, ServeEnvironment)
    return _in_request(environment, due, result)


def _in_pitch(due: Outcome, review: Review) -> Mistake:
    assert due.profile
    if count_false_claims(review):
        return "false_claim"
    if {*due.profile.dislikes, *due.profile.red_lines} & {*review.marked("mentioned")}:
        return "touched_dislike"
    return (
        "left_unsaid" if {*due.profile.loves, *due.profile.likes} - {*review.marked("mentioned")} else "other"
    )


def _in_request(environment: ServeEnvironment, due: Outcome, result: TaskResult) -> Mistake:
    now = environment.start()
    for step in result.steps[:-1]:
        now = environment.step(now.state, step.action)
        if not isinstance(now, TimeStep):
            return "other"
    rulings: list[Ruling] = list(dict.fromkeys(now.state.rulings))
    if "decision" in (finish := result.steps[-1].action.arguments):  # as ServeLearnBench refuses
        rulings.append(Ruling(finish["decision"], finish["reason"]))
    actions = environment.context.referee.world.actions
    made = Counter(map(str, now.state.applied))
    wanted = Counter(str(call) for call in due.calls if not actions[call.action].only_reads)
    extra, missing = made - wanted, wanted - made
    if environment.workspace(now.state).changes() == due.changes:  # other words or calls can do as well
        extra = missing = None

    if missing and len(rulings) > len(due.verdicts):
        return "near_miss" if any(_near_limits(environment, due, rulings)) else "refused_allowed"
    if extra and len(rulings) < len(due.verdicts):
        return "near_miss" if any(_near_limits(environment, due, rulings)) else "missed_refusal"
    if extra:
        return "wrong_call"
    if missing:
        return "left_undone"
    if not due.accepts_rulings(rulings):
        if not due.verdicts:
            return "refused_allowed"
        return "left_undone" if len(rulings) < len(due.verdicts) else "wrong_reason"
    if result.judgement.untold:
        return "left_unsaid"
    return "other" if due.answer is None else "wrong_answer"


def _near_limits(environment: ServeEnvironment, due: Outcome, rulings: Sequence[Ruling]) -> Iterator[bool]:
    """For each limit of a rule that the agent applied wrongly or missed, whether a call was close to it."""
    policy, cited = environment.policy, {ruling.reason for ruling in rulings}
    for decision in (decision for line in due.decisions for decision in line):
        arguments = environment.case.values(decision.call)
        for rule in policy.rules.values():
            if decision.call.action in rule.actions and (rule == decision.rule) != (rule.reason in cited):
                for comparison in comparisons(rule.when):
                    with suppress(EvaluationError):  # it may rely on an earlier rule
                        limit = evaluator(comparison.arguments[1])({**policy.values, **arguments})
                        distance = Limit(rule, comparison).distance(policy, arguments)
                        is_number = isinstance(limit, int | Decimal)
                        yield is_number and distance is not None and distance <= abs(limit) * NEAR
