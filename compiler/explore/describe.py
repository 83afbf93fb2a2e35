"""A hidden rule in words that can be applied by hand, and that then give the action which marks a case.

Calibration moves every boundary between two actions away from the declared thresholds. So the words give
cut points, with the calibration worked in, in one of two ways:

- A rule of thresholds cuts each field's range into intervals. Values have at most two decimals, so the
  mechanism itself is asked about the values around each boundary, and the intervals are exact.
- A sum or a formula gives one total, and the cut points are on that. Its figures are rounded, but only as
  far as leaves each case of the episode with its best action.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from . import mechanism
from .episode import Case, CaseField, ExploreEpisode, Factor, HiddenRule, Visible
from .mechanism import Floats

_UNDECIDED = -1
"""In place of an action, where a lexicographic rule goes on to its next factor."""
_DIGITS = range(5, 16)
"""How many significant digits the figures of a total may have."""


class Reason(NamedTuple):
    """Why a case has its best action: the field that decided, or weighed most, and a sentence."""

    field: str
    text: str


class StatedRule(ABC):
    """A rule in words. `str` gives all of them."""

    def __init__(self, rule: HiddenRule, visible: Visible) -> None:
        self._rule, self._visible = rule, visible
        self._actions = [action.name for action in visible.actions]
        self._fields = {field.name: field for field in visible.fields}

    @abstractmethod
    def lines(self) -> dict[str, str]:
        """Each line, under a name that pairs it with the same line of another window."""

    @abstractmethod
    def reason(self, case: Case) -> Reason: ...

    def values(self, case: Case) -> str:
        """A case's values of the fields that the rule depends on."""
        values = self._by_name(case)
        fields = (self._fields[factor.field] for factor in self._rule.factors)
        return ", ".join(f"{field.name} = {_amount(values[field.name], field)}" for field in fields)

    def __str__(self) -> str:
        return "\n".join(self.lines().values())

    def _by_name(self, case: Case) -> dict[str, float]:
        return dict(zip(self._fields, case, strict=True))

    def _evidence_cuts(self) -> list[float]:
        return mechanism.cut_points(self._rule.knots, len(self._actions))


def stated(rule: HiddenRule, visible: Visible, cases: Sequence[Case]) -> StatedRule:
    """The rule in words that mark each of the `cases` as it does. There must be at least one."""
    if rule.family in ("additive", "formula"):
        return _Total(rule, visible, np.asarray(cases, dtype=float))
    return _Thresholds(rule, visible)


def stated_rules(episode: ExploreEpisode) -> list[StatedRule]:
    """The rule of each window, in words that hold for the cases of every branch."""
    hidden = episode.hidden
    cases = [*hidden.first_cases, *(case for later in hidden.later_cases.values() for case in later)]
    return [stated(window.rule, episode.visible, cases) for window in hidden.windows]


def describe_shift(rule: HiddenRule) -> str:
    """The typical ranges that have shifted, or an empty text."""
    return ", ".join(f"{name} {low:.15g}..{high:.15g}" for name, (low, high) in rule.typical.items())


class _Interval(NamedTuple):
    """The values of a field, ends included, for which it alone calls for one action."""

    first: float
    last: float
    action: int


