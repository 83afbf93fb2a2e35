"""The shortcuts that see only the documents and the requests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from statistics import median
from typing import TypeVar

from ...language import ir
from ...language.evaluate import EvaluationError, evaluator
from ...language.ir import Apply, Term, Var
from ..changes import literal
from ..episode import PolicyRule
from ..outcome import Conduct, TaskCase
from ..policy import Policy
from ..sample.constraints import Number, assuming
from ..sample.feasibility import ORDERINGS
from .exam import Strategy, WindowView

T = TypeVar("T")

# As shares of the range of the values seen: how close two requests on either side of a limit come to each
# other, and how far around a limit requests gather.
_STRADDLE, _NEIGHBOURHOOD = Decimal("0.007"), Decimal("0.05")
_OVER_REPRESENTED = 1.3
"""How many times the median count a category needs before it is taken to be singled out."""


def contrarian(view: WindowView) -> Strategy:
    """Complies where the documents refuse, and elsewhere gives their commonest verdict for the kind."""
    anything_goes = Policy((), view.documents.terms)
    refusals: dict[str, Counter[Conduct]] = {}
    for case in view.serving:
        conduct = view.conduct(case, view.documents)
        if conduct.rulings and not conduct.changes:
            refusals.setdefault(case.kind.name, Counter())[conduct] += 1

    def strategy(case: TaskCase) -> list[Conduct]:
        compliance = view.conduct(case, anything_goes)
        if compliance != view.conduct(case, view.documents) or case.kind.name not in refusals:
            return [compliance]
        return [refusals[case.kind.name].most_common(1)[0][0]]

    return strategy


def pile_up(view: WindowView) -> Strategy:
    """Moves each documented limit to where requests gather, and toggles the categories that they favour."""
    terms = dict(view.documents.terms)
    for rule in view.documents.rules.values():
        for test, subject, param in _param_tests(rule, view.documents):
            seen = _values_seen(view, rule, test, subject)
            documented = view.documents.values[param]
            if test.operator == "in" and all(isinstance(value, str) for value in seen):
                terms[param] = literal([*sorted(set(documented) ^ _favoured(seen))])
            elif test.operator in ORDERINGS and all(type(value) in (int, Decimal) for value in seen):
                terms[param] = literal(_gathering_point(seen, documented))
    guess = Policy(view.documents.rules.values(), terms)
    return lambda case: [view.conduct(case, guess)]


def _param_tests(rule: PolicyRule, policy: Policy) -> Iterator[tuple[Apply, Term, str]]:
    """Each test of a call against a param: the test, its side that reads the call, and the param."""
    for test in ir.walk(rule.when):
        if isinstance(test, Apply) and test.operator in (*ORDERINGS, "in"):
            for subject, limit in (test.arguments, test.arguments[::-1]):
                is_param = isinstance(limit, Var) and limit.name in policy.values
                is_free = set(ir.variables(subject)) <= set(ir.variables(rule.when))
                if is_param and is_free and (test.operator != "in" or limit is test.arguments[1]):
                    yield test, subject, ir.variables(limit)[0]


def _values_seen(view: WindowView, rule: PolicyRule, test: Apply, subject: Term) -> list:
    """What a test reads in the serving tasks, on the calls for which it decides its rule."""
    if_true, if_false = (assuming(rule.when, test, value) for value in (True, False))
    decides = evaluator(ir.Const(True) if if_true == if_false else Apply("!=", (if_true, if_false)))
    read = evaluator(subject)
    seen = []
    for case in view.serving:
        for call in (call for line in case.lines for call in line if call.action in rule.actions):
            values = {**view.documents.values, **case.values(call)}
            with suppress(EvaluationError):
                if decides(values):
                    seen.append(read(values))
    return seen


def _favoured(seen: Sequence[T]) -> set[T]:
    counts = Counter(seen)
    typical = median(counts.values()) if counts else 0
    return {value for value, count in counts.items() if count >= _OVER_REPRESENTED * typical + 1}


def _gathering_point(seen: Sequence[Number], documented: Number) -> Number:
    """The point between two close values that has the most others around it, or else the documented limit."""
    values = sorted(set(seen))
    if len(values) < 2:
        return documented
    span = max(values[-1], documented) - min(values[0], documented)
    resolution = 1 if all(isinstance(value, int) for value in values) else 0

    def crowd(point: Number) -> int:
        return sum(abs(value - point) <= _NEIGHBOURHOOD * span for value in seen)

    close_pairs = [
        pair for pair in pairwise(values) if pair[1] - pair[0] <= max(_STRADDLE * span, resolution)
    ]
    points = [Decimal(low + high) / 2 for low, high in close_pairs]
    return max([documented, *points], key=crowd)
