"""What is verified of a whole stream: each task and rule can occur, and no constant answer does well.

What concerns one task is verified as it is sampled (`reachability.py`), and what concerns one window as it is
filled (`quotas.py`).
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from ...language.diagnostics import Span, spec_error
from ...tables.sample import Unmet
from ..episode import PolicyRule
from ..model import ServeBounds
from ..world.policy import Policy
from .rejection import MAX_WORK, Rejection, RejectionSampler, SampledTask, SamplingContext
from .slots import AnswerCounts
from .targets import actions_of
from .window import WindowSampler

EXPOSED = "exposed"
"""The figure for the share of the windows whose serving tasks favour the true policy over the decoy."""

_CANDIDATES = 300


def check_tasks(context: SamplingContext) -> None:
    """Each kind of task must be able to meet its `require` lines, and those of its tables."""
    candidates = context.candidates
    for kind in context.plan.tasks:
        rejections: Counter[tuple[Span, str]] = Counter()
        budget = candidates.work + MAX_WORK
        while candidates.work < budget:
            try:
                candidates.sample(kind, {})
                break
            except Unmet as unmet:
                rejections[unmet.span, str(unmet)] += 1
        else:
            rejection = Rejection.commonest(rejections)
            hint = "Loosen it, or widen the ranges that the rows are sampled from."
            raise spec_error(
                "unsatisfiable", rejection.span, f"no task `{kind}` can be sampled: {rejection}", hint
            )


def check_rules(windows: Sequence[WindowSampler]) -> None:
    """Each rule on an action that tasks ask for must be able to decide one, in some window."""
    plan = windows[0].sampler.context.plan
    for rule in plan.hidden.rules:
        settings = [
            (window.sampler, policy, kind)
            for window in windows
            for policy in (window.sampler.policies.truth, window.sampler.policies.documents)
            for kind in window.plan.weights
            if rule.name in policy.rules and set(rule.actions) & set(actions_of(plan.tasks[kind].kind))
        ]
        if not settings:
            continue
        decides = _can_hold(rule, settings, first=True)
        if decides or decides is None:
            continue
        span = plan.rule_spans[rule.name]
        if _can_hold(rule, settings, first=False):
            message = f"`{rule.name}` never decides: wherever it holds, an earlier rule does too"
            hint = "Move it up, with `before = …` in an extension, or narrow the earlier rule."
            raise spec_error("masked", span, message, hint)
        # A documented rule that never holds is only a decoy.
        if rule.name not in windows[0].sampler.policies.documents.rules:
            message = (
                f"`{rule.name}` held for none of {max(_CANDIDATES, len(settings))} tasks sampled to meet it"
            )
            hint = "Compare its condition with the fields' ranges and the tasks' `require` lines."
            raise spec_error("unsatisfiable", span, message, hint)


def _can_hold(
    rule: PolicyRule, settings: Sequence[tuple[RejectionSampler, Policy, str]], first: bool
) -> bool | None:
    """Whether a rule can be made to hold in one of the settings: a window's sampler, a policy and a kind.

    With `first`, no earlier rule may hold too. The result is None if too few tasks could be sampled to tell,
    which has a diagnostic of its own.
    """
    sampled, candidates = 0, settings[0][0].context.candidates
    wanted, budget = max(_CANDIDATES, len(settings)), candidates.work + MAX_WORK
    for sampler, policy, kind in itertools.cycle(settings):
        if sampled == wanted or candidates.work > budget:
            break
        with suppress(Unmet):
            candidate = candidates.sample(kind, policy.values)
            sampled += 1
            if sampler.constraints.can_hold(candidate.search, candidate.plan.kind, rule, policy, first):
                return True
    return False if sampled == wanted else None


def best_constant(answers: AnswerCounts, bounds: ServeBounds) -> float:
    """The share of the test tasks that the best constant answer gets right."""
    answer, right = max(answers.right.items(), key=lambda pair: pair[1], default=("", 0))
    if right > math.ceil(bounds.constant * answers.planned):
        message = (
            f"the constant answer `{answer}` is right for {right} of {answers.planned} test tasks, "
            f"and the certificate allows {bounds.constant:.0%}"
        )
        hint = (
            "Add rules or tasks with other outcomes, lower `hidden`, or write `certificate { constant = … }`."
        )
        raise spec_error("uncertified", bounds.span, message, hint)
    return right / max(answers.planned, 1)


def least_evidence(serving: Sequence[SampledTask], tests: Sequence[SampledTask]) -> int | None:
    """The fewest serving tasks that any tested hidden component of a window decides."""
    evidence = Counter(_hidden_components(serving))
    return min((evidence[name] for name in _hidden_components(tests)), default=None)


def _hidden_components(tasks: Sequence[SampledTask]) -> list[str]:
    tags = (task.labeled.tag for task in tasks)
    return [name for tag in tags if tag.hidden for name in tag.components]


def is_exposed(window: WindowSampler, serving: Sequence[SampledTask]) -> bool:
    """Whether a sampled policy has more serving tasks than its decoy, or alone had room to be taught."""
    requests = [task for task in serving if task.labeled.outcome.profile is None]
    hidden = sum(bool(task.labeled.tag.hidden) for task in requests)
    if not (window.uncertain and hidden):
        return False
    hidden_under_decoy = sum(task.is_hidden_under_rival for task in requests)
    is_taught_alone = bool(window.taught) and not window.rival.taught
    return hidden > hidden_under_decoy or is_taught_alone
