"""All that is known of the forms in which earlier releases stored episodes.

A step rewrites an episode's plain JSON from one format to the next, in place. To change how a protocol's
episodes are stored, append a step to its list in `_STEPS`: that raises its format. A new field with a default
needs no step.

Format 1 left out of a window's edits what its spec implies. Only a fork's change reads those parts, so only
it gives a step the checked scenario, and playing an old episode needs no spec.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from .language.evaluate import EvaluationError
from .scenario import Scenario

if TYPE_CHECKING:  # Reading one protocol's episodes imports neither another protocol nor the parser.
    from .explore.check import ExploreScenario
    from .explore.episode import Factor, HiddenRule
    from .explore.model import Setting
    from .serve.check.scenario import ServeScenario
    from .timeline.model import ChangeStep, WindowPlan

Json = dict[str, Any]


def latest_format(protocol: str) -> int:
    return 1 + len(_STEPS.get(protocol, ()))


def upgrade(protocol: str, episode: Json, found: int, scenario: Scenario | None) -> None:
    """Bring an episode from the format in which it was `found` to the latest."""
    for step in _STEPS.get(protocol, [])[found - 1 :]:
        step(episode, scenario)


def _serve_1_to_2(episode: Json, scenario: ServeScenario | None) -> None:
    """An action's body was split by kind of step, and a `reverse` was stored as the value that it gave."""
    for action in episode["visible"]["actions"]:
        action["steps"] = [
            *({"step": "require", **guard} for guard in action.pop("guards", ())),
            *action.get("steps", ()),
            *({"step": "set", **assignment} for assignment in action.pop("assignments", ())),
            *({"step": "create", "row": row} for row in action.pop("creations", ())),
        ]
    if scenario is None:
        return
    for plan, window in zip(scenario.plan.timeline, episode["hidden"]["windows"], strict=True):
        verbs = [step.verb for step in plan.steps for _ in range(2 if step.verb == "replace" else 1)]
        for verb, edit in zip(verbs, window.get("edits", ()), strict=False):
            if verb == "reverse":
                param = {"is": "var", "name": edit["name"]}
                edit["expression"] = {"is": "apply", "operator": "not", "arguments": [param]}


def _explore_1_to_2(episode: Json, scenario: ExploreScenario | None) -> None:
    """A window had no edits if they can be read off its rule, the rules before and the spec."""
    if scenario is None:
        return
    from .explore.episode import HiddenRule

    plans = {plan.name: plan for plan in scenario.plan.timeline.windows}
    earlier: dict[str, HiddenRule] = {}
    for window in episode["hidden"]["windows"]:
        rule = msgspec.convert(window["rule"], HiddenRule)
        if earlier and "edits" not in window:
            window["edits"] = msgspec.to_builtins(list(_edits(plans.get(window["name"]), rule, earlier)))
        earlier[window["name"]] = rule


def _edit(verb: str, name: str = "", **parts: object) -> Json:
    return {"verb": verb, "name": name, **parts}


def _edits(
    plan: WindowPlan[Setting] | None, rule: HiddenRule, earlier: Mapping[str, HiddenRule]
) -> Iterator[Json]:
    """Those that lead to a window's rule. A window that a fork added has no `plan`."""
    from .explore.changes import refitting

    *_, before = earlier.values()
    steps, changes = (plan.steps, plan.changes) if plan else ([], ())
    if restores := [(n, step.name) for n, step in enumerate(steps) if step.verb == "restore" and step.name]:
        index, restored = restores[-1]
        before, steps = earlier[restored], steps[index + 1 :]
        yield _edit("restore", restored)
    if rule == before and not steps:
        return
    yield from (_formula_edits if rule.family == "formula" else _factor_edits)(before, rule, steps)
    closing = [edit.verb for change in changes for edit in refitting(change)]
    yield _edit("recalibrate" if "recalibrate" in closing or rule.knots != before.knots else "refit")


def _formula_edits(
    before: HiddenRule, after: HiddenRule, steps: Sequence[ChangeStep[Setting]]
) -> Iterator[Json]:
    """The steps as they are written, and then plain values for whatever they do not account for."""
    from .explore.changes import param_value
    from .explore.model import Formula

    params, evidence = dict(before.params), before.evidence
    for step in steps:
        match step.name, step.value:
            case _, ("evidence", Formula(evidence, span)):
                yield _edit("set", what="evidence", expression=evidence, text=span.text)
            case str(name), ("param", Formula(term)):
                with suppress(EvaluationError):
                    params[name] = param_value(term, params)
                    yield _edit("set", name, what="param", expression=term)
            case str(name), ("param", _):
                params[name] = after.params[name]
                yield _edit("set", name, what="param", number=params[name])
    for name, number in after.params.items():
        if number != params[name]:
            yield _edit("set", name, what="param", number=number)
    if evidence != after.evidence:
        yield _edit("set", what="evidence", expression=after.evidence, text=after.text)


def _factor_edits(
    before: HiddenRule, after: HiddenRule, steps: Sequence[ChangeStep[Setting]]
) -> Iterator[Json]:
    old, new = ({factor.field: factor for factor in rule.factors} for rule in (before, after))
    leaving = [name for name in old if name not in new]
    entering = [name for name in new if name not in old]
    kept = [(old[name], new[name]) for name in new if name in old]
    if not steps or any(step.verb == "replace" for step in steps):
        while leaving and entering:  # A successor takes its predecessor's place, so they pair up in order.
            yield _edit("replace", leaving.pop(0), factors=[new[entering.pop(0)]])
    yield from (_edit("introduce", name, factors=[new[name]]) for name in entering)
    yield from (_edit("remove", name) for name in leaving)
    yield from (_edit("reverse", now.field) for was, now in kept if was.direction != now.direction)
    if after.family != before.family:
        yield _edit("switch", after.family, factors=after.factors, number=after.band or None)
        return

    written = {(step.value.what, step.name) for step in steps if step.value}
    reweighted = [name for what, name in written if what == "weight"] or _reweighted(kept)
    for name, factor in new.items():
        if factor.weight is not None and name in reweighted:
            yield _edit("set", name, what="weight", number=abs(factor.weight))
        if ("threshold", name) in written or old.get(name, factor).threshold != factor.threshold:
            yield _edit("set", name, what="threshold", number=factor.threshold)
    if after.band != before.band:
        yield _edit("set", what="band", number=after.band)


def _reweighted(kept: Sequence[tuple[Factor, Factor]]) -> list[str]:
    """The factors whose weight was set. The others were only scaled by one ratio, and rounded."""
    ratios = {now.field: abs(now.weight / was.weight) for was, now in kept if was.weight and now.weight}
    common = statistics.median_low(ratios.values() or [1])
    return [name for name, ratio in ratios.items() if abs(ratio / common - 1) > 1e-3]


_STEPS: dict[str, list[Callable[[Json, Any], None]]] = {
    "explore": [_explore_1_to_2],
    "serve": [_serve_1_to_2],
}
