"""What the verbs of a change mean for a hidden rule, and inserting a fork's change before any batch.

`resolve` makes every random choice of a step and puts it in an edit. `apply` then needs no randomness, with
one exception: after a fork has switched the family, an edit may lack the weight or threshold that a factor
now needs. Those come from a stream that depends only on the factor's name.
"""

from __future__ import annotations

import dataclasses
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from msgspec.structs import replace

from ..errors import InputError
from ..language.diagnostics import Span, spec_error
from ..language.evaluate import EvaluationError, needing_value
from ..language.ir import Term
from ..language.vectorized import column_evaluator
from ..scenario import SampleKey
from ..timeline.changes import Choices
from ..timeline.fork import insert_change
from ..timeline.model import Change, ChangeStep, ResolvedWindow, impossible, locate
from .episode import Direction, ExploreEpisode, ExploreWindow, Factor, Family, Hidden, HiddenRule, RuleEdit
from .mechanism import notices
from .model import FAMILIES, ExplorePlan, Formula, Interval, Setting, is_shift
from .population import Population
from .sample_rules import RuleSampler, normalized, weighted

_REDRAWS = 50


@dataclass(frozen=True)
class RuleSemantics:
    """Explore's `Semantics`. `span` is the change to blame if a rule cannot be fitted."""

    sampler: RuleSampler
    span: Span

    def resolve(self, step: ChangeStep[Setting], state: HiddenRule, choices: Choices) -> Sequence[RuleEdit]:
        resolver = _Resolver(self.sampler, state, step, choices)
        verbs = {
            "set": resolver.assign,
            "redraw": resolver.redraw,
            "introduce": resolver.introduce,
            "remove": resolver.remove,
            "replace": resolver.replace,
            "reverse": resolver.reverse,
            "switch": resolver.switch,
        }
        return [verbs[step.verb]()]

    def closing(self, change: Change[Setting]) -> Sequence[RuleEdit]:
        return refitting(change)

    def restoring(self, window: str) -> RuleEdit:
        return RuleEdit("restore", window)

    def apply(self, state: HiddenRule, edit: RuleEdit) -> HiddenRule:
        match edit.verb:
            case "set":
                return _assigned(state, edit)
            case "introduce":
                return self._introduced(state, edit.factors[0])
            case "remove":
                return _removed(state, edit.name)
            case "replace":
                return self._replaced(state, edit.name, edit.factors[0])
            case "reverse":
                factor = _factor(state, edit.name)
                return _put(state, edit.name, reversed_factor(factor)) if factor else state
            case "switch":
                return self._switched(state, edit)
            case _:
                return self.sampler.fitted(state, self.span, recalibrate=edit.verb == "recalibrate")

    def _introduced(self, rule: HiddenRule, entrant: Factor) -> HiddenRule:
        if _factor(rule, entrant.field):
            return rule
        order = list(self.sampler.mechanism.candidates)
        factors = list(rule.factors)
        position = sum(order.index(factor.field) < order.index(entrant.field) for factor in factors)
        factors.insert(position, self._in_family(rule.family, entrant, len(factors) + 1))
        return rebalanced(replace(rule, factors=tuple(factors)), entrant.field)

    def _replaced(self, rule: HiddenRule, name: str, entrant: Factor) -> HiddenRule:
        outgoing = _factor(rule, name)
        if outgoing is None:
            return self._introduced(rule, entrant)
        if _factor(rule, entrant.field):
            return _removed(rule, name)
        entrant = self._in_family(rule.family, entrant, len(rule.factors))
        if outgoing.weight is not None and not self.sampler.mechanism.candidates[entrant.field].weight:
            entrant = weighted(entrant, abs(outgoing.weight))
        return _put(rule, name, entrant)

    def _switched(self, rule: HiddenRule, edit: RuleEdit) -> HiddenRule:
        """The rule's own factors and directions, with the weights or thresholds that the edit sampled."""
        family = cast(Family, edit.name)
        if family == rule.family:
            return rule
        sampled = {factor.field: factor for factor in edit.factors}
        factors = []
        for factor in rule.factors:
            directed = replace(sampled.get(factor.field, factor), direction=factor.direction)
            factors.append(self._in_family(family, directed, len(rule.factors)))
        switched = replace(rule, family=family, factors=tuple(factors), bias=0.0, band=edit.number or 0.0)
        if sampled.keys() == {factor.field for factor in factors}:
            return switched
        return rebalanced(switched)

    def _in_family(self, family: Family, factor: Factor, count: int) -> Factor:
        """A factor with what it needs as one of `count` in a family: a weight, or else a threshold."""
        bare = Factor(factor.field, factor.direction)
        rng = random.Random(factor.field)
        if family != "additive":
            if factor.threshold is not None:
                return replace(bare, threshold=factor.threshold)
            return replace(bare, threshold=dataclasses.replace(self.sampler, rng=rng).threshold(factor.field))
        if factor.weight is not None:
            return weighted(bare, abs(factor.weight))
        stated = self.sampler.mechanism.candidates[factor.field].weight
        return weighted(bare, stated.sample(rng) if stated else 1 / count)


