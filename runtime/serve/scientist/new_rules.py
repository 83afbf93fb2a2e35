"""Finding a rule that the documents lack.

The search starts from one call of a task whose score is unexplained. It takes every *test* that this call
passes, such as "the region is asia" or "the amount is above 500", and tries each test and each pair of them
with each outcome. The best few are then refined: their limits and sets, outcome, position and actions.
"""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ....compiler.language import ir
from . import priors
from .conditions import ArrayCondition
from .edits import with_first_value, with_next_edit
from .evidence import UNKNOWN, CallTerm
from .features import RuleSpace
from .hypothesis import BEFORE, BelievedRule, PolicyFit, PolicyHypothesis, SettingEdit

LOOKBACK = 280
"""How many tasks ago a new rule may be first supposed to have begun."""
_THRESHOLDS = 7
_MAX_FEATURES = 24
_REFINED = 2
_ONE_TEST, _TWO_TESTS = 0.15, 0.15
"""How often a rule of each size appears, next to how often one setting changes."""


class _Test(NamedTuple):
    column: CallTerm
    operator: str
    value: Any
    weight: float
    """The probability of its column and operator."""
    share: float
    """The probability of its value."""
    passes: np.ndarray


def with_new_rule(fit: PolicyFit, space: RuleSpace, seed: int) -> PolicyFit | None:
    """The fit with the best new rule that applies to the call `seed`. None if no rule gains anything."""
    fitter, evidence = fit.fitter, fit.fitter.evidence
    action = evidence.calls[seed].action
    # The rule must come before the one that now decides the call. Earlier rules keep their calls.
    position = next((at for at, holds in enumerate(fit.holds) if holds[seed]), len(fit.holds))
    is_open = evidence.on((action,)) & (fitter.call_times > evidence.times[-1] - LOOKBACK)
    for holds in fit.holds[:position]:
        is_open = is_open & ~holds
    calls = np.flatnonzero(is_open)
    tests = _tests(fit, space, seed, calls)
    if not tests or not is_open[seed]:
        return None

    first, second = np.triu_indices(len(tests))
    columns = np.unique([test.column.name for test in tests], return_inverse=True)[1]
    is_distinct = (first == second) | (columns[first] != columns[second])
    first, second = first[is_distinct], second[is_distinct]
    passes = np.array([test.passes for test in tests])
    holds = passes[first] & passes[second]
    alone = np.array([test.weight * test.share for test in tests])
    prior = np.where(first == second, _ONE_TEST * alone[first], 2 * _TWO_TESTS * alone[first] * alone[second])

    # Tests of the same columns differ only in their limits, so their probabilities add up.
    shapes = columns[first] * len(tests) + columns[second]
    proposals = []
    for outcome, probability in _distinct_outcomes(fit, space, seed, calls).items():
        right = (holds & evidence.accepts[outcome, calls]) | (~holds & fit.right[calls])
        times, counts = fit.gains(calls, right)
        best = counts.max(initial=0)
        if best > 0:
            likelihoods = np.exp(fitter.surprise * -np.arange(4))[np.minimum(best - counts, 3)] * (counts > 0)
            posterior = prior * (likelihoods @ priors.change_probabilities(times, BEFORE))
            by_shape = np.bincount(shapes, posterior)
            for shape in np.argsort(-by_shape, kind="stable")[:_REFINED]:
                if by_shape[shape] > 0:
                    evidence_for = math.log(by_shape[shape] * probability) + fitter.surprise * best
                    proposals.append((-evidence_for, int(np.argmax(posterior * (shapes == shape))), outcome))

    fits = []
    for _, pair, outcome in sorted(proposals)[:_REFINED]:
        chosen = [tests[at] for at in dict.fromkeys((first[pair], second[pair]))]
        rule, hypothesis = _with_inactive_rule(fit.hypothesis, action, chosen, outcome, position)
        if activated := with_next_edit(fit.of(hypothesis), rule.active):
            fits.append(refined(_refitted(activated, rule), space, rule.name))
    return min(fits, key=lambda each: each.cost, default=None)


