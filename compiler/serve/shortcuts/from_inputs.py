"""The shortcuts that see only the documents and the requests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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
    return _from_requests(view, _gathering_point)


def busier_side(view: WindowView) -> Strategy:
    """Like `pile_up`, but counts the requests that each possible limit would hide, as `rule_frequency` does.

    It wins where the decoy has fewer serving tasks than the truth, or none next to its limit.
    """
    return _from_requests(view, _busiest_point)


def _from_requests(view: WindowView, find_limit: Callable[[Sequence[Number], Number], Number]) -> Strategy:
    """`find_limit` gets the values that a limit was compared with, and its documented value."""
    terms = dict(view.documents.terms)
    for rule in view.documents.rules.values():
        for test, subject, param in _param_tests(rule, view.documents):
            seen = _values_seen(view, rule, test, subject)
            documented = view.documents.values[param]
            if test.operator == "in" and all(isinstance(value, str) for value in seen):
                terms[param] = literal([*sorted(set(documented) ^ _favoured(seen))])
            elif test.operator in ORDERINGS and all(type(value) in (int, Decimal) for value in seen):
                terms[param] = literal(find_limit(seen, documented))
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
    reach = _NEIGHBOURHOOD * _span(seen, documented)

    def crowd(point: Number) -> int:
        return sum(abs(value - point) <= reach for value in seen)

    return max([documented, *_straddled_points(seen, documented)], key=crowd)


def _busiest_point(seen: Sequence[Number], documented: Number) -> Number:
    """The point between two close values that has the most others between it and the documented limit."""

    def hidden_by(point: Number) -> int:
        return sum((value > point) != (value > documented) for value in seen)

    return max([documented, *_straddled_points(seen, documented)], key=hidden_by)


def _straddled_points(seen: Sequence[Number], documented: Number) -> list[Number]:
    resolution = 1 if all(isinstance(value, int) for value in seen) else 0
    close = max(_STRADDLE * _span(seen, documented), resolution)
    return [Decimal(low + high) / 2 for low, high in pairwise(sorted(set(seen))) if high - low <= close]


def _span(seen: Sequence[Number], documented: Number) -> Number:
    return max([documented, *seen]) - min([documented, *seen])