@dataclass(frozen=True)
class _Resolver:
    """Makes the choices of one step. The order in which it samples decides what a seed gives."""

    sampler: RuleSampler
    rule: HiddenRule
    step: ChangeStep[Setting]
    choices: Choices

    def replace(self) -> RuleEdit:
        sampler = self.sampler
        leaving, entering = self._active(self.step.name), self._inactive(self.step.target)
        pairs = [(old, new) for old in leaving for new in entering]
        correlated = [pair for pair in pairs if sampler.prefers_correlated and sampler.correlated(*pair)]
        aligned = [pair for pair in pairs if sampler.same_direction(*pair)]
        old, new = self.choices.rng.choice(correlated or aligned or pairs)
        self.choices.take(old, new)
        outgoing = next(factor for factor in self.rule.factors if factor.field == old)
        direction = sampler.mechanism.candidates[new].direction or outgoing.direction
        return RuleEdit("replace", old, (self._entrant(new, direction, abs(outgoing.weight or 0.0)),))

    def reverse(self) -> RuleEdit:
        irreversible = self.sampler.mechanism.irreversible
        reversible = [factor.field for factor in self.rule.factors if factor.field not in irreversible]
        state = "active and reversible" if irreversible else "active"
        return RuleEdit("reverse", self.choices.pick(self._among(self.step.name, reversible, state)))

    def introduce(self) -> RuleEdit:
        name = self.choices.pick(self._inactive(self.step.name))
        share = self.choices.rng.uniform(0.6, 1.4) / (len(self.rule.factors) + 1)
        return RuleEdit("introduce", name, (self._entrant(name, self.sampler.direction(name), share),))

    def remove(self) -> RuleEdit:
        name = self.choices.pick(self._active(self.step.name))
        if len(self.rule.factors) == 1:
            raise impossible(self.step, "it would leave no factor", "Introduce another one first.")
        return RuleEdit("remove", name)

    def switch(self) -> RuleEdit:
        others = [family for family in FAMILIES if family != self.rule.family]
        family = cast(Family, self.step.target or self.choices.rng.choice(others))
        if family == self.rule.family:
            hint = "Name another family, or write `any`."
            raise impossible(self.step, f"the rule is {family} already", hint)
        directed: list[tuple[str, Direction]] = [
            (factor.field, factor.direction or "rising") for factor in self.rule.factors
        ]
        sampled = self.sampler.uncalibrated(family, directed)
        return RuleEdit("switch", family, sampled.factors, number=sampled.band or None)

    def assign(self) -> RuleEdit:
        assert self.step.value is not None
        name, (what, value) = self.step.name or "", self.step.value
        if isinstance(value, Formula):
            text = value.span.text if what == "evidence" else ""
            return RuleEdit("set", name, what=what, expression=value.term, text=text)
        if what == "typical":
            return RuleEdit("set", name, what=what, typical=(value.low, value.high))
        if what == "param":
            whole = self.sampler.mechanism.params[name].whole
            return RuleEdit("set", name, what=what, number=value.sample(self.choices.rng, whole=whole))
        if not takes(self.rule.family, what):
            hint = f"Give the mechanism a family that has a {what}."
            raise impossible(self.step, f"the rule is {self.rule.family}, so it has no {what}", hint)
        number = value.sample(self.choices.rng)
        if what != "band":
            self._active(name)
        return RuleEdit("set", name, what=what, number=number)

    def redraw(self) -> RuleEdit:
        params, name = self.sampler.mechanism.params, self.step.name
        if name is None:
            open_params = [each for each, param in params.items() if param.can_be_redrawn]
            name = self.choices.pick(self.choices.candidates(self.step, open_params, "param", "sampled"))
        for _ in range(_REDRAWS):
            number = params[name].redrawn(self.choices.rng)
            if number != self.rule.params[name]:
                return RuleEdit("set", name, what="param", number=number)
        raise impossible(self.step, f"the type of `{name}` has no other value", "Widen it.")

    def _entrant(self, name: str, direction: Direction | None, weight: float) -> Factor:
        if self.rule.family != "additive":
            return Factor(name, direction, threshold=self.sampler.threshold(name))
        stated: Interval | None = self.sampler.mechanism.candidates[name].weight
        return weighted(Factor(name, direction), stated.sample(self.choices.rng) if stated else weight)

    def _active(self, name: str | None) -> list[str]:
        return self._among(name, [factor.field for factor in self.rule.factors], "active")

    def _inactive(self, name: str | None) -> list[str]:
        inactive = [each for each in self.sampler.mechanism.candidates if not _factor(self.rule, each)]
        return self._among(name, inactive, "inactive")

    def _among(self, name: str | None, names: list[str], state: str) -> list[str]:
        """What a name, or `any`, can mean among the factors that are in the state that the step needs."""
        if name is None:
            return self.choices.candidates(self.step, names, "factor", state)
        if name not in names:
            hint = f"The factors that are {state} there: {', '.join(names) or 'none'}."
            raise impossible(self.step, f"`{name}` is not {state}", hint)
        return [name]


