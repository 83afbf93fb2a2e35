"""Conditions in the form that `local_search.py` works on: atoms, joined by all and any."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache

from ...language.evaluate import EvaluationError, Values, evaluator
from ...language.ir import Apply, Const, Term
from ..world.labeling import ORDERINGS, Number
from .feasibility import can_have

_NUMBERS = (int, Decimal)


class Atom:
    """A condition with no `and`, `or` or `not` on its outside, and the value that is wanted of it."""

    def __init__(self, term: Term, wanted: bool) -> None:
        self.wanted = wanted
        self.term = term
        self._value = evaluator(term)
        self.operator = ""
        self._operands = []
        if isinstance(term, Apply):
            self.operator = term.operator
            compares_words = any(
                isinstance(each, Const) and type(each.value) is str for each in term.arguments
            )
            if term.operator in (*ORDERINGS, "==", "!=", "any", "all") and not compares_words:
                self._operands = [evaluator(argument) for argument in term.arguments]

    def met(self, values: Values) -> bool:
        try:
            return self._value(values) == self.wanted
        except EvaluationError:
            return False

    @property
    def implied(self) -> tuple[Atom, ...]:
        return (self,)

    def margin(self, values: Values) -> Number | None:
        """The left side minus the right, for a comparison of numbers. None where there is no measure.

        For an `all` that is to be true or an `any` that is to be false, it is how many items are in the way.
        """
        if not self._operands:
            return None
        try:
            sides = [operand(values) for operand in self._operands]
        except EvaluationError:
            return None
        if len(sides) == 1:
            every_item_counts = self.wanted == (self.operator == "all")
            return sides[0].count(not self.wanted) if every_item_counts else None
        left, right = sides
        if type(left) in _NUMBERS and type(right) in _NUMBERS:
            return left - right
        return None

    def gap(self, values: Values) -> Number:
        """0 when it is met. Otherwise above 0, and smaller as it comes nearer."""
        return 0 if self.met(values) else 1 + abs(self.margin(values) or 0)


@dataclass(frozen=True, eq=False)
class Junction:
    """A conjunction of constraints if `every`, and otherwise a disjunction."""

    every: bool
    constraints: tuple[TaskConstraint, ...]

    def met(self, values: Values) -> bool:
        for constraint in self.constraints:
            if constraint.met(values) != self.every:
                return not self.every
        return self.every

    @cached_property
    def implied(self) -> tuple[Atom, ...]:
        """The atoms that are met whenever this is."""
        if not self.every:
            return ()
        return tuple(atom for constraint in self.constraints for atom in constraint.implied)


TaskConstraint = Atom | Junction


# Every window and each of its policies ask for much the same constraints. Building one takes a while, and the
# search need not evaluate one that it holds already.
@lru_cache(maxsize=4096)
def to_constraint(term: Term, wanted: bool = True) -> TaskConstraint:
    """The constraint that a condition has the wanted value. Negations are pushed down to the atoms."""
    match term:
        case Apply("not", (inner,)):
            return to_constraint(inner, not wanted)
        case Apply("and" | "or" as operator, operands):
            every = (operator == "and") == wanted  # De Morgan: a false `or` needs every operand false.
            return Junction(every, tuple(to_constraint(operand, wanted) for operand in operands))
    return to_atom(term, wanted)


to_atom = lru_cache(maxsize=4096)(Atom)


@lru_cache(maxsize=65_536)
def exclude_each_other(first: TaskConstraint, second: TaskConstraint) -> bool:
    """Whether it is plain from their terms that two constraints cannot both be met."""
    if isinstance(first, Atom) and isinstance(second, Atom):
        return not can_have(first.term, first.wanted, second.term, second.wanted)
    return any(exclude_each_other(ours, theirs) for ours in first.implied for theirs in second.implied)


@lru_cache(maxsize=4096)
def differ(first: Term, second: Term, *, wanted: bool = True) -> TaskConstraint:
    """That two conditions have different values or, if that is not wanted, the same."""
    pairs = ((to_constraint(first, value), to_constraint(second, value != wanted)) for value in (True, False))
    return Junction(False, tuple(Junction(True, pair) for pair in pairs))