class _Thresholds(StatedRule):
    """A conjunctive, disjunctive or lexicographic rule."""

    def __init__(self, rule: HiddenRule, visible: Visible) -> None:
        super().__init__(rule, visible)
        self._intervals = {factor.field: self._cut_up(factor) for factor in rule.factors}

    def _cut_up(self, factor: Factor) -> list[_Interval]:
        rule, field = self._rule, self._fields[factor.field]
        values = _values_near(field, factor, [*self._evidence_cuts(), -rule.band, rule.band])
        margins = mechanism.contribution(factor, field, values)
        actions = mechanism.best_at(mechanism.calibrated(margins, rule.knots), len(self._actions))
        if rule.family == "lexicographic" and factor != rule.factors[-1]:
            actions[np.abs(margins) <= rule.band] = _UNDECIDED
        intervals = []
        for action, places in groupby(range(len(values)), key=actions.tolist().__getitem__):
            alike = values[list(places)].tolist()
            intervals.append(_Interval(alike[0], alike[-1], action))
        # A value beyond the field's range counts as the nearest end.
        intervals[0] = intervals[0]._replace(first=-math.inf)
        intervals[-1] = intervals[-1]._replace(last=math.inf)
        return intervals

    def lines(self) -> dict[str, str]:
        family = self._rule.family
        if family == "lexicographic":
            lines = {f"field {name}": self._stage(name) for name in self._intervals}
            return {"family": "Lexicographic: go through these fields until one gives an action.", **lines}
        lines = {"family": f"{family.capitalize()}: take the first action whose condition holds."}
        for action in reversed(range(1, len(self._actions))):
            lines[f"action {action}"] = f"{self._actions[action]}: {self._condition(action)}"
        return lines | {"action 0": f"{self._actions[0]}: otherwise"}

    def _stage(self, name: str) -> str:
        steps = []
        for first, last, action in self._intervals[name]:
            outcome = "go on" if action == _UNDECIDED else self._actions[action]
            steps.append(f"{_between(self._fields[name], first, last)}: {outcome}")
        return "; ".join(steps)

    def _condition(self, action: int) -> str:
        """When a conjunctive or disjunctive rule calls for this action or a stronger one."""
        conditions = [self._suffices(name, action) for name in self._intervals]
        if self._rule.family == "conjunctive":
            joint, decisive, neutral = " and ", "never", "always"
        else:
            joint, decisive, neutral = " or ", "always", "never"
        if decisive in conditions:
            return decisive
        return joint.join(each for each in conditions if each != neutral) or neutral

    def _suffices(self, name: str, action: int) -> str:
        enough = [interval for interval in self._intervals[name] if interval.action >= action]
        return _between(self._fields[name], enough[0].first, enough[-1].last) if enough else "never"

    def reason(self, case: Case) -> Reason:
        values = self._by_name(case)
        found = {
            name: next(interval for interval in intervals if values[name] <= interval.last)
            for name, intervals in self._intervals.items()
        }
        match self._rule.family:
            case "conjunctive":
                name, effect = min(found, key=lambda each: found[each].action), "allows at most"
            case "disjunctive":
                name, effect = max(found, key=lambda each: found[each].action), "is enough for"
            case _:
                name, effect = next(each for each in found if found[each].action != _UNDECIDED), "gives"
        first, last, action = found[name]
        interval = _between(self._fields[name], first, last)
        if interval == "always":
            interval = "any value of it"
        if self._rule.family == "disjunctive" and action == 0:
            return Reason("none", f"No field is enough for more than {self._actions[0]}.")
        return Reason(name, f"{name} decided: {interval} {effect} {self._actions[action]}.")


def _values_near(field: CaseField, factor: Factor, margins: Sequence[float]) -> Floats:
    """In order: the ends of a field's range, and the values that it can have around each of the margins."""
    per_unit = 1 if field.type == "integer" else 100
    threshold = min(max(factor.threshold or 0.0, field.low), field.high)
    sign = -1 if factor.direction == "falling" else 1
    points = np.array([threshold + sign * margin * (field.high - field.low) / 2 for margin in margins])
    steps = np.round(np.append(points, [field.low, field.high]) * per_unit)[:, None] + np.arange(-2, 3)
    ends = math.floor(field.low * per_unit), math.ceil(field.high * per_unit)
    return np.unique(np.clip(steps, *ends)) / per_unit + 0.0


