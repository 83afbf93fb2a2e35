"""Coverage targets: what a task can be sampled to show."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial

from ...language import ir
from ...language.ir import Const, Host
from ..episode import PolicyRule, TaskKind
from ..world.labeling import COMPLY, Limit, WindowPolicies
from ..world.policy import Policy
from ..world.workspace import World
from .feasibility import Truths, choices_in, truth_patterns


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
    rival_hidden: bool | None = None
    """Whether the task must be hidden under the rival policy, or must not be. None leaves that open."""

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
    """What `feasibility.py` says of the rules of one world. Every kind of task on an action asks the same."""

    def __init__(self, world: World) -> None:
        self._choices = cache(partial(choices_in, world=world))
        self._known: dict[object, set[Truths]] = {}

    def patterns(
        self, rule: PolicyRule, policies: tuple[Policy, ...], limit: Limit | None = None
    ) -> set[Truths]:
        """The combinations in which a rule can hold under some policies. It fails under one that lacks it."""
        key = rule, policies, limit
        if key not in self._known:
            self._known[key] = set(self._patterns(rule, policies, limit))
        return self._known[key]

    def _patterns(
        self, rule: PolicyRule, policies: tuple[Policy, ...], limit: Limit | None
    ) -> Iterator[Truths]:
        params = [policy.values for policy in policies if rule.name in policy.rules]
        if not params:
            yield (False,) * len(policies)
            return
        choices = self._choices(rule)
        for truths in truth_patterns(rule.when, params, choices, limit and limit.comparison):
            remaining = iter(truths)
            yield tuple(rule.name in policy.rules and next(remaining) for policy in policies)


def possible_targets(
    kind: TaskKind, policies: WindowPolicies, rival: Policy, logic: RuleLogic
) -> Iterator[CoverageTarget]:
    """Every target that logic does not rule out. Only sampling tells which of them can be met."""
    for target in _open_targets(kind, policies, logic):
        yield target
        if target.limit or kind.pitch:
            continue
        for rival_hidden in _possible_rival_labels(target, policies, rival, logic):
            if target.hidden or not rival_hidden:
                yield replace(target, rival_hidden=rival_hidden)


def _possible_rival_labels(
    target: CoverageTarget, policies: WindowPolicies, rival: Policy, logic: RuleLogic
) -> list[bool]:
    """Whether a target's rule can have its documented value under the rival policy, and whether the other."""
    rule = target.rule
    if rule is None or rival.rules.get(rule.name, rule) != rule:
        return [False, True]
    documented = target.holds != target.hidden
    wanted = [(policies.truth, target.holds), (policies.documents, documented)]
    if target.changed and policies.previous:
        wanted.append((policies.previous, not target.holds))
    patterns = logic.patterns(rule, (*(policy for policy, _ in wanted), rival))
    truths = tuple(holds for _, holds in wanted)
    return [hidden for hidden in (False, True) if (*truths, documented != hidden) in patterns]


def _open_targets(kind: TaskKind, policies: WindowPolicies, logic: RuleLogic) -> Iterator[CoverageTarget]:
    """The targets that ask nothing of the rival policy."""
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
            for holds, hidden, changed in _possible_cases(rule, policies, limit, logic):
                yield CoverageTarget(kind.name, hidden, rule.name, rule, holds, changed, limit)
    due = ir.Items(kind.due)
    for param in policies.revised(due, policies.documents):
        yield CoverageTarget(kind.name, hidden=True, component=param)
    if policies.previous:
        for param in policies.revised(due, policies.previous):
            for hidden in (True, False):
                yield CoverageTarget(kind.name, hidden, param, changed=True)


def _possible_cases(
    rule: PolicyRule, policies: WindowPolicies, limit: Limit | None, logic: RuleLogic
) -> list[tuple[bool, bool, bool]]:
    """The values of `(holds, hidden, changed)` that a task which the rule decides can have."""
    versions = (policies.truth, policies.documents, policies.previous or policies.truth)
    if not any(rule.name in policy.rules for policy in versions):
        return []
    cases = set()
    for holds, documented, before in logic.patterns(rule, versions, limit):
        hidden = holds != documented
        cases.add((holds, hidden, False))
        cases.add((holds, hidden, holds != before))
    return sorted(cases)
