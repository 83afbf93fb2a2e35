"""What a task can be drawn to show, and the goals that steer a draft toward it."""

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
from .constraints import ORDERINGS, Goal, Group, Test, comparisons, differ, goal
from .feasibility import patterns
from .local_search import Steering

T = TypeVar("T")

_NEAR_A_LIMIT = 0.7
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
    """The limit that the task is to lie hard by."""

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


def possible_aims(kind: TaskKind, bench: WindowPolicies) -> Iterator[CoverageTarget]:
    """Every aim that is not ruled out on its face. Only drawing tells which of them can be met."""
    if kind.pitch:
        yield CoverageTarget(kind.name, True, bench.truth.profiles[kind.pitch.mechanism].name)
        if bench.previous and bench.previous.profiles != bench.truth.profiles:
            yield CoverageTarget(
                kind.name, True, bench.truth.profiles[kind.pitch.mechanism].name, changed=True
            )
        return
    yield CoverageTarget(kind.name, False)
    actions = actions_of(kind)
    for rule in (rule for rule in bench.rules if any(action in actions for action in rule.actions)):
        for limit in (None, *(limit for limit in bench.limits if limit.rule.name == rule.name)):
            for holds, hidden, changed in _conceivable(rule, bench, limit):
                yield CoverageTarget(kind.name, hidden, rule.name, rule, holds, changed, limit)
    if kind.answer:
        for param in bench.revised(kind.answer, bench.documents):
            yield CoverageTarget(kind.name, True, param)
        for param in bench.revised(kind.answer, bench.previous) if bench.previous else ():
            yield from (CoverageTarget(kind.name, hidden, param, changed=True) for hidden in (True, False))


def _conceivable(
    rule: PolicyRule, bench: WindowPolicies, limit: Limit | None
) -> list[tuple[bool, bool, bool]]:
    """Whether the rule holds, and whether it does otherwise in the documents and in the window before."""
    policies = (bench.truth, bench.documents, bench.previous or bench.truth)
    present = [policy for policy in policies if rule.name in policy.rules]
    found = set()
    for truths in (
        patterns(rule.when, [p.values for p in present], limit and limit.comparison) if present else ()
    ):
        values = iter(truths)
        holds, documented, before = (rule.name in policy.rules and next(values) for policy in policies)
        found |= {(holds, holds != documented, False), (holds, holds != documented, holds != before)}
    return sorted(found)


