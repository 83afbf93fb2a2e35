"""In which combinations a rule can hold under several policies at once, as far as logic alone can tell.

Nothing is above 650 without being above 500. Knowing so spares the sampler a search that would only fail.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from ...language import ir
from ...language.evaluate import EXACT, EvaluationError, Values, evaluator
from ...language.ir import Apply, Term
from .constraints import ORDERINGS

Truths = tuple[bool, ...]
"""A truth value for each policy."""

_MAX_COMBINATIONS = 2_000
_HAIR = Decimal("1e-9")


def patterns(condition: Term, policies: Sequence[Values], pivot: Term | None = None) -> set[Truths]:
    """What a condition may come to under these values of the params. Nothing possible is left out.

    With a `pivot`, only where that test alone settles the condition under the first policy.
    """
    tests = list(dict.fromkeys(_tests(condition)))
    combinations = itertools.product(*(_truths(test, policies) for test in tests))
    found: set[Truths] = set()
    for count, combination in enumerate(combinations):
        if count == _MAX_COMBINATIONS:
            return set(itertools.product((True, False), repeat=len(policies)))
        settled = [dict(zip(tests, truths, strict=True)) for truths in zip(*combination, strict=True)]
        if pivot is None or len({_value(condition, settled[0] | {pivot: v}) for v in (True, False)}) == 2:
            found.add(tuple(_value(condition, each) for each in settled))
    return found


def _tests(condition: Term) -> Iterator[Term]:
    if isinstance(condition, Apply) and condition.operator in ("and", "or", "not"):
        for operand in condition.arguments:
            yield from _tests(operand)
    else:
        yield condition


def _value(condition: Term, settled: Mapping[Term, bool]) -> bool:
    if isinstance(condition, Apply) and condition.operator in ("and", "or", "not"):
        values = [_value(operand, settled) for operand in condition.arguments]
        return {"and": all(values), "or": any(values), "not": not values[0]}[condition.operator]
    return settled[condition]


def _truths(test: Term, policies: Sequence[Values]) -> set[Truths]:
    def of_params(term: Term) -> bool:
        return all(name in policies[0] for name in ir.variables(term))

    def free_of_params(term: Term) -> bool:
        return not any(name in policies[0] for name in ir.variables(term))

    try:
        if of_params(test):
            return {tuple(map(evaluator(test), policies))}
        if isinstance(test, Apply) and test.operator in (*ORDERINGS, "in", "==", "!="):
            left, right = test.arguments
            if of_params(right) and free_of_params(left):
                return _against(test.operator, list(map(evaluator(right), policies)), 1)
            if of_params(left) and free_of_params(right) and test.operator != "in":
                return _against(test.operator, list(map(evaluator(left), policies)), -1)
    except EvaluationError:
        pass
    read = [[values.get(name) for name in ir.variables(test)] for values in policies]
    every = itertools.product((True, False), repeat=len(policies))
    return {truths for truths in every if all(truths[read.index(r)] == truths[n] for n, r in enumerate(read))}


def _against(operator: str, limits: list[Any], order: int) -> set[Truths]:
    """One unknown value against each policy's limit. Only values at and beside the limits need be tried."""
    if operator in ORDERINGS:
        trials = [limit + step for limit in limits for step in (-_HAIR, 0, _HAIR)]
    else:
        trials = [None, *(itertools.chain(*limits) if operator == "in" else limits)]
    compare = EXACT.operators[operator]
    return {tuple(compare(*(trial, limit)[::order]) for limit in limits) for trial in trials}
