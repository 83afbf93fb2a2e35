"""Coverage targets: what a task can be sampled to show."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...language import ir
from ...language.ir import Const, Host
from ..episode import PolicyRule, TaskKind
from ..labeling import COMPLY, Limit, WindowPolicies
from .feasibility import truth_patterns


@dataclass(frozen=True, eq=False)
class CoverageTarget:
    """A task of one kind and class in which a component plays a part. A plain task has no component."""

    kind: str
    hidden: bool
    component: str = ""
    rule: PolicyRule | None = None
    holds: bool = False
    """Whether the rule holds, under the true policy."""
    changed: bool = False
    """Whether the task must be *changed*. One that need not be still may."""
    limit: Limit | None = None
    """The limit that the task is to lie next to."""

    @property
    def answer(self) -> str:
        """The answer that such a task is likely to have."""
        if self.rule and self.rule.verdict and self.holds:
            return f"{self.rule.verdict}({self.rule.reason})"
        return COMPLY


def actions_of(kind: TaskKind) -> list[str]:
    """The actions that a kind of task asks for, or asks about."""
    inner = (term for outer in (kind.request, kind.answer) if outer for term in ir.walk(outer))
    names = (term.arguments[0] for term in inner if isinstance(term, Host) and term.function == "call")
    return [str(name.value) for name in names if isinstance(name, Const)]


def possible_targets(kind: TaskKind, policies: WindowPolicies) -> Iterator[CoverageTarget]:
    """Every target that logic does not rule out. Only sampling tells which of them can be met."""
    if kind.pitch:
        profile = policies.truth.profiles[kind.pitch.mechanism].name
        yield CoverageTarget(kind.name, hidden=True, component=profile)
        if policies.previous and policies.previous.profiles != policies.truth.profiles:
            yield CoverageTarget(kind.name, hidden=True, component=profile, changed=True)
        return
    yield CoverageTarget(kind.name, hidden=False)
    actions = actions_of(kind)
    for rule in policies.rules:
        if not any(action in actions for action in rule.actions):
            continue
        limits = [limit for limit in policies.limits if limit.rule.name == rule.name]
        for limit in (None, *limits):
            for holds, hidden, changed in _possible_cases(rule, policies, limit):
                yield CoverageTarget(kind.name, hidden, rule.name, rule, holds, changed, limit)
    due = ir.Items(kind.due)
    for param in policies.revised(due, policies.documents):
        yield CoverageTarget(kind.name, hidden=True, component=param)
    if policies.previous:
        for param in policies.revised(due, policies.previous):
            for hidden in (True, False):
                yield CoverageTarget(kind.name, hidden, param, changed=True)


def _possible_cases(
    rule: PolicyRule, policies: WindowPolicies, limit: Limit | None
) -> list[tuple[bool, bool, bool]]:
    """The values of `(holds, hidden, changed)` that a task which the rule decides can have."""
    versions = (policies.truth, policies.documents, policies.previous or policies.truth)
    params = [policy.values for policy in versions if rule.name in policy.rules]
    if not params:
        return []
    cases = set()
    for truths in truth_patterns(rule.when, params, limit and limit.comparison):
        # A policy that lacks the rule has no entry in `truths`. The rule never holds under it.
        remaining = iter(truths)
        holds, documented, before = (rule.name in policy.rules and next(remaining) for policy in versions)
        hidden = holds != documented
        cases.add((holds, hidden, False))
        cases.add((holds, hidden, holds != before))
    return sorted(cases)
