"""Samples what a timeline leaves open: the first policy, the choices of its changes, and its lengths."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ...language.evaluate import needing_value
from ...timeline.model import RejectedSample, sample_lengths
from ..episode import Hidden, PolicyState, ServeWindow, Visible
from ..model import ServePlan
from ..world.changes import PolicySemantics, literal, makes_choices, resolve_policies
from ..world.documents import write_documents
from ..world.policy import Policy, describe_rule, in_force

_TRIES = 200
"""Samples of a timeline's choices, before a step that fails in each is reported."""
_TIMELINES = 12
"""How often a timeline's choices are sampled, since some may lead to a change that no task shows."""
_SAMPLED_STARTS = 40
"""The same where the first policy is sampled too, so that every window can be unlucky."""


def is_random(plan: ServePlan) -> bool:
    """Whether the windows can differ from episode to episode."""
    return bool(plan.start.sampled) or makes_choices(plan.timeline) or _lengths_vary(plan)


def sample_timeline(plan: ServePlan, rng: random.Random) -> ServePlan:
    """The plan with a fresh sample of its windows.

    Raises `SpecError` if every sample has a step that cannot be done or that changes nothing.
    """
    windows = _with_policies(plan, rng)
    if _lengths_vary(plan):
        lengths = sample_lengths(plan.lengths, plan.serving_total, rng)
        windows = [replace(window, serve=length) for window, length in zip(windows, lengths, strict=True)]
    hidden = replace(plan.hidden, windows=tuple(windows))
    return dataclasses.replace(plan, hidden=hidden, visible=_documenting(plan, windows[0].state))


def _lengths_vary(plan: ServePlan) -> bool:
    return any(length.least < length.most for length in plan.lengths)


def _with_policies(plan: ServePlan, rng: random.Random) -> Sequence[ServeWindow]:
    semantics = PolicySemantics(plan.hidden, plan.priors, plan.start.sampled)
    rejections: list[RejectedSample] = []
    for _ in range(_TRIES if is_random(plan) else 1):
        try:
            return resolve_policies(semantics, plan.timeline, _first_policy(plan, rng), rng)
        except RejectedSample as rejection:
            rejections.append(rejection)
    # Earlier steps failed only by bad luck, since some sample got past them.
    raise max(rejections, key=lambda rejection: rejection.span.start).as_error()


def _first_policy(plan: ServePlan, rng: random.Random) -> PolicyState:
    values = dict(plan.start.state.values)
    profiles = dict(plan.start.state.profiles)
    for name in plan.start.params:
        values[name] = literal(plan.priors[name].sample(rng))
    for name in plan.start.mechanisms:
        profiles[name] = rng.choice(plan.hidden.profiles[name]).name
    return replace(plan.start.state, values=values, profiles=profiles)


def _documenting(plan: ServePlan, first: PolicyState) -> Visible:
    """A param with no `documented` is documented with its first value, which may have been sampled."""
    start, visible = plan.start, plan.visible
    if all(name in start.documented for name in start.params):
        return visible
    values = first.values | start.documented
    message = "with some sampled values, a hole in the documents has no value"
    hint = "Narrow the params' types, or give each a `documented` value."
    with needing_value(plan.windows[0].span, message, hint):
        documents = write_documents(start.documents, Policy(visible.rules, values), list(plan.tasks.values()))
    return replace(visible, documents=documents, values={name: values[name] for name in visible.values})


def resolved_plans(plan: ServePlan, rng: random.Random) -> Iterator[ServePlan]:
    """The plan with several distinct samples of its timeline's choices, or as it is if there are none."""
    if not is_random(plan):
        yield plan
        return
    seen = []
    for _ in range(_SAMPLED_STARTS if plan.start.sampled else _TIMELINES):
        sampled = sample_timeline(plan, rng)
        if sampled.hidden not in seen:
            seen.append(sampled.hidden)
            yield sampled


def check_wording(plan: ServePlan, hidden: Hidden) -> None:
    """Each rule's text must have a value in each window, since a run may have to state the true policy."""
    for index, window in enumerate(hidden.windows):
        policy = in_force(hidden, index)
        for rule in policy.rules.values():
            message = f"in `{window.name}`, what `{rule.name}` says has no value"
            with needing_value(plan.rule_spans[rule.name], message, "Mend its holes."):
                describe_rule(rule, policy)
