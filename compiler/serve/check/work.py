"""Refuses a term that would make sampling take hours.

The sampler evaluates each rule thousands of times for one stream, and nested comprehensions multiply the work
of each evaluation by the lengths of their lists. The estimate takes each list at its mean length.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...language import ir
from ...language.diagnostics import Span, spec_error
from ...tables.catalog import Children, Several
from ..model import ServePlan

MAX_STEPS = 20_000
"""Turns of a comprehension in one evaluation. Two deep, the longest lists stay far below it."""


def check_work(plan: ServePlan) -> None:
    """Raises `SpecError` at the first term with too many steps."""
    estimate = _Estimate(plan)
    for term, span in _terms(plan):
        steps = estimate.steps(term)
        if steps > MAX_STEPS:
            message = f"this takes about {steps:,.0f} steps each time, and {MAX_STEPS:,} is the most"
            hint = (
                "Nested comprehensions multiply the lengths of their lists. Nest fewer, or shorten the lists."
            )
            raise spec_error("too-large", span, message, hint)


def _terms(plan: ServePlan) -> Iterator[tuple[ir.Term, Span]]:
    for table in plan.plans.values():
        yield from ((each.condition, each.span) for each in table.requirements)
        yield from (
            (field.computed, table.spans[field.name]) for field in table.table.fields if field.computed
        )
    yield from ((rule.when, plan.rule_spans[rule.name]) for rule in plan.hidden.rules)
    for task in plan.tasks.values():
        yield from ((term, task.arguments.span) for term in (*task.kind.due, task.says))


class _Estimate:
    """Terms carry no types, so a field is known by its name alone."""

    def __init__(self, plan: ServePlan) -> None:
        self._lengths: dict[str, float] = {}
        self._computed: dict[str, ir.Term] = {}
        for table in plan.plans.values():
            self._computed |= {field.name: field.computed for field in table.table.fields if field.computed}
            for name, domain in table.domains.items():
                match domain:
                    case Several(_, low, high) | Children(_, low, high):
                        self._lengths[name] = max(self._lengths.get(name, 0), (low + high) / 2)

    def steps(self, term: ir.Term, within: frozenset[str] = frozenset()) -> float:
        """`within` has the computed fields that are being worked out."""
        if isinstance(term, ir.Each):
            each_turn = sum(self.steps(part, within) for part in (term.item, term.condition) if part)
            return self.steps(term.source, within) + self._length(term.source, within) * (1 + each_turn)
        steps = sum(self.steps(child, within) for child in ir.children(term))
        if isinstance(term, ir.Get) and term.field in self._computed.keys() - within:
            steps += self.steps(self._computed[term.field], within | {term.field})
        return steps

    def _length(self, term: ir.Term, within: frozenset[str]) -> float:
        match term:
            case ir.Get(_, name) if name in self._computed.keys() - within:
                return self._length(self._computed[name], within | {name})
            case ir.Get(_, name) | ir.Var(name):
                return self._lengths.get(name, 1)
            case ir.Each(_, _, source):
                return self._length(source, within)
            case ir.Items(items):
                return len(items)
        return max((self._length(child, within) for child in ir.children(term)), default=1)
