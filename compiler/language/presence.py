"""What a condition shows to have a value: after `c.tip != none and`, `c.tip` is a plain number."""

from __future__ import annotations

from .ir import Apply, Const, Term

NONE = Const(None)


def present_if(condition: Term, holds: bool) -> frozenset[Term]:
    """The terms that cannot be `none` where a condition holds or, without `holds`, where it fails."""
    match condition:
        case Apply("not", (inner,)):
            return present_if(inner, not holds)
        case Apply("and" | "or" as operator, (left, right)):
            first, second = present_if(left, holds), present_if(right, holds)
            both_are_known = (operator == "and") == holds
            return first | second if both_are_known else first & second
        case Apply("==" | "!=" as operator, sides) if NONE in sides and (operator == "!=") == holds:
            return frozenset(sides) - {NONE}
    return frozenset()


def is_tested(term: Term) -> bool:
    """Whether a term is an optional value that an earlier condition has shown to be there."""
    return isinstance(term, Apply) and term.operator == "present"
