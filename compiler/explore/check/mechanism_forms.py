"""How a `mechanism` is written, with its factors and params."""

from __future__ import annotations

from decimal import Decimal
from typing import Annotated

from ...language import attributes, syntax
from ...language.attributes import Attributes, Bounds, Expression, Flag, Words, reader
from ...language.blocks import Form
from ...language.descriptions import Takes, expression, words
from ...language.diagnostics import spec_error
from ..model import MAX_WEIGHT, Interval
from .fields import NUMBER_TYPES


def read_weight(node: syntax.Expr) -> Interval:
    """A weight or a range of them."""
    low, high = bounds = attributes.bounds(node)
    if low <= 0:
        hint = "Write its size, and `falling` for its sign. To leave a factor out, write `active = false`."
        raise spec_error("out-of-range", node.span, "a weight must be above 0", hint)
    if high > 1:
        hint = f"Weights are shares that add up to 1, and none is above {MAX_WEIGHT}."
        raise spec_error("out-of-range", node.span, f"a weight cannot be {high}", hint)
    return Interval.of(bounds)


def read_band(node: syntax.Expr) -> Interval:
    """A band or a range of them."""
    bounds = attributes.bounds(node)
    if not Decimal("0.05") <= bounds.low <= bounds.high <= Decimal("0.75"):
        hint = "It is measured on a scale on which each field's range runs from -1 to 1. Try `0.25`."
        raise spec_error("out-of-range", node.span, "a band must lie within 0.05..0.75", hint)
    return Interval.of(bounds)


def _read_count(node: syntax.Expr) -> Bounds:
    return attributes.bounds(node, lambda end: attributes.whole(end, 1))


class FactorAttributes(Attributes):
    active: Flag | None = None
    """With `true` the factor is in force at the start, and with `false` it is held in reserve."""
    weight: (
        Annotated[Interval, reader(read_weight, f"a number above 0 and at most {MAX_WEIGHT}, or a range")]
        | None
    ) = None
    """Only in an additive mechanism. Weights add up to 1, so sampled weights share what the stated ones
    leave. If the active factors are sampled and all have stated weights, those are rescaled."""
    threshold: Annotated[Expression, Takes("a number or a range")] | None = None
    """Where the factor's margin is 0, in the field's own units. An additive mechanism has none."""


class FactoredAttributes(Attributes):
    active: Annotated[Bounds, reader(_read_count, "a whole number above 0, or a range of them")] | None = None
    """How many factors are in force at the start. By default, every factor without `active = false` is."""
    band: Annotated[Interval, reader(read_band, "a number from 0.05 to 0.75, or a range")] | None = None
    """Only in a lexicographic mechanism: how large a margin must be to decide."""
    irreversible: Annotated[Words, Takes("a list of factors", names=("factor",))] = ()
    """Factors whose reversal would be absurd, such as more oxygen calling for resuscitation. `reverse any`
    skips them, and a `reverse` that names one is an error."""


class FormulaAttributes(Attributes):
    evidence: Annotated[Expression, expression("a number", "field", "param")]
    """An expression over fields, in their own units, and params. It must have a value for every feasible case
    that is sampled. A probe where it has none scores 0."""


FAMILY_WORDS = words(
    additive="The evidence is bias + Σ weight × n(x), where a `falling` factor subtracts.",
    conjunctive="The evidence is the least margin.",
    disjunctive="The evidence is the greatest margin.",
    lexicographic="In the order of the `factor` lines, the evidence is the first margin whose size exceeds "
    "`band`, or else the last.",
)
MECHANISM_WORDS = FAMILY_WORDS | words(
    any="Episodes cycle through the four families. With a list such as `[additive, conjunctive]`, they cycle "
    "through those.",
    formula="The evidence is the expression `evidence`.",
)
DIRECTIONS = words(
    rising="Higher values call for a stronger action.",
    falling="Lower values call for a stronger action.",
    any="Each episode samples one of the two directions.",
)

PARAM = Form(
    "param limit = 40..60",
    may="type value",
    about="A number that a formula reads and a change can set. A range is sampled for each episode, and so "
    "is a type with no value, as in `param n: integer(1..5)`. It is whole if its type is `integer`.",
    parts={"type": Takes("a type", NUMBER_TYPES)},
)
_FACTOR = Form(
    "factor amount: rising",
    needs="name type",
    about="A field that may matter, and its direction. A weight or a threshold that is left out or given as "
    "a range is sampled for each episode.",
    attributes=FactorAttributes,
    parts={"name": Takes("a field", names=("field",)), "type": Takes("a direction", DIRECTIONS)},
)
FORMULA = Form(
    "mechanism risk: formula { evidence = abs(heat - 50) }",
    about="A hidden rule that is written out as an expression. Its factors are the fields that affect its "
    "value.",
    attributes=FormulaAttributes,
    forms={"param": PARAM},
)
MECHANISM = Form(
    "mechanism risk: additive { factor amount: rising }",
    needs="name type body",
    about="The hidden rule, which turns a case into evidence. Let n(x) run from -1 at the low end of a "
    "field's range to 1 at its high end. A factor's margin is n(x) − n(threshold), negated if the factor is "
    "`falling`.",
    attributes=FactoredAttributes,
    forms={"factor": _FACTOR},
    parts={"type": Takes("a family", MECHANISM_WORDS)},
    by_type={"formula": FORMULA},
)