class ConstraintBuilder:
    """Steers drafts toward aims, in one window.

    A call is taken as a term over the draft's arguments, and put into a rule's condition in place of the
    action's parameters. The result reads only the draft, so it follows every cell that is changed.
    """

    def __init__(self, bench: WindowPolicies, actions: dict[str, ServeAction], stream: Random) -> None:
        self._bench, self._actions, self._stream = bench, actions, stream
        self._made: dict[tuple[object, ...], object] = {}

    def steer(self, steering: Steering, kind: TaskKind, aim: CoverageTarget) -> bool:
        """Whether the goals that the aim cannot do without were met. The task must still be judged."""
        lines = self._lines(kind, steering.values)
        focus = self._focus(lines, aim.rule) if aim.rule else None
        if aim.rule and not (focus and self._show(steering, aim, aim.rule, focus[-1])):
            return False
        if aim.component and not aim.rule and kind.answer:
            self._tell_apart(steering, kind, aim)
        for call in focus[:-1] if focus else ():
            self._block(steering, call)
        for call in (call for line in lines for call in line if not (focus and call is focus[-1])):
            self._keep_quiet(steering, call, aim)
        return True

    def can_hold(
        self, steering: Steering, kind: TaskKind, rule: PolicyRule, policy: Policy, first: bool
    ) -> bool:
        """Make a rule hold for some call of a draft; with `first`, as the first rule that does."""
        focus = self._focus(self._lines(kind, steering.values), rule)
        if not focus or not steering.force(self._rule(focus[-1], rule, policy, True)):
            return False
        earlier = self._around(focus[-1], rule)[0] if first else ()
        return all(steering.force(self._rule(focus[-1], other, policy, False)) for other in earlier)

    def _show(self, steering: Steering, aim: CoverageTarget, rule: PolicyRule, call: Host) -> bool:
        bench = self._bench
        wanted = [(bench.truth, aim.holds), (bench.documents, aim.holds != aim.hidden)]
        wanted += [(bench.previous, not aim.holds)] if aim.changed and bench.previous else []
        earlier, later = self._around(call, rule)
        goals = [self._rule(call, rule, policy, value) for policy, value in wanted]
        if limit := aim.limit:
            goals.insert(0, self._once((call, limit), lambda: differ(*self._close(call, *limit.either_way))))
        elif not any(value for _, value in wanted):
            # A near miss: the rule is made to hold, and then one part of its condition to fail.
            steering.visit(
                self._rule(
                    call, rule, bench.truth if rule.name in bench.truth.rules else bench.documents, True
                )
            )
        goals += (self._rule(call, other, policy, False) for other in earlier for policy, _ in wanted)
        if not all(map(steering.force, goals)):
            return False
        if not rule.verdict:
            self._block(steering, call, later)
        steering.force(self._guards(call))
        for other in later if rule.verdict else ():
            for policy in (policy for policy, value in wanted if not value):
                steering.force(self._rule(call, other, policy, False))
        self._approach(steering, aim, rule, call)
        return True

    def _approach(self, steering: Steering, aim: CoverageTarget, rule: PolicyRule, call: Host) -> None:
        limits = [aim.limit.comparison] if aim.limit else list(comparisons(rule.when))
        if aim.limit or (limits and self._stream.random() < _NEAR_A_LIMIT):
            chosen = self._stream.choice(limits)
            sides = self._once(
                (call, chosen), lambda: [Test(self._close(call, chosen)[0], side) for side in (True, False)]
            )
            side = sides[not sides[0].met(steering.values)]
            steering.approach(side, hard_by=aim.limit is not None)
            steering.force(side)

    def _block(self, steering: Steering, call: Host, among: list[PolicyRule] | None = None) -> None:
        """Have a call blocked, if possible by a rule that the truth and the documents agree on."""
        bench = self._bench
        rules = [r for r in (self._on(call) if among is None else among) if r.verdict]
        self._stream.shuffle(rules)
        for policies in ((bench.truth, bench.documents), (bench.truth,), (bench.documents,)):
            for rule in (r for r in rules if all(r.name in policy.rules for policy in policies)):
                if steering.force(Group(True, tuple(self._rule(call, rule, p, True) for p in policies))):
                    return
            rules = [rule for rule in rules if bench.differs(rule, bench.documents)]

    def _keep_quiet(self, steering: Steering, call: Host, aim: CoverageTarget) -> None:
        """Keep other hidden components out of a call, so that they do not decide the task instead."""
        bench = self._bench

        def agreements() -> list[tuple[PolicyRule, Goal]]:
            rules = (rule for rule in self._on(call) if bench.differs(rule, bench.documents))
            policies = (bench.truth, bench.documents)
            return [
                (r, differ(*(self._condition(call, r, p) for p in policies), wanted=False)) for r in rules
            ]

        steering.force(self._guards(call))
        for rule, agreement in self._once((call, bench), agreements):
            if not (aim.hidden and rule is aim.rule):
                steering.force(agreement)

    def _tell_apart(self, steering: Steering, kind: TaskKind, aim: CoverageTarget) -> None:
        """Have one of an answer's tests on a param come out otherwise under the other policy."""
        other = self._bench.previous if aim.changed and self._bench.previous else self._bench.documents

        def goals() -> list[Goal]:
            policies = (self._bench.truth, other)
            tests = (t for t in ir.walk(self._of_draft(kind, kind.answer)) if _tests(t, aim.component, other))
            return [differ(*(ir.substitute(test, policy.terms) for policy in policies)) for test in tests]

        if choices := self._once((aim,), goals):
            steering.force(self._stream.choice(choices))

    def _on(self, call: Host) -> list[PolicyRule]:
        return self._once((call,), lambda: [r for r in self._bench.rules if _action(call) in r.actions])

    def _around(self, call: Host, rule: PolicyRule) -> tuple[list[PolicyRule], list[PolicyRule]]:
        rules = self._on(call)
        position = [other.name for other in rules].index(rule.name)
        return rules[:position], rules[position + 1 :]

    def _rule(self, call: Host, rule: PolicyRule, policy: Policy, holds: bool) -> Goal:
        return self._once(
            (call, rule, policy, holds), lambda: goal(self._condition(call, rule, policy), holds)
        )

    def _guards(self, call: Host) -> Goal:
        guards = self._actions[_action(call)].guards
        conditions = (guard.condition for guard in guards)
        return self._once(
            (call, guards), lambda: Group(True, tuple(map(goal, self._close(call, *conditions, params={}))))
        )

    def _condition(self, call: Host, rule: PolicyRule, policy: Policy) -> Term:
        return (
            self._close(call, rule.when, params=policy.terms)[0]
            if rule.name in policy.rules
            else Const(False)
        )

    def _close(self, call: Host, *conditions: Term, params: Values | None = None) -> list[Term]:
        """Conditions on an action's parameters, as conditions on the draft. Params are the true ones."""
        names = (parameter.name for parameter in self._actions[_action(call)].parameters)
        meanings = {**(self._bench.truth.terms if params is None else params)}
        meanings |= zip(names, call.arguments[1:], strict=True)
        return [ir.substitute(condition, meanings) for condition in conditions]

    def _focus(self, lines: list[list[Host]], rule: PolicyRule) -> list[Host]:
        """Some call that a rule covers, after the alternatives that come before it."""
        found = [line[: n + 1] for line in lines for n, c in enumerate(line) if _action(c) in rule.actions]
        return self._stream.choice(found) if found else []

    def _lines(self, kind: TaskKind, values: Values) -> list[list[Host]]:
        """The calls that a draft asks for, and then those that it asks about, a line each."""
        try:
            request = self._items(self._of_draft(kind, kind.request), values)
            lines = [
                [call for item in self._items(line, values) for call in self._calls(item, values)]
                for line in request
            ]
            return lines + [[call] for call in self._calls(self._of_draft(kind, kind.answer), values)]
        except EvaluationError:
            return []

    def _of_draft(self, kind: TaskKind, term: Term | None) -> Term:
        names = [parameter.name for parameter in kind.parameters]
        return self._once((kind, term), lambda: of_row(term or Items(()), names))

    def _items(self, items: Term, values: Values) -> list[Term]:
        if not isinstance(items, Each):
            return list(items.items) if isinstance(items, Items) else []
        return [item for item, condition in self._unrolled(items, values) if self._value(condition)(values)]

    def _calls(self, term: Term, values: Values) -> Iterator[Host]:
        if isinstance(term, Host) and term.function == "call":
            yield term
        elif isinstance(term, If) and isinstance(term.then, Host) and term.then.function == "call":
            yield from self._calls(
                term.then if self._value(term.condition)(values) else term.otherwise, values
            )
        elif isinstance(term, Each):
            for part in (term.source, *itertools.chain.from_iterable(self._unrolled(term, values))):
                yield from self._calls(part, values)
        else:
            for child in self._once((term, Host), lambda: list(filter(_has_call, ir.children(term)))):
                yield from self._calls(child, values)

    def _unrolled(self, each: Each, values: Values) -> list[tuple[Term, Term]]:
        """A comprehension's item and condition, for each position of its source."""

        def at(position: int) -> tuple[Term, Term]:
            meanings = {each.variable: Apply("[]", (each.source, Const(position)))}
            return ir.substitute(each.item, meanings), ir.substitute(each.condition or Const(True), meanings)

        made: list[tuple[Term, Term]] = self._once((each, Each), list)
        count = len(self._value(each.source)(values))
        made += map(at, range(len(made), count))
        return made[:count]

    def _value(self, term: Term) -> Evaluator:
        return self._once((term, evaluator), lambda: evaluator(term))

    def _once(self, parts: tuple[object, ...], make: Callable[[], T]) -> T:
        """Remembers what is made from some objects. They count by identity, since hashing a term is slow."""
        key = tuple(map(id, parts))
        if key not in self._made:
            self._made[key] = make(), parts
        return self._made[key][0]  # type: ignore


def _action(call: Host) -> str:
    name = call.arguments[0]
    assert isinstance(name, Const)
    return str(name.value)


def _has_call(term: Term) -> bool:
    return any(isinstance(inner, Host) for inner in ir.walk(term))


def _tests(term: Term, param: str, policy: Policy) -> bool:
    """Whether a term is a test that reads a param, and otherwise only the draft."""
    if not isinstance(term, Apply) or term.operator not in (*ORDERINGS, "in", "==", "!=") or _has_call(term):
        return False
    read = ir.variables(term)
    return param in read and all(name == SELF or name in policy.terms for name in read)
