"""The edits that a window implies: those that can be read off its rule, the rule before and the spec.

Release 1.0 stored no edits, so this is how its episodes are forked. An episode is identified by its bytes,
and runs can be compared only on the same episodes. So the sampler too leaves out edits that are implied,
and what this module returns for a given window must not change.
"""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence

from ..language.evaluate import EvaluationError
from ..timeline.model import ChangeStep, WindowPlan
from .changes import formula_edit, param_value, refitting
from .episode import ExploreWindow, Factor, HiddenRule, RuleEdit
from .model import Formula, Setting, is_shift

_ROUNDING = 1e-3
"""Weights are rounded after every edit, so ratios that differ by less than this are the same."""


def implied_edits(
    plan: WindowPlan[Setting], rule: HiddenRule, earlier: Sequence[ExploreWindow]
) -> tuple[RuleEdit, ...]:
    """The edits that lead to a window's rule. The `plan` of a window that a fork added has no changes."""
    if not earlier:
        return ()
    before, steps = earlier[-1].rule, plan.steps
    edits: list[RuleEdit] = []
    for index, step in enumerate(plan.steps):
        if step.verb == "restore" and step.name:
            restored = next(window for window in earlier if window.name == step.name)
            before, steps = restored.rule, plan.steps[index + 1 :]
            edits = [RuleEdit("restore", restored.name)]
    if rule == before and not steps:
        return tuple(edits)

    if rule.family == "formula":
        edits += _formula_edits(before, rule, steps)
    else:
        edits += _factor_edits(before, rule, steps)
    closing = [edit.verb for change in plan.changes for edit in refitting(change)]
    recalibrated = "recalibrate" in closing or rule.knots != before.knots
    return (*edits, RuleEdit("recalibrate" if recalibrated else "refit"))


def _formula_edits(
    before: HiddenRule, after: HiddenRule, steps: Sequence[ChangeStep[Setting]]
) -> list[RuleEdit]:
    """The steps as they are written, and then plain values for whatever they do not account for."""
    edits: list[RuleEdit] = []
    params, evidence = dict(before.params), before.evidence
    for step in steps:
        if step.name is None or step.value is None or is_shift(step):
            continue
        what, value = step.value
        if not isinstance(value, Formula):
            params[step.name] = after.params[step.name]
            edits.append(RuleEdit("set", step.name, what="param", number=params[step.name]))
            continue
        if what == "evidence":
            evidence = value.term
        else:
            try:
                params[step.name] = param_value(value.term, params)
            except EvaluationError:
                continue
        edits.append(formula_edit(step.name, step.value))
    for name, number in after.params.items():
        if number != params[name]:
            edits.append(RuleEdit("set", name, what="param", number=number))
    if evidence != after.evidence:
        edits.append(RuleEdit("set", what="evidence", expression=after.evidence, text=after.text))
    return edits


def _factor_edits(
    before: HiddenRule, after: HiddenRule, steps: Sequence[ChangeStep[Setting]]
) -> Iterator[RuleEdit]:
    old = {factor.field: factor for factor in before.factors}
    kept = [(old[factor.field], factor) for factor in after.factors if factor.field in old]
    yield from _membership_edits(before, after, steps)
    for was, now in kept:
        if was.direction != now.direction:
            yield RuleEdit("reverse", now.field)
    if after.family != before.family:
        yield RuleEdit("switch", after.family, after.factors, number=after.band or None)
        return

    written = {(step.value.what, step.name) for step in steps if step.value}
    reweighted = [name for what, name in written if what == "weight"] or _reweighted(kept)
    for factor in after.factors:
        name = factor.field
        if factor.weight is not None and name in reweighted:
            yield RuleEdit("set", name, what="weight", number=abs(factor.weight))
        moved = name in old and old[name].threshold != factor.threshold
        if moved or ("threshold", name) in written:
            yield RuleEdit("set", name, what="threshold", number=factor.threshold)
    if after.band != before.band:
        yield RuleEdit("set", what="band", number=after.band)


def _membership_edits(
    before: HiddenRule, after: HiddenRule, steps: Sequence[ChangeStep[Setting]]
) -> Iterator[RuleEdit]:
    old = [factor.field for factor in before.factors]
    new = [factor.field for factor in after.factors]
    leaving = [name for name in old if name not in new]
    entering = [factor for factor in after.factors if factor.field not in old]
    # A successor takes its predecessor's place, so the two lists pair up in order.
    replaced = min(len(leaving), len(entering))
    if steps and all(step.verb != "replace" for step in steps):
        replaced = 0
    for name, factor in zip(leaving[:replaced], entering, strict=False):
        yield RuleEdit("replace", name, (factor,))
    for factor in entering[replaced:]:
        yield RuleEdit("introduce", factor.field, (factor,))
    for name in leaving[replaced:]:
        yield RuleEdit("remove", name)


def _reweighted(kept: Sequence[tuple[Factor, Factor]]) -> list[str]:
    """The factors whose weight was set. The others were only scaled, all by one ratio, to add up to 1."""
    ratios = {now.field: abs(now.weight / was.weight) for was, now in kept if was.weight and now.weight}
    if not ratios:
        return []
    common = statistics.median_low(ratios.values())
    return [name for name, ratio in ratios.items() if abs(ratio / common - 1) > _ROUNDING]
