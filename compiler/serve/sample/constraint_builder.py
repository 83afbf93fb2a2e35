"""Turns a coverage target into constraints on the cells of a candidate."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from ...language import ir
from ...language.evaluate import EvaluationError
from ...language.ir import Apply, Const, Host, Items, Term
from ...tables.schema import SELF
from ..episode import PolicyRule, TaskKind
from ..world.labeling import WindowPolicies, comparisons
from ..world.outcome import Referee
from ..world.policy import Policy
from .call_terms import CallTerms, IdentityCache, action_of, has_call
from .constraints import Junction, TaskConstraint, differ, to_atom, to_constraint
from .feasibility import TESTS
from .local_search import LocalSearch
from .ordered_lines import OrderedLines
from .targets import CoverageTarget

_NEAR_LIMIT_PROBABILITY = 0.7
"""How often a task that shows a rule with a numeric limit is brought near it."""


class _RulePlan(NamedTuple):
    """The constraints by which a call shows a rule, in the order in which they are forced."""

    near_miss: TaskConstraint | None
    """That a rule which is to fail holds. It is met first, so that only one part of the condition fails."""
    essential: list[TaskConstraint]
    helpful: list[TaskConstraint]


class ConstraintBuilder:
    """Applies targets to the candidates of one window."""

    def __init__(
        self, policies: WindowPolicies, rival: Policy, referee: Referee, terms: CallTerms, stream: Random
    ) -> None:
        self._policies, self._rival, self._terms, self._stream = policies, rival, terms, stream
        every = (policies.truth, policies.documents, policies.previous or policies.truth, rival)
        self._ordered = OrderedLines(referee, every)
        self._cached = IdentityCache().get

    def apply(self, search: LocalSearch, kind: TaskKind, target: CoverageTarget) -> bool:
        """Change a candidate to meet a target. False if an essential constraint could not be met.

        The other constraints only improve the odds, so the task must still be labelled.
        """
        lines = self._lines(kind, search)
        chosen = None
        if target.rule:
            alternatives = self._pick_call(lines, target.rule)
            if not alternatives:
                return False
            *earlier, chosen = alternatives
            if not self._exercise_rule(search, target, target.rule, chosen):
                return False
            # An alternative is only considered when those before it are blocked.
            for call in earlier:
                self._block(search, call)
        elif target.component:
            self._separate_arguments(search, lines, target)
            if kind.answer:
                self._separate_answers(search, kind, target)
        for call in itertools.chain.from_iterable(lines):
            if call is not chosen:
                self._isolate(search, call, target)
        return True

    def can_hold(
        self, search: LocalSearch, kind: TaskKind, rule: PolicyRule, policy: Policy, first: bool
    ) -> bool:
        """Make a rule hold for some call of a candidate; with `first`, as the first rule that does."""
        alternatives = self._pick_call(self._lines(kind, search), rule)
        if not alternatives:
            return False
        call = alternatives[-1]
        if not search.force(self._rule_constraint(call, rule, policy, True)):
            return False
        if not first:
            return True
        earlier, _ = self._rules_around(call, rule)
        return all(search.force(self._rule_constraint(call, other, policy, False)) for other in earlier)

    def _exercise_rule(
        self, search: LocalSearch, target: CoverageTarget, rule: PolicyRule, call: Host
    ) -> bool:
        """Give the rule the value that the target needs under each policy, with no earlier rule holding."""
        plan = self._cached((call, target), lambda: self._rule_plan(target, rule, call))
        if plan.near_miss:
            search.visit(plan.near_miss)
        if not all(map(search.force, plan.essential)):
            return False
        if not rule.verdict:
            # A rule that allows only makes a difference where a later one would have refused.
            _, later = self._rules_around(call, rule)
            self._block(search, call, later)
        for constraint in plan.helpful:
            search.force(constraint)
        self._move_near_limit(search, target, rule, call)
        return True

    def _rule_plan(self, target: CoverageTarget, rule: PolicyRule, call: Host) -> _RulePlan:
        policies = self._policies
        wanted = [(policies.truth, target.holds), (policies.documents, target.holds != target.hidden)]
        if target.changed and policies.previous:
            wanted.append((policies.previous, not target.holds))
        if target.rival_hidden is not None:
            documented = target.holds != target.hidden
            wanted.append((self._rival, documented != target.rival_hidden))
        earlier, later = self._rules_around(call, rule)

        essential = [self._rule_constraint(call, rule, policy, holds) for policy, holds in wanted]
        near_miss = None
        if target.limit:
            # The rest of the rule's condition must leave the decision to this one comparison.
            essential.insert(0, differ(*(self._bind(call, each) for each in target.limit.either_way)))
        elif not any(holds for _, holds in wanted):
            with_rule = policies.truth if rule.name in policies.truth.rules else policies.documents
            near_miss = self._rule_constraint(call, rule, with_rule, True)
        for other in earlier:
            essential += (self._rule_constraint(call, other, policy, False) for policy, _ in wanted)

        helpful = [self._guard_constraint(call)]
        if rule.verdict:
            # Under a policy where this rule does not refuse, no later one should.
            for other, (policy, holds) in itertools.product(later, wanted):
                if not holds:
                    helpful.append(self._rule_constraint(call, other, policy, False))
        return _RulePlan(near_miss, list(dict.fromkeys(essential)), helpful)

    def _move_near_limit(
        self, search: LocalSearch, target: CoverageTarget, rule: PolicyRule, call: Host
    ) -> None:
        """Move a call near one of the rule's thresholds, on the side where it already is."""
        if target.limit:
            limits = [target.limit.comparison]
        else:
            limits = list(comparisons(rule.when))
            if not limits or self._stream.random() >= _NEAR_LIMIT_PROBABILITY:
                return
        comparison = self._stream.choice(limits)
        bound = self._cached((call, comparison), lambda: self._bind(call, comparison))
        holds, fails = to_atom(bound, True), to_atom(bound, False)
        side = holds if holds.met(search.values) else fails
        search.approach(side, closest=target.limit is not None)
        search.force(side)

    def _block(self, search: LocalSearch, call: Host, among: list[PolicyRule] | None = None) -> None:
        """Have a call blocked, if possible by a rule that the truth and the documents agree on."""
        truth, documents = self._policies.truth, self._policies.documents
        if among is None:
            among = self._rules_on(call)
        rules = [rule for rule in among if rule.verdict]
        self._stream.shuffle(rules)
        for policies in ((truth, documents), (truth,), (documents,)):
            for rule in rules:
                if not all(rule.name in policy.rules for policy in policies):
                    continue
                holds = tuple(self._rule_constraint(call, rule, policy, True) for policy in policies)
                if search.force(Junction(every=True, constraints=holds)):
                    return
            # A rule that is the same in both policies would fail again under either one.
            rules = [rule for rule in rules if self._policies.differs(rule, documents)]

    def _isolate(self, search: LocalSearch, call: Host, target: CoverageTarget) -> None:
        """Keep other hidden components out of a call, so that they do not decide the task instead."""
        search.force(self._guard_constraint(call))
        for rule, constraint in self._agreements(call, self._policies.truth):
            if not (target.hidden and rule is target.rule):
                search.force(constraint)
        if target.rival_hidden is False:
            for _, constraint in self._agreements(call, self._rival):
                search.force(constraint)

    def _agreements(self, call: Host, policy: Policy) -> list[tuple[PolicyRule, TaskConstraint]]:
        """For each rule that a policy has otherwise than the documents: that both agree on a call."""

        def build() -> Iterator[tuple[PolicyRule, TaskConstraint]]:
            for rule in self._rules_on(call):
                actual = self._condition(call, rule, policy)
                documented = self._condition(call, rule, self._policies.documents)
                if actual != documented:
                    yield rule, differ(actual, documented, wanted=False)

        return self._cached((call, policy), lambda: list(build()))

    def _other_policy(self, target: CoverageTarget) -> Policy:
        """The policy that a target's task is to tell from the truth."""
        if target.changed and self._policies.previous:
            return self._policies.previous
        return self._policies.documents

    def _separate_arguments(
        self, search: LocalSearch, lines: list[list[Host]], target: CoverageTarget
    ) -> None:
        """Have a call allowed, with an argument that a param makes different under the other policy."""
        truth, other = self._policies.truth, self._other_policy(target)
        calls = [call for line in lines for call in line if target.component in ir.variables(call)]
        if not calls:
            return
        call = self._stream.choice(calls)

        def difference() -> TaskConstraint:
            arguments = Items(call.arguments)
            sides = tuple(ir.substitute(arguments, policy.terms) for policy in (truth, other))
            return to_constraint(Apply("!=", sides))

        search.force(self._cached((call, other), difference))
        for rule in self._rules_on(call):
            if rule.verdict:
                search.force(self._rule_constraint(call, rule, truth, False))

    def _separate_answers(self, search: LocalSearch, kind: TaskKind, target: CoverageTarget) -> None:
        """Make one of an answer's tests on a param come out differently under the other policy."""
        truth, other = self._policies.truth, self._other_policy(target)

        def disagreements() -> list[TaskConstraint]:
            terms = ir.walk(self._terms.over_arguments(kind, kind.answer))
            tests = [term for term in terms if _is_param_test(term, target.component, other)]
            return [differ(ir.substitute(t, truth.terms), ir.substitute(t, other.terms)) for t in tests]

        choices = self._cached((target,), disagreements)
        if choices:
            search.force(self._stream.choice(choices))

    def _rules_on(self, call: Host) -> list[PolicyRule]:
        return self._cached(
            (call,), lambda: [r for r in self._policies.rules if action_of(call) in r.actions]
        )

    def _rules_around(self, call: Host, rule: PolicyRule) -> tuple[list[PolicyRule], list[PolicyRule]]:
        """The rules on a call's action that come before a rule, and those that come after it."""
        rules = self._rules_on(call)
        position = [other.name for other in rules].index(rule.name)
        return rules[:position], rules[position + 1 :]

    def _rule_constraint(self, call: Host, rule: PolicyRule, policy: Policy, holds: bool) -> TaskConstraint:
        return self._cached(
            (call, rule, policy, holds), lambda: to_constraint(self._condition(call, rule, policy), holds)
        )

    def _guard_constraint(self, call: Host) -> TaskConstraint:
        """That a call meets its action's `require` lines."""

        def build() -> TaskConstraint:
            guards = self._terms.actions[action_of(call)].guards
            conditions = (self._bind(call, guard.condition) for guard in guards)
            return Junction(every=True, constraints=tuple(map(to_constraint, conditions)))

        return self._cached((call, "guards"), build)

    def _condition(self, call: Host, rule: PolicyRule, policy: Policy) -> Term:
        if rule.name not in policy.rules:
            return Const(False)
        return self._bind(call, policy.rules[rule.name].when, policy)

    def _bind(self, call: Host, condition: Term, policy: Policy | None = None) -> Term:
        """`policy` defaults to the truth."""
        policy = policy or self._policies.truth
        return self._terms.bind(call, condition, policy.terms, self._ordered.under(policy))

    def _pick_call(self, lines: list[list[Host]], rule: PolicyRule) -> list[Host]:
        """A random call that the rule covers, last in a list of the alternatives up to it. Empty if none."""
        options = [
            line[: position + 1]
            for line in lines
            for position, call in enumerate(line)
            if action_of(call) in rule.actions
        ]
        return self._stream.choice(options) if options else []

    def _lines(self, kind: TaskKind, search: LocalSearch) -> list[list[Host]]:
        """The calls that a candidate asks for, and then those that it asks about, a line each."""
        if kind.ordered:
            search.values = {**search.values, **self._ordered.values(kind, search.values)}
        try:
            return self._terms.lines(kind, search.values)
        except EvaluationError:
            return []


def _is_param_test(term: Term, param: str, policy: Policy) -> bool:
    """Whether a term is a test that reads a param, and otherwise only the candidate."""
    if not isinstance(term, Apply) or term.operator not in TESTS or has_call(term):
        return False
    read = ir.variables(term)
    return param in read and all(name == SELF or name in policy.terms for name in read)
