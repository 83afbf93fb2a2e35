"""Checking the `mechanism` block: a family over factors, or a formula over fields and params."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, cast

from ...language import attributes, syntax
from ...language.attributes import Attributes, Bounds, Expression, Flag, Words, reader
from ...language.blocks import Block, Form, at_most
from ...language.descriptions import Takes, expression, words
from ...language.diagnostics import spec_error
from ...language.ir import variables
from ...language.typecheck import Scope
from ...language.types import DECIMAL, INTEGER, UNKNOWN, Type
from ...tables.field_types import MAX_NUMBER
from ...timeline.priors import read_prior, without_value
from ..changes import takes
from ..episode import Direction, Family
from ..expressions import numeric_term
from ..model import FAMILIES, MAX_WEIGHT, Candidate, CaseSpace, ExploreParam, Formula, Interval, Mechanism
from .fields import MAX_FIELDS, NUMBER_TYPES, declared

_ONLY_IN = {
    "weight": "additive",
    "threshold": "conjunctive, disjunctive or lexicographic",
    "band": "lexicographic",
}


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


def read_threshold(node: syntax.Expr, name: str, world: CaseSpace) -> Interval:
    """A threshold or a range of them, in the units of the field `name`."""
    value = Interval.of(attributes.bounds(node))
    for field in world.fields:
        if field.name == name and not field.low <= value.low <= value.high <= field.high:
            hint = f"A threshold is in the field's own units: {field.low:.15g}..{field.high:.15g}."
            raise spec_error("out-of-range", node.span, f"this lies outside the range of `{name}`", hint)
    return value


def read_param(node: syntax.Expr, *, whole: bool) -> Interval:
    """A param's value or range."""
    end = (lambda side: attributes.whole(side, -MAX_NUMBER, MAX_NUMBER)) if whole else attributes.number
    return Interval.of(attributes.bounds(node, end))


def read_formula(node: syntax.Expr, scope: Scope, fields: Sequence[str]) -> Formula:
    """An expression for the evidence."""
    errors = len(scope.report)
    term = numeric_term(scope, node, DECIMAL)
    if len(scope.report) == errors and not any(name in fields for name in variables(term)):
        hint = "Every case would get the same action. Use at least one field."
        raise spec_error("constant", node.span, "this formula reads no field", hint)
    return Formula(term, node.span)