def refitting(change: Change[Setting]) -> tuple[RuleEdit, ...]:
    """How a rule is fitted to the population after a change."""
    verbs = [step.verb for step in change.steps if not is_shift(step)]
    if "recalibrate" in change.flags:
        return (RuleEdit("recalibrate"),)
    if verbs[-1:] == ["restore"] or (change.steps and not verbs):
        return ()
    # Another family or number of factors puts the evidence on another scale, where old knots mean nothing.
    if {"switch", "introduce", "remove"}.intersection(verbs):
        return (RuleEdit("recalibrate"),)
    return (RuleEdit("refit"),)


def param_value(expression: Term, params: dict[str, float]) -> float:
    """What an expression over params comes to. Raises `EvaluationError` if that is no number."""
    value = float(column_evaluator(expression)(params, 1)[0])
    if not abs(value) < 1e300:
        raise EvaluationError("it divides by zero, or is too large")
    return value


def takes(family: str, attribute: str) -> bool:
    """Whether the rules of a family have a `weight`, a `threshold` or a `band`."""
    if attribute == "band":
        return family == "lexicographic"
    return (family == "additive") == (attribute == "weight")


def reversed_factor(factor: Factor) -> Factor:
    """The factor pointing the other way."""
    direction = "falling" if factor.direction == "rising" else "rising"
    return replace(factor, direction=direction, weight=factor.weight and -factor.weight)


def rebalanced(rule: HiddenRule, kept: str | None = None) -> HiddenRule:
    """The rule with its weights, if it has any, adding up to 1 again. The `kept` factor keeps its own."""
    sizes = {factor.field: abs(factor.weight) for factor in rule.factors if factor.weight is not None}
    if not sizes:
        return rule
    fixed = {}
    if kept and len(sizes) > 1:
        fixed[kept] = sizes.pop(kept)
    sizes = fixed | normalized(sizes, 1 - sum(fixed.values()))
    return replace(rule, factors=tuple(weighted(factor, sizes[factor.field]) for factor in rule.factors))


