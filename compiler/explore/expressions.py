"""Checking the expressions of `require` and `evidence`, which are evaluated on thousands of cases at once."""

from __future__ import annotations

from typing import Any

from msgspec import structs

from ..language import syntax
from ..language.diagnostics import spec_error
from ..language.ir import Apply, Const, Each, If, Items, Term, Text, walk
from ..language.typecheck import Scope
from ..language.types import Type

MAX_COST = 1000

_NEUTRAL = {"sum": Const(0), "count": Const(0), "any": Const(False), "all": Const(True)}


def numeric_term(scope: Scope, node: syntax.Expr, wanted: Type) -> Term:
    """The term of an expression over numbers, in a form that works on whole columns."""
    term = _unfiltered(scope.check(node, wanted))
    for inner in walk(term):
        if isinstance(inner, Text) or (isinstance(inner, Const) and isinstance(inner.value, str)):
            hint = "Fields are numbers. Compare them with numbers, without quotes."
            raise spec_error("wrong-type", node.span, "text cannot stand in this expression", hint)
        if isinstance(inner, Each) and inner.condition:
            message = "here a filtered list can only go straight into `count`, `sum`, `any` or `all`"
            hint = "Give every item a value instead: `max(if x > 0 then x else 0 for x in [a, b])`."
            raise spec_error("wrong-type", node.span, message, hint)
        if _treats_a_list_as_a_value(inner):
            hint = "Make a number of each list first, with `sum`, `count`, `min` or `max`."
            raise spec_error("wrong-type", node.span, "here lists cannot be nested, compared or chosen", hint)
    if cost(term) > MAX_COST:
        message = f"this expression takes more than {MAX_COST:,} steps to evaluate"
        raise spec_error("too-large", node.span, message, "Shorten it, or nest fewer comprehensions.")
    return term


def cost(term: Term) -> int:
    """An upper bound on the operations that one evaluation takes."""
    longest = max((len(inner.items) for inner in walk(term) if isinstance(inner, Items)), default=0)

    def steps(part: Any) -> int:
        if isinstance(part, Each):
            return steps(part.source) + longest * steps(part.item)
        if isinstance(part, tuple):
            return sum(map(steps, part))
        return 1 + steps(structs.astuple(part)) if isinstance(part, Term) else 0

    return steps(term)


def _treats_a_list_as_a_value(term: Term) -> bool:
    match term:
        case Items(values):
            pass
        case Each(item):
            values = (item,)
        case If(_, then, otherwise):
            values = (then, otherwise)
        case Apply("==" | "!=" | "in", arguments):
            values = arguments[:1]
        case _:
            return False
    return any(isinstance(value, Items | Each) for value in values)


def _unfiltered(part: Any) -> Any:
    """`sum(x for x in … if c)` becomes `sum(if c then x else 0 for x in …)`: one length for all cases."""
    if isinstance(part, tuple):
        return tuple(map(_unfiltered, part))
    if not isinstance(part, Term):
        return part
    match term := type(part)(*_unfiltered(structs.astuple(part))):
        case Apply(name, (Each(item, variable, source, condition),)) if condition and name in _NEUTRAL:
            kept = If(condition, Const(1) if name == "count" else item, _NEUTRAL[name])
            return Apply("sum" if name == "count" else name, (Each(kept, variable, source),))
    return term