class MechanismChecker:
    """Checks a mechanism, and keeps the names that changes may use even if it has errors."""

    def __init__(
        self, scenario: Block, declaration: syntax.Declaration, world: CaseSpace, scope: Scope
    ) -> None:
        self.world = world
        self.name = declaration.label.id
        self.is_formula = isinstance(declaration.type, syntax.Name) and declaration.type.id == "formula"
        self.fields = list(scope.variables)
        self._report = scenario.report
        self._scenario = scenario
        errors = len(self._report)
        # The lines of the other sort of mechanism are let in, so that they get errors of their own.
        self._block = Block(declaration, self._report, {**MECHANISM.forms, **FORMULA.forms})
        self._well_formed = len(self._report) == errors
        self.factors = declared(self._block, "factor")
        # Only a formula has params. Any other mechanism leaves those of its scenario unused.
        names = declared(scenario, "param") + declared(self._block, "param") if self.is_formula else []
        self.params: dict[str, Type] = {name: UNKNOWN for name in names if name not in self.fields}
        self.fixed_params: set[str] = set()
        """Those that `redraw` cannot name."""
        self.irreversible: set[str] = set()
        self._scope = scope

    @property
    def scope(self) -> Scope:
        """What a formula can read."""
        return self._scope.having(self.params)

    def check(self, *, switches: bool) -> Mechanism | None:
        """The mechanism, unless it has errors. With `switches`, any family may come into force."""
        errors = len(self._report)
        with self._report.gathering():
            mechanism = self._formula() if self.is_formula else self._factored(switches)
            if self._well_formed and len(self._report) == errors:
                return replace(mechanism, irreversible=frozenset(self.irreversible))
        return None

    def _formula(self) -> Mechanism:
        for factor in self._block.all("factor")[:1]:
            hint = "Remove the `factor` lines: a formula's factors are the fields that it reads."
            self._report.error("misplaced", factor.kind.span, "a formula has no `factor` lines", hint)
        params: dict[str, ExploreParam] = {}
        for block in (self._scenario, self._block):
            for line in at_most(MAX_FIELDS, block.all("param")):
                with self._report.gathering():
                    params[line.label.id] = param = self._param(line, params)
                    self.params[line.label.id] = INTEGER if param.whole else DECIMAL
        formula = read_formula(self._block.read(FormulaAttributes).evidence, self.scope, self.fields)
        return Mechanism(self.name, ("formula",), {}, (0, 0), None, formula, params, formula.span)

    def _param(self, line: syntax.Declaration, earlier: dict[str, ExploreParam]) -> ExploreParam:
        name = line.label
        if name.id in (*self.fields, *earlier, "evidence", "true", "false"):
            message = f"`{name.id}` already means something here"
            raise spec_error("duplicate", name.span, message, "Give the param another name.")
        whole, prior = False, None
        if line.type:
            kind = line.type.function if isinstance(line.type, syntax.Call) else line.type
            whole = attributes.one_of(kind, NUMBER_TYPES, "a type of param in explore") == "integer"
            prior = read_prior(line.type)
        if not (line.value or prior):
            raise without_value(line)
        param = ExploreParam(read_param(line.value, whole=whole) if line.value else None, whole, prior)
        if not param.can_be_redrawn:
            self.fixed_params.add(name.id)
        return param

    def _factored(self, switches: bool) -> Mechanism:
        block, stated = self._block, FactoredAttributes()
        families = self._families()
        if "evidence" in block.written:
            hint = f"Write `mechanism {self.name}: formula`, or list `factor` lines instead."
            raise spec_error(
                "misplaced", block.written["evidence"].name.span, "only a formula has `evidence`", hint
            )
        for param in block.all("param")[:1]:
            hint = f"Write `mechanism {self.name}: formula`, or fix a factor's `weight` or `threshold`."
            self._report.error("misplaced", param.kind.span, "only a formula has params", hint)
        if not self.factors:
            hint = "Add a line for each field that may matter: `factor amount: rising`."
            raise spec_error("missing", block.owner.label.span, f"`{block.owner.title}` has no factor", hint)

        errors, usable = len(self._report), FAMILIES if switches else families
        with self._report.gathering():
            stated = block.read(FactoredAttributes)
            _check_use(block, usable)
            self.irreversible = {attributes.one_of(n, self.factors, "a factor") for n in stated.irreversible}
        candidates: dict[str, Candidate] = {}
        for line in at_most(MAX_FIELDS, block.all("factor")):
            with self._report.gathering():
                candidates[line.label.id] = self._candidate(Block(line, self._report), usable)
        if stated.active is None:
            candidates = {
                name: replace(each, active=each.active is not False) for name, each in candidates.items()
            }
        count = sum(bool(each.active) for each in candidates.values())
        active = (int(stated.active.low), int(stated.active.high)) if stated.active else (count, count)
        mechanism = Mechanism(
            self.name, families, candidates, active, stated.band, None, {}, block.owner.label.span
        )
        if self._well_formed and len(self._report) == errors:
            self._check_count(mechanism)
            _check_weights(mechanism)
        return mechanism

    def _families(self) -> tuple[Family, ...]:
        node = self._block.owner.type
        assert node is not None
        if isinstance(node, syntax.ListLiteral) and node.items:
            names = attributes.items(
                node, lambda item: attributes.one_of(item, FAMILIES, "a family to rotate")
            )
            return cast(tuple[Family, ...], names)
        name = attributes.one_of(node, MECHANISM_WORDS, "a family")
        return FAMILIES if name == "any" else (cast(Family, name),)

    def _candidate(self, block: Block, families: Sequence[Family]) -> Candidate:
        line, direction = block.owner, None
        with self._report.gathering():
            attributes.one_of(line.label, self.fields, "a field")
        with self._report.gathering():
            assert line.type is not None
            word = attributes.one_of(line.type, DIRECTIONS, "a direction")
            direction = None if word == "any" else cast(Direction, word)
        stated = block.read(FactorAttributes)
        _check_use(block, families)
        if stated.weight and stated.weight.high > MAX_WEIGHT and len(self.factors) > 1:
            hint = "Lower it, so that the other factors can be felt."
            raise spec_error(
                "out-of-range",
                block.written["weight"].value.span,
                f"no weight may be above {MAX_WEIGHT}",
                hint,
            )
        threshold = stated.threshold and read_threshold(stated.threshold, line.label.id, self.world)
        return Candidate(line.label.id, direction, stated.active, stated.weight, threshold, line.label.span)

    def _check_count(self, mechanism: Mechanism) -> None:
        states = [candidate.active for candidate in mechanism.candidates.values()]
        least, most = mechanism.active
        if "active" not in self._block.written:
            if not most:
                hint = "Remove `active = false` from at least one."
                raise spec_error("missing", mechanism.span, "no factor is active at the start", hint)
            return
        span, possible = self._block.written["active"].value.span, len(states) - states.count(False)
        if most > possible:
            message = f"{most} factors cannot be active: only {possible} can"
            raise spec_error("out-of-range", span, message, "Lower it, or add `factor` lines.")
        if least < states.count(True):
            message = f"{states.count(True)} factors say `active = true`, which is more than {least}"
            raise spec_error("out-of-range", span, message, "Raise it, or leave some of them to be sampled.")


def _check_use(block: Block, families: Sequence[Family]) -> None:
    for name, attribute in block.written.items():
        if name in _ONLY_IN and not any(takes(family, name) for family in families):
            message = f"a {name} has no effect in a mechanism that is {' or '.join(families)}"
            raise spec_error(
                "misplaced",
                attribute.name.span,
                message,
                f"Remove it, or make the mechanism {_ONLY_IN[name]}.",
            )


def _check_weights(mechanism: Mechanism) -> None:
    """The weights of the factors that are sure to be active must be able to add up to 1."""
    sure = [each for each in mechanism.candidates.values() if each.active]
    stated = {each.field: each.weight for each in sure if each.weight}
    low, high = (sum(weight[end] for weight in stated.values()) for end in (0, 1))
    if len(stated) < mechanism.active[1]:
        if low >= 1:
            message = (
                f"the weights of {', '.join(stated)} add up to {low:g}, which leaves nothing for the rest"
            )
            raise spec_error("bad-weights", mechanism.span, message, "Lower them: all must add up to 1.")
    elif low > 1.011 or high < 0.989:
        total = low if low > 1 else high
        scaled = ", ".join(f"{name} {weight.low / low:.2f}" for name, weight in stated.items())
        message = f"the active factors' weights add up to {total:g}, not 1"
        raise spec_error("bad-weights", mechanism.span, message, f"In the same proportions: {scaled}.")
