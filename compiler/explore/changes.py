"""What a change does to a rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ..language.vectorized import column_evaluator
from .episode import Direction, Factor, Family, HiddenRule
from .model import FAMILIES, Assign, Change, Formula, Interval, Move, Restore, Step, Switch
from .sample_rules import RejectedSample, RuleSampler, shared_out, weighted


def changed(
    drafter: RuleSampler, change: Change, rule: HiddenRule, earlier: Mapping[str, HiddenRule]
) -> HiddenRule:
    """The rule after a change, given those of the windows so far. Raises `RejectedSample` if a step fails."""
    editor = _Editor(drafter, rule, change.named)
    for step in change.steps:
        match step:
            case Restore():
                editor.restore(step, earlier)
            case Switch():
                editor.switch(step)
            case Assign():
                editor.assign(step)
            case Move():
                getattr(editor, step.verb)(step)
    if editor.rule in earlier.values() and not change.recalibrate:
        return editor.rule
    # Another family or number of factors puts the evidence on another scale, where old knots mean nothing.
    recalibrate = change.recalibrate or any(
        isinstance(step, Switch) or (isinstance(step, Move) and step.verb in ("introduce", "remove"))
        for step in change.steps
    )
    return drafter.fitted(editor.rule, change.span, recalibrate=recalibrate)


class _Editor:
    """Applies steps in order. `any` passes over the factors that the change names or has already touched."""

    def __init__(self, drafter: RuleSampler, rule: HiddenRule, named: Sequence[str]) -> None:
        self.rule = rule
        self._drafter = drafter
        self._rng = drafter.rng
        self._taken = list(named)

    def replace(self, step: Move) -> None:
        drafter = self._drafter
        pairs = [
            (old, new) for old in self._active(step, step.factor) for new in self._spare(step, step.successor)
        ]
        akin = [pair for pair in pairs if drafter.picky and drafter.akin(*pair)]
        old, new = self._rng.choice(akin or [pair for pair in pairs if drafter.alike(*pair)] or pairs)
        self._taken += [old, new]
        outgoing = self._factor(old)
        direction = drafter.mechanism.candidates[new].direction or outgoing.direction
        self._put(old, self._entrant(new, direction, abs(outgoing.weight or 0.0)))

    def reverse(self, step: Move) -> None:
        factor = self._factor(self._pick(self._active(step, step.factor)))
        self._put(factor.field, reversed_factor(factor))

    def introduce(self, step: Move) -> None:
        name = self._pick(self._spare(step, step.factor))
        share = self._rng.uniform(0.6, 1.4) / (len(self.rule.factors) + 1)
        order = list(self._drafter.mechanism.candidates)
        factors = list(self.rule.factors)
        place = sum(order.index(factor.field) < order.index(name) for factor in factors)
        factors.insert(place, self._entrant(name, self._drafter.direction(name), share))
        self.rule = rebalanced(replace(self.rule, factors=tuple(factors)), name)

    def remove(self, step: Move) -> None:
        name = self._pick(self._active(step, step.factor))
        factors = tuple(factor for factor in self.rule.factors if factor.field != name)
        if not factors:
            raise _impossible(step, "it would leave no factor", "Introduce another one first.")
        self.rule = rebalanced(replace(self.rule, factors=factors))

    def restore(self, step: Restore, earlier: Mapping[str, HiddenRule]) -> None:
        self.rule = earlier[step.window]

    def switch(self, step: Switch) -> None:
        others: list[Family] = [each for each in FAMILIES if each != self.rule.family]
        family = step.family or self._rng.choice(others)
        if family == self.rule.family:
            raise _impossible(step, f"the rule is {family} already", "Name another family, or write `any`.")
        directed: list[tuple[str, Direction]] = [
            (f.field, f.direction or "rising") for f in self.rule.factors
        ]
        self.rule = self._drafter.drafted(family, directed)

    def assign(self, step: Assign) -> None:
        rule, value = self.rule, step.value
        if step.what == "evidence":
            assert isinstance(value, Formula)
            self.rule = replace(rule, evidence=value.term, text=value.span.text)
        elif step.what == "param":
            self.rule = replace(rule, params={**rule.params, step.owner: self._param(step)})
        elif not takes(rule.family, step.what):
            hint = f"Give the mechanism a family that has a {step.what}."
            raise _impossible(step, f"the rule is {rule.family}, so it has no {step.what}", hint)
        else:
            assert isinstance(value, Interval)
            self._set_number(step, value.draw(self._rng))

    def _param(self, step: Assign) -> float:
        if isinstance(step.value, Formula):
            value = float(column_evaluator(step.value.term)(self.rule.params, 1)[0])
            if not abs(value) < 1e300:
                raise _impossible(step, "it has no value", "Check it for a division by zero.")
            return value
        return step.value.draw(self._rng, whole=self._drafter.mechanism.params[step.owner].whole)

    def _set_number(self, step: Assign, value: float) -> None:
        if step.what == "band":
            self.rule = replace(self.rule, band=value)
            return
        factor = self._factor(self._active(step, step.owner)[0])
        self._put(
            factor.field,
            weighted(factor, value) if step.what == "weight" else replace(factor, threshold=value),
        )

    def _entrant(self, name: str, direction: Direction | None, weight: float) -> Factor:
        if self.rule.family != "additive":
            return Factor(name, direction, threshold=self._drafter.threshold(name))
        stated = self._drafter.mechanism.candidates[name].weight
        return weighted(Factor(name, direction), stated.draw(self._rng) if stated else weight)

    def _put(self, place_of: str, factor: Factor) -> None:
        factors = tuple(factor if each.field == place_of else each for each in self.rule.factors)
        self.rule = rebalanced(replace(self.rule, factors=factors), factor.field)

    def _factor(self, name: str) -> Factor:
        return next(factor for factor in self.rule.factors if factor.field == name)

    def _pick(self, names: Sequence[str]) -> str:
        self._taken.append(self._rng.choice(names))
        return self._taken[-1]

    def _active(self, step: Step, name: str | None) -> list[str]:
        return self._among(step, name, [factor.field for factor in self.rule.factors], "active")

    def _spare(self, step: Step, name: str | None) -> list[str]:
        active = [factor.field for factor in self.rule.factors]
        spare = [each for each in self._drafter.mechanism.candidates if each not in active]
        return self._among(step, name, spare, "inactive")

    def _among(self, step: Step, name: str | None, names: list[str], state: str) -> list[str]:
        """The choices for a name, or for `any`, among the factors that are in the state that a step needs."""
        choices = [each for each in names if (each == name if name else each not in self._taken)]
        if not choices:
            cause = f"`{name}` is not {state}" if name else f"no other factor is {state}"
            raise _impossible(step, cause, f"The {state} factors there are: {', '.join(names) or 'none'}.")
        return choices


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
    """The rule with its weights, if it has any, adding up to 1 again. That of the `kept` factor stands."""
    sizes = {factor.field: abs(factor.weight) for factor in rule.factors if factor.weight is not None}
    if not sizes:
        return rule
    fixed = {kept: sizes.pop(kept)} if kept and len(sizes) > 1 else {}
    sizes = fixed | shared_out(sizes, 1 - sum(fixed.values()))
    return replace(rule, factors=tuple(weighted(factor, sizes[factor.field]) for factor in rule.factors))


def _impossible(step: Step, cause: str, hint: str) -> RejectedSample:
    return RejectedSample("bad-change", step.span, f"`{step.span.text}` cannot be done: {cause}", hint)