def refined(fit: PolicyFit, space: RuleSpace, name: str) -> PolicyFit:
    """The fit with the best outcome, position and actions for a rule that was inferred."""
    rules = fit.hypothesis.rules
    position, rule = next((at, rule) for at, rule in enumerate(rules) if rule.name == name)
    terms = [column.term for column in rule.condition.columns.values()]

    def surprises(variant: BelievedRule, at: int) -> int:
        return fit.of(fit.hypothesis.with_rule(variant, at)).surprises

    # Where the scores leave them open, it takes the most actions and the middle position.
    scopes = [replace(rule, actions=actions) for actions in space.scopes(terms)]
    rule = min(scopes, key=lambda each: (surprises(each, position), -len(each.actions)))
    others = [other for other in rules if other.name != name]
    places = [at for at, other in enumerate(others) if other.is_on(rule.actions)] + [len(others)]
    counts = [surprises(rule, at) for at in places]
    fitting = [at for at, count in zip(places, counts, strict=True) if count == min(counts)]
    position = fitting[len(fitting) // 2]

    prior = space.outcome_prior(terms)
    accepts = fit.fitter.evidence.accepts[:, fit.fitter.holds(fit.hypothesis, rule)]
    variants = []
    for outcomes in _alike(accepts):
        likeliest = max(outcomes, key=prior.__getitem__)
        variant = replace(rule, outcome=likeliest, outcome_cost=-math.log(prior[outcomes].sum()))
        variants.append(fit.of(fit.hypothesis.with_rule(variant, position)))
    best = min(variants, key=lambda each: each.cost)
    return _refitted(best, rule) if best.surprises < fit.surprises else best


def _refitted(fit: PolicyFit, rule: BelievedRule) -> PolicyFit:
    """The fit with a rule's first values and its start chosen again, since their costs depend on the rest."""
    for setting in rule.condition.settings.values():
        if len(fit.hypothesis.edits[setting.name]) == 1:
            fit = with_first_value(fit, setting)
    start = fit.hypothesis.edits[rule.active.name][-1].time
    if start < fit.fitter.evidence.times[0]:  # the scores that it rests on are forgotten
        return fit
    return with_next_edit(fit.of(fit.hypothesis.without_last_edit(rule.active.name)), rule.active) or fit


def _alike(accepts: np.ndarray) -> list[list[int]]:
    """The outcomes in groups that some calls cannot tell apart."""
    groups: dict[bytes, list[int]] = {}
    for outcome, row in enumerate(accepts):
        groups.setdefault(row.tobytes(), []).append(outcome)
    return list(groups.values())


def _distinct_outcomes(fit: PolicyFit, space: RuleSpace, seed: int, calls: np.ndarray) -> dict[int, float]:
    """One of each group of outcomes that would change the seed's result, with the group's probability."""
    accepts, prior = fit.fitter.evidence.accepts, space.outcome_prior([])
    groups = [group for group in _alike(accepts[:, calls]) if accepts[group[0], seed] != fit.right[seed]]
    return {group[0]: float(prior[group].sum()) for group in groups}


def _tests(fit: PolicyFit, space: RuleSpace, seed: int, calls: np.ndarray) -> list[_Test]:
    """The tests that the seed passes. A feature that never varies, or repeats another, has none."""
    evidence = fit.fitter.evidence
    on_action = evidence.on((evidence.calls[seed].action,))
    features = {}
    for feature in space.features:
        values = evidence.column(feature.column)[on_action]
        if len(np.unique(values)) > 1 and len(features) < _MAX_FEATURES:
            features.setdefault(values.tobytes(), feature)
    total = sum(feature.weight for feature in features.values())

    tests = []
    for column, weight in features.values():
        values = evidence.column(column)
        own, seen = values[seed], values[on_action]
        if column.is_coded and own != UNKNOWN:
            share = 1 / len(np.unique(seen))
            tests.append(
                _Test(column, "in", frozenset([int(own)]), weight / total, share, values[calls] == own)
            )
        elif not column.is_coded and not np.isnan(own):
            limits = np.linspace(np.nanmin(seen), np.nanmax(seen), _THRESHOLDS + 2)[1:-1].tolist()
            # A limit is more often a ceiling than a floor.
            for operator, compare, share in ((">", np.greater, 0.7), ("<", np.less, 0.3)):
                barely = own - 0.005 if operator == ">" else own + 0.005
                for limit in (*limits, barely):
                    if compare(own, limit):
                        passes = compare(values[calls], limit)
                        tests.append(_Test(column, operator, limit, share * weight / total, 1 / 8, passes))
    return tests


def _with_inactive_rule(
    hypothesis: PolicyHypothesis, action: str, tests: list[_Test], outcome: int, position: int
) -> tuple[BelievedRule, PolicyHypothesis]:
    """A rule that has never been active, and the hypothesis with it."""
    taken = {rule.name for rule in hypothesis.rules}
    # The space keeps these names apart from those of any spec.
    name = next(name for count in range(len(taken) + 1) if (name := f"inferred {count + 1}") not in taken)
    params: dict[str, ir.Term] = {}
    edits, terms = {}, []
    for number, test in enumerate(tests, 1):
        param = f"{name}.{number}"
        params[param] = ir.Items(()) if test.column.is_coded else ir.Exact(Decimal(0))
        edits[param] = (SettingEdit(BEFORE, test.value, -math.log(test.share)),)
        terms.append(ir.Apply(test.operator, (test.column.term, ir.Var(param))))
    term = terms[0] if len(terms) == 1 else ir.Apply("and", tuple(terms))
    frequency = _ONE_TEST if len(terms) == 1 else 2 * _TWO_TESTS
    probability = frequency * math.prod(test.weight for test in tests) / priors.FLAG_SHARE
    cost = max(-math.log(probability), 0.0)
    rule = BelievedRule(name, (action,), ArrayCondition(term, params), outcome, condition_cost=cost)
    edits[rule.active.name] = (SettingEdit(BEFORE, False),)
    return rule, PolicyHypothesis(hypothesis.rules, {**hypothesis.edits, **edits}).with_rule(rule, position)
