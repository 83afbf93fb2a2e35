"""What the verbs of a change mean for a policy, and the windows that a timeline's changes lead to."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from ...language import dates, ir
from ...language.evaluate import EvaluationError, evaluator, written
from ...language.ir import Term
from ...timeline.changes import AppliedEdit, Choices, resolve_window
from ...timeline.model import (
    Change,
    ChangeStep,
    RejectedSample,
    ResolvedWindow,
    WindowPlan,
    check_notice,
    impossible,
)
from ...timeline.priors import Prior, Sampled
from ..episode import Edit, Hidden, PolicyState, ServeWindow
from ..model import NumberRange, ParamValue

_Value = bool | int | float | str | Decimal | list["_Value"] | dict[str, "_Value"]

_LONGEST_VALUE = 10_000
"""In characters. A value that is computed from itself can double with every change."""


@dataclass(frozen=True)
class PolicySemantics:
    """Serve's `Semantics`, for a scenario with the rules and profiles of `hidden`.

    `sampled` are the params and mechanisms whose first value is sampled.
    """

    hidden: Hidden
    priors: Mapping[str, Prior]
    sampled: Sequence[str]
    earlier: Sequence[PolicyState] = ()
    """The windows so far, whose profiles `any` passes over while there are others."""

    def resolve(self, step: ChangeStep[ParamValue], state: PolicyState, choices: Choices) -> Sequence[Edit]:
        """`replace`, `reverse` and `redraw` come down to the other verbs."""

        def chosen(name: str | None, among: Sequence[str], noun: str, condition: str) -> str:
            return name or choices.pick(choices.candidates(step, among, noun, condition))

        inactive = [rule.name for rule in self.hidden.rules if rule.name not in state.active]
        match step.verb:
            case "introduce":
                return [Edit("introduce", chosen(step.name, inactive, "rule", "inactive"))]
            case "remove":
                return [Edit("remove", chosen(step.name, state.active, "rule", "active"))]
            case "replace":
                return [
                    Edit("remove", chosen(step.name, state.active, "rule", "active")),
                    Edit("introduce", chosen(step.target, inactive, "rule", "inactive")),
                ]
            case "reverse":
                flags = [name for name, value in _values(state).items() if isinstance(value, bool)]
                name = chosen(step.name, flags, "param", "true or false")
                return [_computed(name, ir.Apply("not", (ir.Var(name),)), state)]
            case "switch":
                name = step.name if step.name in state.profiles else None
                name = chosen(name, self._switchable(), "mechanism", "given several profiles")
                return [self._switch(step, name, state, choices.rng)]
            case "redraw":
                name = chosen(step.name, self._redrawable(state), "param", "in use and open to sampling")
                return [self._redraw(step, name, state, choices.rng)]
            case _:
                return [_assignment(step, state, choices.rng)]

    def apply(self, state: PolicyState, edit: Edit) -> PolicyState:
        match edit.verb:
            case "set":
                value = _evaluated(edit.expression, state) if edit.expression else edit.value
                return replace(state, values={**state.values, edit.name: value})
            case "introduce":
                return replace(state, active=tuple(sorted({*state.active, edit.name})))
            case "remove":
                return replace(state, active=tuple(name for name in state.active if name != edit.name))
            case _:
                return replace(state, profiles={**state.profiles, edit.name: edit.profile})

    def closing(self, change: Change[ParamValue]) -> Sequence[Edit]:
        return ()

    def restoring(self, window: str) -> Edit:
        return Edit("restore", window)

    def _switchable(self) -> list[str]:
        return [name for name, profiles in self.hidden.profiles.items() if len(profiles) > 1]

    def _redrawable(self, state: PolicyState) -> list[str]:
        """What `redraw any` can mean. No task shows a change to a param that only inactive rules read."""
        read = {rule.name: set(ir.variables(rule.when)) for rule in self.hidden.rules}
        in_use = {name for rule in state.active for name in read[rule]}
        unused = {name for names in read.values() for name in names} - in_use
        params = [name for name in self.priors if name not in unused]
        return params + [name for name in self._switchable() if name in self.sampled]

    def _redraw(
        self, step: ChangeStep[ParamValue], name: str, state: PolicyState, rng: random.Random
    ) -> Edit:
        if name not in self.priors:
            return self._switch(step, name, state, rng)
        value = self.priors[name].sample_other(evaluator(state.values[name])({}), rng)
        if value is None:
            raise impossible(step, f"the type of `{name}` has no other value", "Widen it.")
        return Edit("set", name, literal(value))

    def _switch(
        self, step: ChangeStep[ParamValue], name: str, state: PolicyState, rng: random.Random
    ) -> Edit:
        if step.target:
            return Edit("switch", name, profile=step.target)
        current = state.profiles[name]
        others = [profile.name for profile in self.hidden.profiles[name] if profile.name != current]
        if not others:
            raise impossible(step, f"`{name}` has no other profile", "Give it a second `profile`.")
        used = {before.profiles[name] for before in self.earlier}
        unused = [profile for profile in others if profile not in used]
        return Edit("switch", name, profile=rng.choice(unused or others))


def makes_choices(timeline: Sequence[WindowPlan[ParamValue]]) -> bool:
    """Whether an `any`, a `redraw` or a range can make the policies differ from episode to episode."""

    def chooses(step: ChangeStep[ParamValue]) -> bool:
        open_target = step.verb in ("replace", "switch", "redraw") and step.target is None
        return open_target or step.name is None or isinstance(step.value, NumberRange)

    return any(chooses(step) for window in timeline for step in window.steps)


def resolve_policies(
    semantics: PolicySemantics,
    timeline: Sequence[WindowPlan[ParamValue]],
    state: PolicyState,
    rng: random.Random,
) -> list[ServeWindow]:
    """The windows with the policies that follow from a first one. Raises `RejectedSample` if a step fails."""
    resolved: list[ResolvedWindow[PolicyState, Edit]] = []
    for plan in timeline:
        semantics = dataclasses.replace(semantics, earlier=[window.state for window in resolved])
        resolved.append(resolve_window(semantics, plan, state, resolved, rng, verify=_check_effect))
        state = resolved[-1].state
        check_notice(plan, _values(state))
    return [
        replace(window, state=found.state, edits=found.edits, notice=found.notice)
        for window, found in zip(semantics.hidden.windows, resolved, strict=True)
    ]


def _assignment(step: ChangeStep[ParamValue], state: PolicyState, rng: random.Random) -> Edit:
    assert step.name is not None and step.value is not None
    if isinstance(step.value, NumberRange):
        current = evaluator(state.values[step.name])({})
        return Edit("set", step.name, literal(step.value.sample(rng, other_than=current)))
    if ir.variables(step.value):
        return _computed(step.name, step.value, state)
    return Edit("set", step.name, step.value)


def _computed(name: str, expression: Term, state: PolicyState) -> Edit:
    return Edit("set", name, _evaluated(expression, state), expression=expression)


def _values(state: PolicyState) -> Mapping[str, _Value]:
    return {name: evaluator(term)({}) for name, term in state.values.items()}


def _evaluated(expression: Term, state: PolicyState) -> Term:
    """What an expression over params comes to, as a term that reads none."""
    try:
        value = evaluator(expression)(_values(state))
        too_large = len(written(value)) > _LONGEST_VALUE
    except (ArithmeticError, ValueError):
        raise EvaluationError("its value is too large") from None
    if too_large:
        raise EvaluationError("its value is too large")
    return literal(value)


def literal(value: _Value | Sampled) -> Term:
    """A value as a term."""
    if isinstance(value, list):
        return ir.Items(tuple(map(literal, value)))
    if isinstance(value, dict):
        return ir.Apply("record", (literal(list(value)), literal(list(value.values()))))
    if isinstance(value, Decimal):
        return ir.Exact(value)
    if isinstance(value, float):
        return ir.Apply("float", (ir.Exact(Decimal(str(value))),))
    if isinstance(value, date):
        return dates.term_of(value)
    return ir.Const(value)


def _check_effect(
    change: Change[ParamValue], applied: list[AppliedEdit[PolicyState, Edit, ParamValue]]
) -> None:
    for each in applied:
        if _same(each.before, each.after):
            message = f"this changes nothing: {_already(each.edit)}"
            hint = "Remove this line, or see what the earlier changes left in force."
            raise RejectedSample("no-change", each.step.span, message, hint)
    if not applied or _same(applied[0].before, applied[-1].after):
        raise RejectedSample(
            "no-change", change.span, "this change leaves the policy as it was", "Remove it."
        )


def _same(first: PolicyState, second: PolicyState) -> bool:
    if (first.active, first.profiles) != (second.active, second.profiles):
        return False
    return _values(first) == _values(second)


def _already(edit: Edit) -> str:
    return {
        "set": f"`{edit.name}` has this value already",
        "introduce": f"`{edit.name}` is active already",
        "remove": f"`{edit.name}` is not active",
        "switch": f"`{edit.profile}` is in force already",
        "restore": f"the policy of `{edit.name}` is in force already",
    }[edit.verb]