class _Total(StatedRule):
    """An additive rule or a formula. A sum is given in the units of its heaviest field."""

    def __init__(self, rule: HiddenRule, visible: Visible, cases: Floats) -> None:
        super().__init__(rule, visible)
        self._cases = cases
        self._median = np.median(cases, axis=0)
        exact, cuts = (
            self._in_own_units() if rule.family == "additive" else (rule.params, self._evidence_cuts())
        )
        best = mechanism.best_actions(rule, visible, cases)
        for digits in _DIGITS:
            self._digits = digits
            self._figures = {name: float(f"{value:.{digits}g}") for name, value in exact.items()}
            totals = self._totals(cases)
            self._cuts = [
                _rounded_between(cut, totals[best <= action], totals[best > action], digits)
                for action, cut in enumerate(cuts)
            ]
            if np.array_equal(self._actions_at(totals), best):
                break

    def _in_own_units(self) -> tuple[dict[str, float], list[float]]:
        """What each field is multiplied by, and the cut points on the sum of that."""
        slopes, offset = {}, self._rule.bias
        factors = sorted(self._rule.factors, key=lambda factor: -abs(factor.weight or 0.0))
        for factor in factors:
            field = self._fields[factor.field]
            slopes[field.name] = 2 * (factor.weight or 0.0) / (field.high - field.low)
            offset -= slopes[field.name] * (field.low + field.high) / 2
        unit = abs(slopes[factors[0].field]) or 1.0
        cuts = [(cut - offset) / unit for cut in self._evidence_cuts()]
        return {name: slope / unit for name, slope in slopes.items()}, cuts

    def _totals(self, cases: Floats) -> Floats:
        """As a reader would work them out, from the rounded figures."""
        if self._rule.family == "formula":
            return mechanism.evidence(replace(self._rule, params=self._figures), self._visible.fields, cases)
        values, totals = mechanism.columns(self._visible.fields, cases), np.zeros(len(cases))
        for name, multiplier in self._figures.items():
            totals += multiplier * np.clip(values[name], self._fields[name].low, self._fields[name].high)
        return totals

    def _actions_at(self, totals: Floats) -> mechanism.Ints:
        middling = mechanism.best_at(np.zeros(1), len(self._actions))
        return np.where(np.isnan(totals), middling, (totals[:, None] > np.array(self._cuts)).sum(axis=1))

    def lines(self) -> dict[str, str]:
        lines = {"family": f"{self._rule.family.capitalize()}: total = {self._expression()}"}
        if self._rule.family == "formula":
            lines |= {f"param {name}": f"where {name} = {v:.15g}" for name, v in self._figures.items()}
        for action in reversed(range(len(self._actions))):
            lines[f"action {action}"] = f"{self._actions[action]}: {self._range(action)}"
        if np.isnan(self._totals(self._cases)).any():
            (middling,) = self._actions_at(np.array([math.nan]))
            lines["no value"] = f"{self._actions[middling]}: the total has no value"
        return lines

    def _expression(self) -> str:
        if self._rule.family == "formula":
            return " ".join(self._rule.text.split())
        values, terms = mechanism.columns(self._visible.fields, self._cases), []
        for name, multiplier in self._figures.items():
            field, term = self._fields[name], name
            if values[name].min() < field.low or values[name].max() > field.high:
                term = f"min(max({name}, {field.low:.15g}), {field.high:.15g})"
            if abs(multiplier) != 1:
                term = f"{abs(multiplier):.15g} * {term}"
            terms.append(f"{'-' if multiplier < 0 else '+'} {term}")
        return " ".join(terms).removeprefix("+ ")

    def _range(self, action: int) -> str:
        if action == 0:
            return f"total ≤ {self._cuts[0]:.15g}"
        if action == len(self._cuts):
            return f"total > {self._cuts[-1]:.15g}"
        return f"{self._cuts[action - 1]:.15g} < total ≤ {self._cuts[action]:.15g}"

    def reason(self, case: Case) -> Reason:
        # No one field decides a total, so the one is named that moves it furthest by not being at its median.
        one_at_median = np.where(np.eye(len(case), dtype=bool), self._median, case)
        totals = self._totals(np.vstack([case, one_at_median]))
        total, action = totals[0], int(self._actions_at(totals)[0])
        if np.isnan(total):
            return Reason("none", f"The total has no value, which gives {self._actions[action]}.")
        moves = np.nan_to_num(total - totals[1:])
        place = int(np.abs(moves).argmax())
        field = self._visible.fields[place]
        shown = f"{total:.{self._digits + 2}g}"
        text = f"The total is {shown}, and {self._range(action)} gives {self._actions[action]}."
        if not moves[place]:
            return Reason("none", text)
        median = _amount(round(float(self._median[place]), 2), field)
        most = f"{field.name} weighed most: {moves[place]:+.4g} against its median of {median}."
        return Reason(field.name, f"{text} {most}")


def _rounded_between(cut: float, below: Floats, above: Floats, digits: int) -> float:
    """A cut point, rounded. A total may lie on the very point, so it is kept a last digit clear of them."""
    places = digits - 1 - math.floor(math.log10(max(abs(cut), 1e-3)))
    step = 10.0**-places
    least = np.nanmax(below, initial=-math.inf) + step
    most = np.nanmin(above, initial=math.inf) - step
    return round(float(min(max(cut, least), most)), places) + 0.0


def _between(field: CaseField, first: float, last: float) -> str:
    if first == -math.inf:
        return "always" if last == math.inf else f"{field.name} ≤ {_amount(last, field)}"
    if last == math.inf:
        return f"{field.name} ≥ {_amount(first, field)}"
    if first == last:
        return f"{field.name} = {_amount(first, field)}"
    return f"{first:.15g} ≤ {field.name} ≤ {_amount(last, field)}"


def _amount(value: float, field: CaseField) -> str:
    return f"{value:.15g} {field.unit}".strip()
