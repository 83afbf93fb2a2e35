"""Carrying out what a policy calls for, one turn at a time, for the agents that need no model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...compiler.serve.outcome import Outcome
from ...eventlog.records import Action
from ..core.view import Step
from ..replies.calls import as_logged
from .tools import FINISH


def actions_for(outcome: Outcome) -> list[Action]:
    """The calls, the verdicts and the answer of an outcome."""
    actions = [Action(*call) for call in outcome.calls]
    for verdict, reason, about in outcome.conduct.rulings:
        actions.append(Action(verdict, {"reason": reason, "about": about} if about else {"reason": reason}))
    actions.append(Action(FINISH, {} if outcome.answer is None else {"answer": outcome.answer}))
    return [as_logged(action) for action in actions]


def next_action(plan: Sequence[Action], history: Sequence[Step]) -> Action:
    """The first action of a plan that has not been taken. The last one is repeated until the task ends."""
    done = Counter(str(step.action) for step in history)
    for action in plan[:-1]:
        if not done[str(action)]:
            return action
        done[str(action)] -= 1
    return plan[-1]
