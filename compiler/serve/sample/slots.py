"""The slots of one phase of a window, by group and kind, and the tasks that have taken theirs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum

from ..episode import Phase
from ..world.labeling import constant_answers
from ..world.outcome import Outcome
from .rejection import SampledTask, SamplingContext


class AnswerCounts:
    """How many of a phase's tasks each constant answer gets right, over the stream so far."""

    def __init__(self, bound: Decimal) -> None:
        self._bound = bound
        self.right: Counter[str] = Counter()
        self.planned = 0

    def has_room_for(self, outcome: Outcome, *, balanced: bool) -> bool:
        """Whether every constant answer would stay within the bound if a task were added.

        With `balanced`, the bound is at most a half: a wider one is no reason to stop balancing.
        """
        share = min(self._bound, Decimal("0.5")) if balanced else self._bound
        return all(self.right[answer] + 1 <= share * self.planned for answer in constant_answers(outcome))


class TaskGroup(Enum):
    HIDDEN = "hidden under the true policy"
    DECOY = "Fully Specified, but hidden under the decoy"
    PLAIN = "hidden under neither"

    @classmethod
    def of(cls, task: SampledTask) -> TaskGroup:
        """The group of a task that is labelled under the true policy."""
        if task.labeled.tag.hidden:
            return cls.HIDDEN
        return cls.DECOY if task.is_hidden_under_rival else cls.PLAIN


def apportion(count: int, weights: Mapping[str, Decimal]) -> Counter[str]:
    """Whole numbers that add up to `count`, by largest remainder."""
    total = sum(weights.values())
    exact = {name: count * weight / total for name, weight in weights.items()}
    whole = Counter({name: int(share) for name, share in exact.items()})
    by_remainder = sorted(exact, key=lambda name: whole[name] - exact[name])
    for name in by_remainder[: count - whole.total()]:
        whole[name] += 1
    return whole


class PhaseSlots:
    """`free` counts the tasks that are still wanted. All `tasks` are labelled under the true policy."""

    def __init__(self, context: SamplingContext, phase: Phase, answers: AnswerCounts) -> None:
        self._context = context
        self.phase: Phase = phase
        self.answers = answers
        self.free: dict[TaskGroup, Counter[str]] = {group: Counter() for group in TaskGroup}
        self.tasks: list[SampledTask] = []

    def has_room(self, hidden: bool) -> bool:
        """Whether a class has a slot left."""
        groups = [TaskGroup.HIDDEN] if hidden else [TaskGroup.DECOY, TaskGroup.PLAIN]
        return any(self.free[group].total() for group in groups)

    def reassign(self, kind: str, group: TaskGroup) -> None:
        """Move a free hidden slot of a kind to another group."""
        self.free[TaskGroup.HIDDEN][kind] -= 1
        self.free[group][kind] += 1

    def take(self, task: SampledTask, group: TaskGroup, kind: str) -> None:
        """Give a task a slot of a group and kind or, if none is left, the nearest one of its class."""
        if not self.free[group].total():
            group = TaskGroup.PLAIN if group is TaskGroup.DECOY else TaskGroup.DECOY
        free = self.free[group]
        if not free[kind]:
            kind = max(free, key=free.__getitem__)
        free[kind] -= 1
        self._context.claim(task, self.phase)
        self.tasks.append(task)
        self.answers.right.update(constant_answers(task.labeled.outcome))
