"""In which combinations a rule can hold under several policies at once, as far as logic alone can tell.

Nothing is above 650 without being above 500, and no choice is in none of some lists that together have all
its words. Knowing so spares the sampler a search that would only fail.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeGuard

from ...language import ir
from ...language.evaluate import EXACT, EvaluationError, Values, evaluator
from ...language.ir import Apply, Term
from ...tables.schema import Kind
from ..episode import PolicyRule
from ..world.labeling import CONNECTIVES, ORDERINGS, atoms
from ..world.workspace import World

Truths = tuple[bool, ...]
"""A truth value for each policy."""

Choices = Mapping[Term, Sequence[str]]
"""The values that some terms are known to be among."""

TESTS = (*ORDERINGS, "in", "==", "!=")
_MAX_COMBINATIONS = 2_000
_EPSILON = Decimal("1e-9")
_ANY_OTHER = object()
"""Represents every value that no policy names."""


def truth_patterns(
    condition: Term, policies: Sequence[Values], choices: Choices, pivot: Term | None = None
) -> set[Truths]:
    """The combinations of values that a condition can have, one value for each policy's params.

    The result may include impossible combinations, but leaves out no possible one. With a `pivot`, it has
    only those in which that atom alone decides the condition under the first policy.
    """
    parts = list(dict.fromkeys(atoms(condition)))
    combinations = itertools.product(*(_atom_truths(atom, policies, choices) for atom in parts))
    found: set[Truths] = set()
    for count, combination in enumerate(combinations):
        if count == _MAX_COMBINATIONS:
            return _all_truths(len(policies))
        by_policy = [dict(zip(parts, truths, strict=True)) for truths in zip(*combination, strict=True)]
        if pivot is None or _decides(pivot, condition, by_policy[0]):
            found.add(tuple(_value(condition, assignment) for assignment in by_policy))
    return found


def can_have(first: Term, first_value: bool, second: Term, second_value: bool) -> bool:
    """Whether two atoms can have these values at once. In doubt, they can."""
    if first == second:
        return first_value == second_value
    if not (_tests_constant(first) and _tests_constant(second)) or first.arguments[0] != second.arguments[0]:
        return True
    try:
        tests = [(EXACT.operators[t.operator], evaluator(t.arguments[1])({})) for t in (first, second)]
    except EvaluationError:
        return True
    limits = [limit for _, limit in tests]
    if all(type(limit) in (int, Decimal) for limit in limits):
        trials = [limit + step for limit in limits for step in (-_EPSILON, 0, _EPSILON)]
    elif first.operator in ORDERINGS or second.operator in ORDERINGS:
        return True
    else:
        named = (limit if isinstance(limit, list) else [limit] for limit in limits)
        trials = [_ANY_OTHER, *limits, *itertools.chain(*named)]
    return any(
        [test(trial, limit) for test, limit in tests] == [first_value, second_value] for trial in trials
    )


def _applies(term: Term, operators: Sequence[str]) -> TypeGuard[Apply]:
    return isinstance(term, Apply) and term.operator in operators


def _tests_constant(atom: Term) -> TypeGuard[Apply]:
    return _applies(atom, TESTS) and not ir.variables(atom.arguments[1])


def _all_truths(count: int) -> set[Truths]:
    return set(itertools.product((True, False), repeat=count))


def _decides(atom: Term, condition: Term, assignment: dict[Term, bool]) -> bool:
    return _value(condition, assignment | {atom: True}) != _value(condition, assignment | {atom: False})


def _value(condition: Term, assignment: Mapping[Term, bool]) -> bool:
    if _applies(condition, CONNECTIVES):
        values = [_value(operand, assignment) for operand in condition.arguments]
        return {"and": all(values), "or": any(values), "not": not values[0]}[condition.operator]
    return assignment[condition]


def _atom_truths(atom: Term, policies: Sequence[Values], choices: Choices) -> set[Truths]:
    """The combinations of values that one atom can have under the policies."""

    def reads_only_params(term: Term) -> bool:
        return all(name in policies[0] for name in ir.variables(term))

    def reads_no_params(term: Term) -> bool:
        return not any(name in policies[0] for name in ir.variables(term))

    try:
        if reads_only_params(atom):
            return {tuple(map(evaluator(atom), policies))}
        if _applies(atom, TESTS):
            left, right = atom.arguments
            compare = EXACT.operators[atom.operator]
            if reads_only_params(right) and reads_no_params(left):
                limits = list(map(evaluator(right), policies))
                trials = choices.get(left) or _trials(atom.operator, limits)
                return {tuple(compare(trial, limit) for limit in limits) for trial in trials}
            if reads_only_params(left) and reads_no_params(right) and atom.operator != "in":
                limits = list(map(evaluator(left), policies))
                trials = choices.get(right) or _trials(atom.operator, limits)
                return {tuple(compare(limit, trial) for limit in limits) for trial in trials}
            for test, flag in ((left, right), (right, left)):
                # As in `(x in banned) != reversed`, a param may say which way a test counts.
                is_test = _applies(test, TESTS + CONNECTIVES)
                if atom.operator in ("==", "!=") and is_test and reads_only_params(flag):
                    flags = list(map(evaluator(flag), policies))
                    patterns = truth_patterns(test, policies, choices)
                    return {tuple(map(compare, each, flags)) for each in patterns}
    except EvaluationError:
        pass
    # All that is known of any other atom is that policies with the same params agree on it.
    params = [[values.get(name) for name in ir.variables(atom)] for values in policies]
    first_alike = [params.index(each) for each in params]
    return {
        truths
        for truths in _all_truths(len(policies))
        if all(truths[n] == truths[alike] for n, alike in enumerate(first_alike))
    }


def _trials(operator: str, limits: list[Any]) -> list[Any]:
    """The values to try for an unknown against each policy's limit: only those at and beside the limits."""
    if operator in ORDERINGS:
        return [limit + step for limit in limits for step in (-_EPSILON, 0, _EPSILON)]
    if operator == "in":
        return [_ANY_OTHER, *itertools.chain(*limits)]
    return [_ANY_OTHER, *limits]


def choices_in(rule: PolicyRule, world: World) -> Choices:
    """The words of each parameter and field in a rule's condition that is a choice."""

    def kind_of(term: Term, action: str) -> Kind | None:
        if isinstance(term, ir.Var):
            return next((p.kind for p in world.parameters(action) if p.name == term.name), None)
        if isinstance(term, ir.Get) and (row := kind_of(term.row, action)) and row.table:
            return world.schema.fields[row.table][term.field].kind
        return None

    choices = {}
    for term in ir.walk(rule.when):
        kinds = [kind_of(term, action) for action in rule.actions]
        choice_kinds = [kind for kind in kinds if kind and kind.members and not kind.optional]
        if choice_kinds == kinds:
            choices[term] = [word for kind in choice_kinds for word in kind.members]
    return choices
