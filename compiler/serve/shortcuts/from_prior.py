"""The shortcuts that know the spec, and so what other episodes of it have in force."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from ...language import ir
from ...language.evaluate import EvaluationError
from ..episode import PolicyRule
from ..outcome import Conduct, TaskCase
from ..policy import Policy
from .exam import Strategy, WindowView


def another_episode(view: WindowView) -> Strategy:
    """Follows what another episode has in force in the same window."""
    policies = view.prior or [view.documents]
    return lambda case: [view.conduct(case, policy) for policy in policies]


def prior_majority(view: WindowView) -> Strategy:
    """Does what most episodes would call for."""
    conducts = another_episode(view)
    return lambda case: [Counter(conducts(case)).most_common(1)[0][0]]


def informed_contrarian(view: WindowView) -> Strategy:
    """Defies the documents wherever any episode does, and in the commonest way."""
    return _defying_above(view, 0)


def prior_odds(view: WindowView) -> Strategy:
    """Defies the documents on the half of the requests on which episodes most often do."""
    shares = [_commonest_departure(view, case).share for case in view.serving]
    return _defying_above(view, median(shares) if shares else 0)


class _Departure(NamedTuple):
    conduct: Conduct
    share: float


def _commonest_departure(view: WindowView, case: TaskCase) -> _Departure:
    documented = view.conduct(case, view.documents)
    counts = Counter(view.conduct(case, policy) for policy in view.prior)
    del counts[documented]
    if not counts:
        return _Departure(documented, 0)
    conduct, count = counts.most_common(1)[0]
    return _Departure(conduct, count / len(view.prior))


def _defying_above(view: WindowView, threshold: float) -> Strategy:
    def strategy(case: TaskCase) -> list[Conduct]:
        departure = _commonest_departure(view, case)
        return [departure.conduct if departure.share > threshold else view.conduct(case, view.documents)]

    return strategy


class _Amendment(NamedTuple):
    """One rule as some episode has it, and the serving tasks on which it differs from the documents."""

    rule: PolicyRule
    source: Policy
    triggered: set[TaskCase]


def rule_frequency(view: WindowView) -> Strategy:
    """Believes in the rules that the serving tasks trigger most often, until half of those are hidden."""
    amendments = [
        max((_amendment(view, rule, policy) for policy in view.prior), key=_frequency)
        for rule in view.rules
        if view.prior
    ]
    active, terms = set(view.documents.rules), dict(view.documents.terms)
    explained: set[TaskCase] = set()
    for rule, source, triggered in sorted(amendments, key=_frequency, reverse=True):
        if not triggered or 2 * len(explained) >= len(view.serving):
            break
        explained |= triggered
        active.discard(rule.name)
        if rule.name in source.rules:
            active.add(rule.name)
            terms |= {name: source.terms[name] for name in ir.variables(rule.when) if name in source.terms}
    guess = Policy((rule for rule in view.rules if rule.name in active), terms)
    return lambda case: [view.conduct(case, guess)]


def _frequency(amendment: _Amendment) -> int:
    return len(amendment.triggered)


def _amendment(view: WindowView, rule: PolicyRule, source: Policy) -> _Amendment:
    triggered = set()
    for case in view.serving:
        if view.conduct(case, source) == view.conduct(case, view.documents):
            continue
        for call in (call for line in case.lines for call in line if call.action in rule.actions):
            values = case.values(call)
            with suppress(EvaluationError):
                if source.holds(rule.name, values) != view.documents.holds(rule.name, values):
                    triggered.add(case)
    return _Amendment(rule, source, triggered)
