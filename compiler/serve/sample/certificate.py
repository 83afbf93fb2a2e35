"""What is verified of a whole stream: each task and rule can occur, and little can be had without learning.

What concerns one task is verified as it is sampled (`reachability.py`), and what concerns one window as it is
filled (`slots.py`).
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, cycle, islice

from ...language.diagnostics import spec_error
from ...tables.sample import Unmet
from ..episode import Hidden, PolicyRule
from ..model import ServeBounds
from ..world.labeling import LabeledTask, constant_answers
from ..world.policy import Policy
from .constraint_builder import ConstraintBuilder
from .rejection import MAX_WORK, Rejections, SampledTask, SamplingContext
from .slots import Tally
from .targets import TIMELINES, actions_of
from .window import WindowSampler

_CANDIDATES = 300


def check_tasks(context: SamplingContext) -> None:
    """Each kind of task must be able to meet its `require` lines, and those of its tables."""
    for kind in context.plan.tasks:
        rejections = Rejections()
        if next(context.search(kind, {}, rejections), None) is None:
            message = f"no task `{kind}` can be sampled: {rejections}"
            hint = "Loosen it, or widen the ranges that the rows are sampled from."
            raise spec_error("unsatisfiable", rejections.span, message, hint)


def check_rules(windows: Sequence[WindowSampler]) -> Iterator[str]:
    """Each rule on an action that tasks ask for must be able to decide one, in some window.

    Yields the documented ones that never hold, which are only a distraction.
    """
    context = windows[0].context
    plan = context.plan
    for rule in plan.hidden.rules:
        settings = [
            (builder, policy, kind)
            for window in windows
            for builder, policies in zip(window.sampler.constraints, window.sampler.policies, strict=True)
            for policy in (policies.truth, policies.documents)
            for kind in window.plan.weights
            if rule.name in policy.rules and set(rule.actions) & set(actions_of(plan.tasks[kind].kind))
        ]
        if not settings:
            continue
        decides = _can_hold(context, rule, settings, first=True)
        if decides or decides is None:
            continue
        span = plan.rule_spans[rule.name]
        if _can_hold(context, rule, settings, first=False):
            message = f"`{rule.name}` never decides: wherever it holds, an earlier rule does too"
            hint = "Move it up, with `before = …` in an extension, or narrow the earlier rule."
            raise spec_error("masked", span, message, hint)
        if rule.name not in windows[0].sampler.policies[0].documents.rules:
            message = (
                f"`{rule.name}` held for none of {max(_CANDIDATES, len(settings))} tasks sampled to meet it"
            )
            hint = "Compare its condition with the fields' ranges and the tasks' `require` lines."
            raise spec_error("unsatisfiable", span, message, hint)
        yield rule.name


def _can_hold(
    context: SamplingContext,
    rule: PolicyRule,
    settings: Sequence[tuple[ConstraintBuilder, Policy, str]],
    first: bool,
) -> bool | None:
    """Whether a rule can be made to hold in one of the settings: a window's builder, a policy and a kind.

    With `first`, no earlier rule may hold too. The result is None if too few tasks could be sampled to tell,
    which has a diagnostic of its own.
    """
    sampled, candidates = 0, context.candidates
    wanted, budget = max(_CANDIDATES, len(settings)), candidates.work + MAX_WORK
    for builder, policy, kind in cycle(settings):
        if sampled == wanted or candidates.work > budget:
            break
        with suppress(Unmet):
            candidate = candidates.sample(kind, policy.values)
            sampled += 1
            if builder.can_hold(candidate.search, candidate.plan.kind, rule, policy, first):
                return True
    return False if sampled == wanted else None


def check_constant(tests: Tally, bounds: ServeBounds) -> None:
    """No constant answer may get too many of the test tasks right."""
    answer, count = max(chain(*tests.right), key=tests.times_right, default=""), tests.slots.total()
    if tests.times_right(answer) > math.ceil(bounds.constant * count):
        message = (
            f"the constant answer `{answer}` is right for {tests.times_right(answer):.0f} of {count} test "
            f"tasks, and the certificate allows {bounds.constant:.0%}"
        )
        hint = (
            "Add rules or tasks with other outcomes, lower `hidden`, or write `certificate { constant = … }`."
        )
        raise spec_error("uncertified", bounds.span, message, hint)


def unearned(tests: Sequence[SampledTask]) -> float:
    """The most informedness that an agent can expect which knows both timelines, and not the coin.

    Informedness is the weight of the tests that it gets right, less 1. Under one timeline each class weighs
    1 in all, or 2 if it is the only one. Where the timelines disagree, at most one of them pays.
    """
    tests = [task for task in tests if task.labels[0].tag.hidden is not None]
    sizes = [Counter(task.labels[own].tag.hidden for task in tests) for own in TIMELINES]
    expected = 0.0
    for task in tests:
        pairs = zip(sizes, task.labels, strict=True)
        weights = [2 / len(size) / size[labeled.tag.hidden] for size, labeled in pairs]
        expected += (sum(weights) if task.is_agreed else max(weights)) / 2
    return max(0.0, expected - 1)


def figures(hidden: Hidden, tasks: Sequence[LabeledTask]) -> dict[str, float]:
    """What a certificate records of any stream. `tasks` are all of it, labelled under the timeline."""
    remaining = iter(tasks)
    right: Counter[str] = Counter()
    evidence: list[int] = []
    for window in hidden.windows:
        serving, tests = list(islice(remaining, window.serve)), list(islice(remaining, window.test))
        right.update(answer for task in tests for answer in constant_answers(task.outcome))
        taught = _hidden_components(serving)
        evidence += (taught[component] for component in _hidden_components(tests))
    found = {
        "hidden": sum(bool(task.tag.hidden) for task in tasks) / len(tasks),
        "changed": sum(bool(task.tag.changed) for task in tasks) / len(tasks),
    }
    if not all(task.outcome.profile for task in tasks):
        found["best_constant"] = max(right.values(), default=0) / (sum(w.test for w in hidden.windows) or 1)
    if evidence:
        found["least_evidence"] = min(evidence)
    return {name: round(float(figure), 4) for name, figure in found.items()}


def _hidden_components(tasks: Sequence[LabeledTask]) -> Counter[str]:
    return Counter(name for task in tasks if task.tag.hidden for name in task.tag.components)
