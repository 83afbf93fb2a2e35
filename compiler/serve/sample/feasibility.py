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
_EPSILON = Decimal("1e-9")


def truth_patterns(condition: Term, policies: Sequence[Values], pivot: Term | None = None) -> set[Truths]:
    """What a condition may come to under these values of the params. Nothing possible is left out.

    With a `pivot`, only where that test alone settles the condition under the first policy.
    """
    atoms = list(dict.fromkeys(_atoms(condition)))
    combinations = itertools.product(*(_atom_truths(atom, policies) for atom in atoms))
    found: set[Truths] = set()
    for count, combination in enumerate(combinations):
        if count == _MAX_COMBINATIONS:
            return set(itertools.product((True, False), repeat=len(policies)))
        settled = [dict(zip(atoms, truths, strict=True)) for truths in zip(*combination, strict=True)]
        if pivot is None or len({_value(condition, settled[0] | {pivot: v}) for v in (True, False)}) == 2:
            found.add(tuple(_value(condition, each) for each in settled))
    return found


def _atoms(condition: Term) -> Iterator[Term]:
    if isinstance(condition, Apply) and condition.operator in ("and", "or", "not"):
        for operand in condition.arguments:
            yield from _atoms(operand)
    else:
        yield condition


def _value(condition: Term, settled: Mapping[Term, bool]) -> bool:
    if isinstance(condition, Apply) and condition.operator in ("and", "or", "not"):
        values = [_value(operand, settled) for operand in condition.arguments]
        return {"and": all(values), "or": any(values), "not": not values[0]}[condition.operator]
    return settled[condition]


def _atom_truths(atom: Term, policies: Sequence[Values]) -> set[Truths]:
    def reads_only_params(term: Term) -> bool:
        return all(name in policies[0] for name in ir.variables(term))

    def reads_no_params(term: Term) -> bool:
        return not any(name in policies[0] for name in ir.variables(term))

    try:
        if reads_only_params(atom):
            return {tuple(map(evaluator(atom), policies))}
        if isinstance(atom, Apply) and atom.operator in (*ORDERINGS, "in", "==", "!="):
            left, right = atom.arguments
            if reads_only_params(right) and reads_no_params(left):
                return _truths_against_limits(atom.operator, list(map(evaluator(right), policies)), 1)
            if reads_only_params(left) and reads_no_params(right) and atom.operator != "in":
                return _truths_against_limits(atom.operator, list(map(evaluator(left), policies)), -1)
    except EvaluationError:
        pass
    read = [[values.get(name) for name in ir.variables(atom)] for values in policies]
    every = itertools.product((True, False), repeat=len(policies))
    return {truths for truths in every if all(truths[read.index(r)] == truths[n] for n, r in enumerate(read))}


def _truths_against_limits(operator: str, limits: list[Any], order: int) -> set[Truths]:
    """One unknown value against each policy's limit. Only values at and beside the limits need be tried."""
    if operator in ORDERINGS:
        trials = [limit + step for limit in limits for step in (-_EPSILON, 0, _EPSILON)]
    else:
        trials = [None, *(itertools.chain(*limits) if operator == "in" else limits)]
    compare = EXACT.operators[operator]
    return {tuple(compare(*(trial, limit)[::order]) for limit in limits) for trial in trials}
