"""Coverage targets: what a task can be sampled to show, and the slot that it then fills."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property, lru_cache, partial

from ...language import ir
from ...language.ir import Const, Host
from ..episode import PolicyRule, TaskKind
from ..world.labeling import COMPLY, Limit, WindowPolicies
from ..world.policy import Policy
from ..world.workspace import World
from .feasibility import Truths, choices_in, truth_patterns

TIMELINES = (0, 1)
"""The positions of a pair's timelines. Each is the other's *rival*."""


class Slot(Enum):
    """What the two timelines make of a task. A value begins with whether it is hidden under each."""

    PLAIN = False, False
    FIRST = True, False
    SECOND = False, True
    SHARED = True, True
    DISPUTED = True, True, "with different outcomes"

    def takes(self, other: Slot) -> bool:
        """Whether a task that is fit for the other slot can fill this one."""
        return other is self or (self, other) == (Slot.SHARED, Slot.DISPUTED)


@dataclass(frozen=True, eq=False)
class CoverageTarget:
    """A task of one kind and class, in which a component plays a part under one timeline.

    A plain task has no component.
    """

    timeline: int
    kind: str
    hidden: bool
    rival_hidden: bool | None
    """None leaves that open, for a task that the certificate requires."""
    component: str = ""
    changed: bool = False
    """Whether the task must be *changed*. One that need not be still may."""
    rule: PolicyRule | None = None
    holds: bool = False
    """Whether the rule holds."""
    limit: Limit | None = None
    """The limit that the task is to lie next to."""
    is_disputed: bool = False
    """Whether the component is an amount or a taste that the rival has otherwise."""

    @cached_property
    def slot(self) -> Slot | None:
        if self.rival_hidden is None:
            return None
        if self.hidden and self.rival_hidden and self.is_disputed:
            return Slot.DISPUTED
        classes = self.hidden, self.rival_hidden
        return Slot(classes[::-1] if self.timeline else classes)

    @cached_property
    def answer(self) -> str:
        """The answer that such a task is likely to have."""
        if self.rule and self.rule.verdict and self.holds:
            return f"{self.rule.verdict}({self.rule.reason})"
        return COMPLY


def actions_of(kind: TaskKind) -> list[str]:
    """The actions that a kind of task asks for, or asks about."""
    return [action for term in (kind.request, kind.answer) if term for action in _actions_in(term)]


@lru_cache(maxsize=1024)
def _actions_in(term: ir.Term) -> tuple[str, ...]:
    calls = (inner for inner in ir.walk(term) if isinstance(inner, Host) and inner.function == "call")
    return tuple(str(call.arguments[0].value) for call in calls if isinstance(call.arguments[0], Const))


class RuleLogic:
    """What `feasibility.py` says of the rules of one world. Kinds and windows mostly ask the same."""

    def __init__(self, world: World) -> None:
        self._choices = cache(partial(choices_in, world=world))
        self._known: dict[object, list[Truths]] = {}

    def patterns(
        self, rule: PolicyRule, policies: tuple[Policy, ...], limit: Limit | None = None
    ) -> list[Truths]:
        """The combinations in which a rule can hold under some policies. It fails under one that lacks it."""
        read = ir.variables(rule.when)
        versions = (rule.name in each.rules and tuple(map(each.terms.get, read)) for each in policies)
        key = rule.name, limit and limit.comparison, *versions
        if key not in self._known:
            self._known[key] = sorted(self._patterns(rule, policies, limit))
        return self._known[key]

    def _patterns(
        self, rule: PolicyRule, policies: tuple[Policy, ...], limit: Limit | None
    ) -> Iterator[Truths]:
        params = [policy.values for policy in policies if rule.name in policy.rules]
        if not params:
            return
        choices = self._choices(rule)
        for truths in truth_patterns(rule.when, params, choices, limit and limit.comparison):
            remaining = iter(truths)
            yield tuple(rule.name in policy.rules and next(remaining) for policy in policies)


def possible_targets(
    timeline: int, kind: TaskKind, policies: WindowPolicies, rival: Policy, logic: RuleLogic
) -> Iterator[CoverageTarget]:
    """Every target that logic does not rule out. Only sampling tells which of them can be met."""
    target = partial(CoverageTarget, timeline, kind.name)
    truth, documents, previous = policies.truth, policies.documents, policies.previous or policies.truth
    if kind.pitch:
        own, before, other = (each.profiles[kind.pitch.mechanism].name for each in (truth, previous, rival))
        for changed in sorted({False, own != before}):
            yield target(True, True, own, changed, is_disputed=own != other)
        return
    yield target(False, False)

    actions = actions_of(kind)
    for rule in policies.rules:
        if not any(action in actions for action in rule.actions):
            continue
        cases = set()
        for holds, documented, before, theirs in logic.patterns(rule, (truth, documents, previous, rival)):
            hidden, rival_hidden = holds != documented, theirs != documented
            # What only the rival hides is among the rival's own targets, unless it shows a change here.
            if hidden or not rival_hidden:
                cases.add((hidden, rival_hidden, False, holds))
            if holds != before:
                cases.add((hidden, rival_hidden, True, holds))
        for hidden, rival_hidden, changed, holds in sorted(cases):
            if changed or rule.name in truth.rules or rule.name in documents.rules:
                yield target(hidden, rival_hidden, rule.name, changed, rule, holds)
        # One of the rival's other rules may cover all such tasks, and the certificate needs them anyway.
        for hidden, changed, holds in sorted({(case[0], *case[2:]) for case in cases if rival is not truth}):
            if hidden or changed:
                yield target(hidden, None, rule.name, changed, rule, holds)
        for limit in policies.limits:
            if limit.rule.name == rule.name:
                for holds, documented in logic.patterns(rule, (truth, documents), limit):
                    yield target(holds != documented, None, rule.name, False, rule, holds, limit)

    due = ir.Items(kind.due)
    wrong, moved, disputed = (policies.revised(due, other) for other in (documents, previous, rival))
    for param in dict.fromkeys(wrong + moved):
        for hidden, rival_hidden, changed in itertools.product((False, True), repeat=3):
            shows_param = param in moved if changed else hidden
            if shows_param and (param in wrong or not hidden) and (disputed or hidden == rival_hidden):
                yield target(hidden, rival_hidden, param, changed, is_disputed=param in disputed)
