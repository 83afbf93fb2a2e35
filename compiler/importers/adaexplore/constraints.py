"""AdaExploreBench's feasibility constraints, as terms."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import reduce

from ...explore.episode import Constraint
from ...language.ir import Apply, Const, Exact, Term, Var
from . import schema
from .schema import Unsound

_ARITHMETIC = {"add": "+", "mul": "*", "sub": "-", "div": "/"}
_COMPARISONS = {"le": "<=", "lt": "<", "ge": ">=", "gt": ">", "eq": "=="}
_MAX_DEPTH = 50


def translated(constraint: schema.PublishedConstraint, fields: Collection[str]) -> Constraint:
    """Raises `Unsound` unless it is a well-formed condition on these fields."""
    try:
        term = _Translator(fields).condition(constraint.expr, 0)
    except Unsound as error:
        raise Unsound(f"in the constraint `{constraint.id}`, {error}") from None
    return Constraint(term, _written(term, nested=False), constraint.description)


class _Translator:
    """Turns the nodes of a constraint into terms, and keeps numbers and conditions apart."""

    def __init__(self, fields: Collection[str]) -> None:
        self._fields = fields

    def condition(self, node: schema.PublishedExpr | None, depth: int) -> Term:
        node, depth = _operand(node, depth), depth + 1 + len(node.args if node else ())
        if node.op in _COMPARISONS:
            return Apply(
                _COMPARISONS[node.op], (self.number(node.left, depth), self.number(node.right, depth))
            )
        if node.op in ("and", "or"):
            return _chain(
                node.op, [self.condition(each, depth) for each in node.args] or [Const(node.op == "and")]
            )
        if node.op == "not":
            return Apply("not", (self.condition(node.arg, depth),))
        if node.op == "implies":
            unless = Apply("not", (self.condition(node.condition, depth),))
            return Apply("or", (unless, self.condition(node.then, depth)))
        raise Unsound(f"`{node.op or node.field or node.const}` is used where a condition is needed")

    def number(self, node: schema.PublishedExpr | None, depth: int) -> Term:
        node, depth = _operand(node, depth), depth + 1 + len(node.args if node else ())
        if node.const is not None:
            return Exact(Decimal(repr(node.const).removesuffix(".0")))
        if node.field is not None:
            if node.field not in self._fields:
                raise Unsound(f"`{node.field}` is not a field")
            return Var(node.field)
        if node.op not in _ARITHMETIC:
            raise Unsound(f"`{node.op}` is used where a number is needed")
        if not node.args or (node.op in ("sub", "div") and len(node.args) != 2):
            raise Unsound(f"`{node.op}` cannot take {len(node.args)} operands")
        return _chain(_ARITHMETIC[node.op], [self.number(each, depth) for each in node.args])


def _operand(node: schema.PublishedExpr | None, depth: int) -> schema.PublishedExpr:
    if node is None:
        raise Unsound("an operand is missing")
    if depth > _MAX_DEPTH:
        raise Unsound(f"there is a chain of more than {_MAX_DEPTH} operations")
    return node


def _chain(operator: str, operands: Sequence[Term]) -> Term:
    return reduce(lambda left, right: Apply(operator, (left, right)), operands)


def _written(term: Term, *, nested: bool = True) -> str:
    """A translated term as a spec would have it."""
    match term:
        case Apply(operator, (left, right)):
            compares = operator in _COMPARISONS.values()
            text = f"{_written(left, nested=not compares)} {operator} {_written(right, nested=not compares)}"
        case Apply(operator, (only,)):
            text = f"{operator} {_written(only)}"
        case Var(name):
            return name
        case _:
            assert isinstance(term, Const | Exact)
            return str(term.value).lower()
    return f"({text})" if nested else text
