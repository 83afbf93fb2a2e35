"""What a rule that the documents lack might read, and what it might say. Both follow from the handbook."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....compiler.language import ir
from ....compiler.tables.schema import Kind
from ..request_data import Handbook
from .evidence import CallTerm
from .trials import ALLOWED, CallOutcome, possible_outcomes

_MAX_DEPTH = 3
_EXCEPTIONS = 0.25
"""The share of new rules that allow what the documents refuse."""


class Feature(NamedTuple):
    """Something to test of a call. `weight` is how likely a rule is to test it."""

    column: CallTerm
    weight: float


class RuleSpace:
    """The rules that the scientist can think of for one action."""

    def __init__(self, handbook: Handbook, action: str) -> None:
        self._visible, self._world = handbook.visible, handbook.referee.world
        self._action = action
        self._read = {rule.name: set(ir.walk(rule.when)) for rule in self._visible.rules}

    @cached_property
    def features(self) -> list[Feature]:
        """The arguments, and the fields of their rows. Those that are near, or documented, come first."""
        documented = set().union(*self._read.values())
        features = []
        for parameter in self._world.actions[self._action].parameters:
            for column, depth in self._columns(ir.Var(parameter.name), parameter.kind, 0):
                weight = 0.6 ** max(depth, 1)
                features.append(Feature(column, 2 * weight if column.term in documented else weight))
        return sorted(features, key=lambda feature: -feature.weight)

    def _columns(self, term: ir.Term, kind: Kind, depth: int) -> Iterator[tuple[CallTerm, int]]:
        if kind.name in ("integer", "decimal"):
            yield CallTerm(term, is_coded=False), depth
        elif kind.name in ("choice", "flag"):
            yield CallTerm(term, is_coded=True), depth
        elif kind.table and depth < _MAX_DEPTH:
            for field in self._world.schema.tables[kind.table].fields:
                yield from self._columns(ir.Get(term, field.name), field.kind, depth + 1)
        elif kind.item and depth < 2:
            yield CallTerm(ir.Apply("count", (term,)), is_coded=False), depth + 2
            yield from self._over_items(term, kind.item, depth + 1)

    def _over_items(self, items: ir.Term, kind: Kind, depth: int) -> Iterator[tuple[CallTerm, int]]:
        """The sum of each number of a list's items, and whether any item has each flag."""
        for column, _ in self._columns(ir.Var("each item"), kind, _MAX_DEPTH - 1):
            each = ir.Each(column.term, "each item", items)
            if not column.is_coded:
                yield CallTerm(ir.Apply("sum", (each,)), is_coded=False), depth + 2

    def scopes(self, terms: Sequence[ir.Term]) -> list[tuple[str, ...]]:
        """The actions that a rule on these terms may cover: those of a documented rule, or just this one."""
        read = {name for term in terms for name in ir.variables(term)}

        def can_read(action: str) -> bool:
            return read <= {parameter.name for parameter in self._world.actions[action].parameters}

        together = [rule.actions for rule in self._visible.rules if self._action in rule.actions]
        return list(
            dict.fromkeys([(self._action,), *(each for each in together if all(map(can_read, each)))])
        )

    def outcome_prior(self, terms: Sequence[ir.Term]) -> np.ndarray:
        """The probability of each possible outcome, for a rule that tests these terms."""
        outcomes = possible_outcomes(self._visible)
        weights = np.array([self._weight(outcome, terms) for outcome in outcomes if outcome != ALLOWED])
        return np.append(_EXCEPTIONS, (1 - _EXCEPTIONS) * weights / weights.sum())

    def _weight(self, outcome: CallOutcome, terms: Sequence[ir.Term]) -> float:
        """A reason that the documents never give is the likeliest, and next that of a similar rule."""
        rules = [rule for rule in self._visible.rules if rule.reason == outcome.reason]
        if not rules:
            is_taken = any(kind.refusal and kind.refusal[1] == outcome.reason for kind in self._visible.kinds)
            return 0.05 if is_taken else 8.0
        rows = [term.row for term in terms if isinstance(term, ir.Get)]
        weights = [0.02]
        for rule in rules:
            if rule.verdict == outcome.verdict:
                weight = 1.0 if self._action in rule.actions else 0.4
                if not self._read[rule.name].isdisjoint(terms):
                    weight *= 6
                elif not self._read[rule.name].isdisjoint(rows):
                    weight *= 2
                weights.append(weight)
        return max(weights)
