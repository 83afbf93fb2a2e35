"""The one place where a rule meets cases: evidence, then a score from -1 to 1, then utilities.

Up to the best action only exactly rounded arithmetic is used, so it is the same on every machine.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from ..language.vectorized import column_evaluator
from ..timeline.model import shown_notices
from .episode import Case, CaseField, Constraint, ExploreWindow, Factor, HiddenRule, Visible

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Cases = Sequence[Case] | Floats
"""A row for each case, and a column for each field."""


def columns(fields: Sequence[CaseField], cases: Cases) -> dict[str, Floats]:
    """Each field's values, by name."""
    table = np.asarray(cases, dtype=float).reshape(-1, len(fields))
    return {field.name: table[:, place] for place, field in enumerate(fields)}


def scaled(field: CaseField, values: Floats | float) -> Floats:
    """Values on a scale that runs from -1 at the field's low end to 1 at its high end."""
    return _clip(2 * (values - field.low) / (field.high - field.low) - 1)


def evidence(rule: HiddenRule, fields: Sequence[CaseField], cases: Cases) -> Floats:
    """What a rule makes of each case before calibration. NaN where a formula has no value."""
    values = columns(fields, cases)
    if rule.evidence is not None:
        return column_evaluator(rule.evidence)({**values, **rule.params}, len(cases)).astype(float)
    named = {field.name: field for field in fields}
    parts = [contribution(factor, named[factor.field], values[factor.field]) for factor in rule.factors]
    match rule.family:
        case "additive":
            return rule.bias + reduce(np.add, parts)
        case "conjunctive":
            return reduce(np.minimum, parts)
        case "disjunctive":
            return reduce(np.maximum, parts)
        case _:
            return reduce(lambda rest, part: np.where(np.abs(part) > rule.band, part, rest), parts[::-1])


def contribution(factor: Factor, field: CaseField, values: Floats) -> Floats:
    """A factor's term of the sum, or else its margin."""
    if factor.threshold is None:
        return (factor.weight or 0.0) * scaled(field, values)
    margin = scaled(field, values) - scaled(field, factor.threshold)
    return -margin if factor.direction == "falling" else margin


def calibrated(found: Floats, knots: tuple[float, float, float]) -> Floats:
    """Evidence as scores. Evidence that has no value counts as middling."""
    low, middle, high = knots
    with np.errstate(over="ignore"):
        below = -0.5 + (found - low) * 0.5 / (middle - low)
        above = (found - middle) * 0.5 / (high - middle)
    return np.where(np.isnan(found), 0.0, _clip(np.where(found <= middle, below, above)))


def cut_points(knots: tuple[float, float, float], actions: int) -> list[float]:
    """For each action but the weakest, the evidence above which it or a stronger one is best."""
    low, middle, high = knots
    edges = ((2 * edge - actions) / actions for edge in range(1, actions))
    return [middle + 2 * edge * (high - middle if edge > 0 else middle - low) for edge in edges]


def scores(rule: HiddenRule, fields: Sequence[CaseField], cases: Cases) -> Floats:
    """Each case's score: -1 calls for the weakest action and 1 for the strongest."""
    return calibrated(evidence(rule, fields, cases), rule.knots)


def utilities_at(found: Floats, actions: int) -> Floats:
    """The utility of each action at each score. Their anchors are the centres of equal bins of -1..1."""
    anchors = (2 * np.arange(actions) + 1 - actions) / actions
    # The sharpness follows the bins' width, so a neighbouring action is as much worse for any number of them.
    closeness = np.exp(-(actions**2 / 2) * (found[:, None] - anchors) ** 2)
    return (actions * closeness / closeness.sum(axis=1, keepdims=True) - 1) / (actions - 1)


def best_at(found: Floats, actions: int) -> Ints:
    """The action whose anchor is nearest to each score. A tie goes to the weaker one."""
    best = np.zeros(len(found), dtype=np.intp)
    for edge in range(1, actions):
        best += found > (2 * edge - actions) / actions
    return best


def utilities(rule: HiddenRule, visible: Visible, cases: Cases) -> Floats:
    """The unrounded utilities: a row for each case, and a column for each action."""
    return utilities_at(scores(rule, visible.fields, cases), len(visible.actions))


def best_actions(rule: HiddenRule, visible: Visible, cases: Cases) -> Ints:
    """The index of each case's best action."""
    return best_at(scores(rule, visible.fields, cases), len(visible.actions))


def notices(windows: Sequence[ExploreWindow]) -> list[str]:
    """The notice on show in each window, or an empty text."""
    return shown_notices((window.notice, exact_params(window.rule)) for window in windows)


def exact_params(rule: HiddenRule) -> dict[str, int | Decimal]:
    """A formula's params, as the holes of a text read them."""
    return {
        name: int(value) if value.is_integer() else Decimal(f"{value:.12g}")
        for name, value in rule.params.items()
    }


def violated(visible: Visible, cases: Cases) -> list[Constraint | None]:
    """The first constraint that each case breaks, or None if it is feasible."""
    values = columns(visible.fields, cases)
    broken: list[Constraint | None] = [None] * len(cases)
    for constraint in reversed(visible.constraints):
        for row in np.flatnonzero(np.logical_not(column_evaluator(constraint.condition)(values, len(cases)))):
            broken[row] = constraint
    return broken


def _clip(values: Floats | float) -> Floats:
    return np.minimum(np.maximum(values, -1.0), 1.0)
