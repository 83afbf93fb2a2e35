"""What a param is sampled from, at the start of an episode and by `redraw`."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal

from ..language import dates, syntax, types
from ..language.diagnostics import Report, SpecError, spec_error
from ..language.evaluate import evaluator, needing_value
from ..language.typecheck import Scope
from ..tables import field_types
from ..tables.catalog import Dates, Numbers, Plain, Several, Weighted

Single = bool | int | str | Decimal | date
Sampled = Single | list[Single]
"""A value as expressions see it."""

_TRIES = 200


@dataclass(frozen=True)
class Prior:
    """One value of `domain` or, with a `length` from least to most, a list of them."""

    domain: Plain
    length: tuple[int, int] | None = None

    def sample(self, rng: random.Random) -> Sampled:
        """A list's items differ, as far as the domain has enough values."""
        if self.length is None:
            return self._single(rng)
        count = rng.randint(*self.length)
        items: list[Single] = []
        for _ in range(count * _TRIES):
            item = self._single(rng)
            if item not in items or len(items) >= self.domain.size:
                items.append(item)
            if len(items) == count:
                break
        return items

    def sample_other(self, current: object, rng: random.Random) -> Sampled | None:
        """Another value, or None if there is none. The same items in another order are a last resort."""
        reordered = None
        for _ in range(_TRIES):
            value = self.sample(rng)
            if value == current:
                continue
            if not (isinstance(value, list) and isinstance(current, list) and set(value) == set(current)):
                return value
            reordered = value
        return reordered

    def _single(self, rng: random.Random) -> Single:
        cell = self.domain.sample(rng)
        assert cell is not None
        if isinstance(self.domain, Dates):
            return dates.PARSERS["datetime" if self.domain.with_time else "date"](str(cell))
        is_decimal = isinstance(self.domain, Numbers) and self.domain.decimal
        return Decimal(cell) if is_decimal else cell


def read_prior(node: syntax.Expr) -> Prior | None:
    """The prior that a param's type states. A type such as a bare `integer` states none."""
    domain = field_types.read_type(node, ()).domain
    if isinstance(domain, Several) and isinstance(domain.item, Plain):
        return Prior(domain.item, (domain.low, domain.high))
    return Prior(domain) if isinstance(domain, Plain) else None


def read_listed_prior(node: syntax.Call, scope: Scope) -> tuple[types.Type, Prior]:
    """`one_of([50, 75, 100])`: the type of the values, each of which is as likely as the next."""
    if len(node.arguments) != 1 or node.keywords:
        raise field_types.bad_arguments(node, "one_of")
    report = Report(scope.report.focus)
    term, item = replace(scope, report=report).list_of(node.arguments[0])
    report.raise_if_any()
    with needing_value(node.span, "this has no value", "Write the values."):
        values = evaluator(term)({})
    if not values or isinstance(item, types.ListOf | types.Maybe):
        raise field_types.bad_arguments(node, "one_of")
    return item, Prior(Weighted(tuple(values), (1.0,) * len(values)))


def without_value(param: syntax.Declaration) -> SpecError:
    """The error for a param that has neither a value nor a prior."""
    name = param.label.id
    message = f"`{name}` has no value, and no type that one can be sampled from"
    hint = f"Write `param {name} = 30`, or give it a range: `param {name}: integer(20..40)`."
    return spec_error("missing", (param.type or param.label).span, message, hint)


def without_prior(name: syntax.Name) -> SpecError:
    """The error for a `redraw` of a param that has no prior."""
    message = f"`{name.id}` has no type that another value can be sampled from"
    hint = f"Declare one, as in `param {name.id}: integer(20..40)`, or write `set {name.id} = …`."
    return spec_error("bad-change", name.span, message, hint)
