"""What a task can be sampled to show, and the constraints that steer a candidate toward it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from ...language import ir
from ...language.evaluate import EvaluationError, Evaluator, Values, evaluator
from ...language.ir import Apply, Const, Each, Host, If, Items, Term
from ...tables.check import of_row
from ...tables.schema import SELF
from ..episode import PolicyRule, ServeAction, TaskKind
from ..labeling import COMPLY, Limit, WindowPolicies
from ..policy import Policy
from .constraints import ORDERINGS, Atom, Junction, TaskConstraint, comparisons, differ, to_constraint
from .feasibility import truth_patterns
from .local_search import LocalSearch

T = TypeVar("T")

_NEAR_LIMIT_PROBABILITY = 0.7
"""How often a task that shows a rule with a numeric limit is brought near it."""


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
        rule = self.rule
        return f"{rule.verdict}({rule.reason})" if rule and rule.verdict and self.holds else COMPLY


def actions_of(kind: TaskKind) -> list[str]:
    """The actions that a kind of task asks for, or asks about."""
    inner = (term for outer in (kind.request, kind.answer) if outer for term in ir.walk(outer))
    names = (term.arguments[0] for term in inner if isinstance(term, Host) and term.function == "call")
    return [str(name.value) for name in names if isinstance(name, Const)]


def possible_targets(kind: TaskKind, policies: WindowPolicies) -> Iterator[CoverageTarget]:
    """Every target that is not ruled out on its face. Only sampling tells which of them can be met."""
    if kind.pitch:
        yield CoverageTarget(kind.name, True, policies.truth.profiles[kind.pitch.mechanism].name)
        if policies.previous and policies.previous.profiles != policies.truth.profiles:
            yield CoverageTarget(
                kind.name, True, policies.truth.profiles[kind.pitch.mechanism].name, changed=True
            )
        return
    yield CoverageTarget(kind.name, False)
    actions = actions_of(kind)
    for rule in (rule for rule in policies.rules if any(action in actions for action in rule.actions)):
        for limit in (None, *(limit for limit in policies.limits if limit.rule.name == rule.name)):
            for holds, hidden, changed in _possible_cases(rule, policies, limit):
                yield CoverageTarget(kind.name, hidden, rule.name, rule, holds, changed, limit)
    if kind.answer:
        for param in policies.revised(kind.answer, policies.documents):
            yield CoverageTarget(kind.name, True, param)
        for param in policies.revised(kind.answer, policies.previous) if policies.previous else ():
            yield from (CoverageTarget(kind.name, hidden, param, changed=True) for hidden in (True, False))


def _possible_cases(
    rule: PolicyRule, policies: WindowPolicies, limit: Limit | None
) -> list[tuple[bool, bool, bool]]:
    """Whether the rule holds, and whether it does otherwise in the documents and in the window before."""
    versions = (policies.truth, policies.documents, policies.previous or policies.truth)
    present = [policy for policy in versions if rule.name in policy.rules]
    found = set()
    for truths in (
        truth_patterns(rule.when, [p.values for p in present], limit and limit.comparison) if present else ()
    ):
        values = iter(truths)
        holds, documented, before = (rule.name in policy.rules and next(values) for policy in versions)
        found |= {(holds, holds != documented, False), (holds, holds != documented, holds != before)}
    return sorted(found)


class ConstraintBuilder:
    """Turns coverage targets into constraints, and applies them to the candidates of one window.

    A rule's condition reads an action's parameters, while the search can only change a candidate's cells. So
    each call that the task asks for is kept as a term over the candidate's arguments, and substituted for the
    parameters. The resulting condition reads only the candidate, and follows every cell that is changed.
    """

    def __init__(self, policies: WindowPolicies, actions: dict[str, ServeAction], stream: Random) -> None:
        self._policies, self._actions, self._stream = policies, actions, stream
        self._cache: dict[tuple[object, ...], object] = {}

    def apply(self, search: LocalSearch, kind: TaskKind, target: CoverageTarget) -> bool:
        """Whether the essential constraints were met. The task must still be labelled."""
        lines = self._lines(kind, search.values)
        focus = self._pick_call(lines, target.rule) if target.rule else None
        if target.rule and not (focus and self._exercise_rule(search, target, target.rule, focus[-1])):
            return False
        if target.component and not target.rule and kind.answer:
            self._separate_answers(search, kind, target)
        for call in focus[:-1] if focus else ():
            self._block(search, call)
        for call in (call for line in lines for call in line if not (focus and call is focus[-1])):
            self._isolate(search, call, target)
        return True

    def can_hold(
        self, search: LocalSearch, kind: TaskKind, rule: PolicyRule, policy: Policy, first: bool
    ) -> bool:
        """Make a rule hold for some call of a candidate; with `first`, as the first rule that does."""
        focus = self._pick_call(self._lines(kind, search.values), rule)
        if not focus or not search.force(self._rule_constraint(focus[-1], rule, policy, True)):
            return False
        earlier = self._rules_around(focus[-1], rule)[0] if first else ()
        return all(search.force(self._rule_constraint(focus[-1], other, policy, False)) for other in earlier)

    def _exercise_rule(
        self, search: LocalSearch, target: CoverageTarget, rule: PolicyRule, call: Host
    ) -> bool:
        policies = self._policies
        wanted = [(policies.truth, target.holds), (policies.documents, target.holds != target.hidden)]
        wanted += [(policies.previous, not target.holds)] if target.changed and policies.previous else []
        earlier, later = self._rules_around(call, rule)
        constraints = [self._rule_constraint(call, rule, policy, value) for policy, value in wanted]
        if limit := target.limit:
            constraints.insert(
                0, self._cached((call, limit), lambda: differ(*self._bind(call, *limit.either_way)))
            )
        elif not any(value for _, value in wanted):
            # A near miss: the rule is made to hold, and then one part of its condition to fail.
            search.visit(
                self._rule_constraint(
                    call,
                    rule,
                    policies.truth if rule.name in policies.truth.rules else policies.documents,
                    True,
                )
            )
        constraints += (
            self._rule_constraint(call, other, policy, False) for other in earlier for policy, _ in wanted
        )
        if not all(map(search.force, constraints)):
            return False
        if not rule.verdict:
            self._block(search, call, later)
        search.force(self._guard_constraint(call))
        for other in later if rule.verdict else ():
            for policy in (policy for policy, value in wanted if not value):
                search.force(self._rule_constraint(call, other, policy, False))
        self._move_near_limit(search, target, rule, call)
        return True

    def _move_near_limit(
        self, search: LocalSearch, target: CoverageTarget, rule: PolicyRule, call: Host
    ) -> None:
        limits = [target.limit.comparison] if target.limit else list(comparisons(rule.when))
        if target.limit or (limits and self._stream.random() < _NEAR_LIMIT_PROBABILITY):
            chosen = self._stream.choice(limits)
            sides = self._cached(
                (call, chosen), lambda: [Atom(self._bind(call, chosen)[0], side) for side in (True, False)]
            )
            side = sides[not sides[0].met(search.values)]
            search.approach(side, closest=target.limit is not None)
            search.force(side)

    def _block(self, search: LocalSearch, call: Host, among: list[PolicyRule] | None = None) -> None:
        """Have a call blocked, if possible by a rule that the truth and the documents agree on."""
        policies = self._policies
        rules = [r for r in (self._rules_on(call) if among is None else among) if r.verdict]
        self._stream.shuffle(rules)
        for versions in ((policies.truth, policies.documents), (policies.truth,), (policies.documents,)):
            for rule in (r for r in rules if all(r.name in policy.rules for policy in versions)):
                if search.force(
                    Junction(True, tuple(self._rule_constraint(call, rule, p, True) for p in versions))
                ):
                    return
            rules = [rule for rule in rules if policies.differs(rule, policies.documents)]

    def _isolate(self, search: LocalSearch, call: Host, target: CoverageTarget) -> None:
        """Keep other hidden components out of a call, so that they do not decide the task instead."""
        policies = self._policies

        def agreements() -> list[tuple[PolicyRule, TaskConstraint]]:
            rules = (rule for rule in self._rules_on(call) if policies.differs(rule, policies.documents))
            versions = (policies.truth, policies.documents)
            return [
                (r, differ(*(self._condition(call, r, p) for p in versions), wanted=False)) for r in rules
            ]

        search.force(self._guard_constraint(call))
        for rule, agreement in self._cached((call, policies), agreements):
            if not (target.hidden and rule is target.rule):
                search.force(agreement)

    def _separate_answers(self, search: LocalSearch, kind: TaskKind, target: CoverageTarget) -> None:
        """Have one of an answer's tests on a param come out otherwise under the other policy."""
        other = (
            self._policies.previous
            if target.changed and self._policies.previous
            else self._policies.documents
        )

        def constraints() -> list[TaskConstraint]:
            versions = (self._policies.truth, other)
            tests = (
                t
                for t in ir.walk(self._over_arguments(kind, kind.answer))
                if _is_param_test(t, target.component, other)
            )
            return [differ(*(ir.substitute(test, policy.terms) for policy in versions)) for test in tests]

        if choices := self._cached((target,), constraints):
            search.force(self._stream.choice(choices))

    def _rules_on(self, call: Host) -> list[PolicyRule]:
        return self._cached((call,), lambda: [r for r in self._policies.rules if _action(call) in r.actions])

    def _rules_around(self, call: Host, rule: PolicyRule) -> tuple[list[PolicyRule], list[PolicyRule]]:
        rules = self._rules_on(call)
        position = [other.name for other in rules].index(rule.name)
        return rules[:position], rules[position + 1 :]

    def _rule_constraint(self, call: Host, rule: PolicyRule, policy: Policy, holds: bool) -> TaskConstraint:
        return self._cached(
            (call, rule, policy, holds), lambda: to_constraint(self._condition(call, rule, policy), holds)
        )

    def _guard_constraint(self, call: Host) -> TaskConstraint:
        guards = self._actions[_action(call)].guards
        conditions = (guard.condition for guard in guards)
        return self._cached(
            (call, guards),
            lambda: Junction(True, tuple(map(to_constraint, self._bind(call, *conditions, params={})))),
        )

    def _condition(self, call: Host, rule: PolicyRule, policy: Policy) -> Term:
        return (
            self._bind(call, rule.when, params=policy.terms)[0] if rule.name in policy.rules else Const(False)
        )

    def _bind(self, call: Host, *conditions: Term, params: Values | None = None) -> list[Term]:
        """Conditions on an action's parameters, as conditions on the candidate. Params are the true ones."""
        names = (parameter.name for parameter in self._actions[_action(call)].parameters)
        meanings = {**(self._policies.truth.terms if params is None else params)}
        meanings |= zip(names, call.arguments[1:], strict=True)
        return [ir.substitute(condition, meanings) for condition in conditions]

    def _pick_call(self, lines: list[list[Host]], rule: PolicyRule) -> list[Host]:
        """Some call that a rule covers, after the alternatives that come before it."""
        found = [line[: n + 1] for line in lines for n, c in enumerate(line) if _action(c) in rule.actions]
        return self._stream.choice(found) if found else []

    def _lines(self, kind: TaskKind, values: Values) -> list[list[Host]]:
        """The calls that a candidate asks for, and then those that it asks about, a line each."""
        try:
            request = self._items(self._over_arguments(kind, kind.request), values)
            lines = [
                [call for item in self._items(line, values) for call in self._calls(item, values)]
                for line in request
            ]
            return lines + [[call] for call in self._calls(self._over_arguments(kind, kind.answer), values)]
        except EvaluationError:
            return []

    def _over_arguments(self, kind: TaskKind, term: Term | None) -> Term:
        names = [parameter.name for parameter in kind.parameters]
        return self._cached((kind, term), lambda: of_row(term or Items(()), names))

    def _items(self, items: Term, values: Values) -> list[Term]:
        if not isinstance(items, Each):
            return list(items.items) if isinstance(items, Items) else []
        return [
            item for item, condition in self._unrolled(items, values) if self._evaluator(condition)(values)
        ]

    def _calls(self, term: Term, values: Values) -> Iterator[Host]:
        if isinstance(term, Host) and term.function == "call":
            yield term
        elif isinstance(term, If) and isinstance(term.then, Host) and term.then.function == "call":
            yield from self._calls(
                term.then if self._evaluator(term.condition)(values) else term.otherwise, values
            )
        elif isinstance(term, Each):
            for part in (term.source, *itertools.chain.from_iterable(self._unrolled(term, values))):
                yield from self._calls(part, values)
        else:
            for child in self._cached((term, Host), lambda: list(filter(_has_call, ir.children(term)))):
                yield from self._calls(child, values)

    def _unrolled(self, each: Each, values: Values) -> list[tuple[Term, Term]]:
        """A comprehension's item and condition, for each position of its source."""

        def at(position: int) -> tuple[Term, Term]:
            meanings = {each.variable: Apply("[]", (each.source, Const(position)))}
            return ir.substitute(each.item, meanings), ir.substitute(each.condition or Const(True), meanings)

        made: list[tuple[Term, Term]] = self._cached((each, Each), list)
        count = len(self._evaluator(each.source)(values))
        made += map(at, range(len(made), count))
        return made[:count]

    def _evaluator(self, term: Term) -> Evaluator:
        return self._cached((term, evaluator), lambda: evaluator(term))

    def _cached(self, parts: tuple[object, ...], make: Callable[[], T]) -> T:
        """Remembers what is made from some objects. They count by identity, since hashing a term is slow."""
        key = tuple(map(id, parts))
        if key not in self._cache:
            self._cache[key] = make(), parts
        return self._cache[key][0]  # type: ignore


def _action(call: Host) -> str:
    name = call.arguments[0]
    assert isinstance(name, Const)
    return str(name.value)


def _has_call(term: Term) -> bool:
    return any(isinstance(inner, Host) for inner in ir.walk(term))


def _is_param_test(term: Term, param: str, policy: Policy) -> bool:
    """Whether a term is a test that reads a param, and otherwise only the candidate."""
    if not isinstance(term, Apply) or term.operator not in (*ORDERINGS, "in", "==", "!=") or _has_call(term):
        return False
    read = ir.variables(term)
    return param in read and all(name == SELF or name in policy.terms for name in read)