def _assigned(rule: HiddenRule, edit: RuleEdit) -> HiddenRule:
    if edit.typical:
        return replace(rule, typical={**rule.typical, edit.name: edit.typical})
    if edit.what == "evidence":
        return replace(rule, evidence=edit.expression, text=edit.text)
    number = param_value(edit.expression, rule.params) if edit.expression else edit.number
    assert number is not None and edit.what is not None
    if edit.what == "param":
        return replace(rule, params={**rule.params, edit.name: number})
    if not takes(rule.family, edit.what):
        return rule
    if edit.what == "band":
        return replace(rule, band=number)
    factor = _factor(rule, edit.name)
    if factor is None:
        return rule
    if edit.what == "weight":
        return _put(rule, edit.name, weighted(factor, number))
    return _put(rule, edit.name, replace(factor, threshold=number))


def _removed(rule: HiddenRule, name: str) -> HiddenRule:
    factors = tuple(factor for factor in rule.factors if factor.field != name)
    if not factors or factors == rule.factors:
        return rule
    return rebalanced(replace(rule, factors=factors))


def _put(rule: HiddenRule, place_of: str, factor: Factor) -> HiddenRule:
    factors = tuple(factor if each.field == place_of else each for each in rule.factors)
    return rebalanced(replace(rule, factors=factors), factor.field)


def _factor(rule: HiddenRule, name: str) -> Factor | None:
    return next((factor for factor in rule.factors if factor.field == name), None)


def batch_number(episode: ExploreEpisode, at: str) -> int:
    """The number of the batch that a place such as `b7` names."""
    found = re.fullmatch(r"b([0-9]{1,9})", at)
    if not (found and 1 <= int(found[1]) <= episode.visible.batches):
        raise InputError(f"`{at}` is not a batch of {episode.id}. Write b1 to b{episode.visible.batches}.")
    return int(found[1])


def with_change(
    plan: ExplorePlan, episode: ExploreEpisode, batch: int, change: Change[Setting]
) -> ExploreEpisode:
    """The episode with a change in force from a batch on, and its own later changes made on top of that."""
    for step in filter(is_shift, change.steps):
        hint = "Put the shift in the spec's timeline, and run that."
        raise spec_error("bad-change", step.span, "a fork keeps its cases, so they cannot shift", hint)
    hidden, position = _split(episode.hidden, batch, episode.visible.cases)
    population = Population(plan.world, SampleKey(0, episode.id, None, batch).entropy("population"))
    rng = SampleKey.of_fork(episode, batch).stream("fork")
    sampler = RuleSampler(plan.world, plan.mechanism, population, rng, prefers_correlated=True)

    original = [
        ResolvedWindow(window.name, window.rule, window.edits, window.notice) for window in hidden.windows
    ]
    semantics = RuleSemantics(sampler, change.span)
    changed = insert_change(semantics, original, position, change, rng, episode=episode.id)
    windows = tuple(
        replace(window, rule=resolved.state, edits=resolved.edits, notice=resolved.notice)
        for window, resolved in zip(hidden.windows, changed, strict=True)
    )
    with needing_value(change.span, "after this change, a notice has no value", "Choose another value."):
        notices(windows)
    return replace(episode, certificate={}, hidden=replace(hidden, windows=windows))


def _split(hidden: Hidden, batch: int, cases: int) -> tuple[Hidden, int]:
    """The same rules and cases with a window that starts at the batch, and that window's position."""
    windows = list(hidden.windows)
    position, played = locate([window.batches for window in windows], batch - 1)
    if not played:
        return hidden, position
    name = f"from_b{batch}"
    while any(window.name == name for window in windows):
        name += "_"
    whole = windows[position]
    windows[position] = replace(whole, batches=played)
    windows.insert(position + 1, ExploreWindow(name, whole.batches - played, whole.rule))
    hidden = replace(hidden, windows=tuple(windows))
    if position == 0:
        kept, moved = hidden.first_cases[: played * cases], hidden.first_cases[played * cases :]
        later = {branch: moved + rest for branch, rest in hidden.later_cases.items()}
        hidden = replace(hidden, first_cases=kept, later_cases=later)
    return hidden, position + 1
