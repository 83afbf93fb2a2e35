"""Samples one certified stream."""

from __future__ import annotations

import random
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from ...language.diagnostics import SpecError, spec_error
from ...language.evaluate import EvaluationError
from ...scenario import SampleKey
from ...tables.sample import RowSampler
from ..episode import PHASES, ServeEpisode, ServeTask, Tag
from ..model import QUOTAS, ServePlan
from ..world.describe import describe_rule
from ..world.policy import in_force
from .answers import AnswerCounts
from .certificate import EXPOSED, best_constant, check_rules, check_tasks, is_exposed, least_evidence
from .decoy import sample_decoy
from .given import given_episode
from .natural import natural_stream
from .quotas import PhaseSampler
from .rejection import SamplingContext
from .timeline import is_random, sample_timeline
from .window import window_samplers

_WORLDS = 3
"""How often the shared rows are sampled, since by bad luck they may lack a row that some rule needs."""
_TIMELINES = 12
"""How often a timeline's choices are sampled, since some may lead to a change that no task shows."""
_SAMPLED_STARTS = 40
"""The same where the first policy is sampled too, so that every window can be unlucky."""


def sample_episode(plan: ServePlan, key: SampleKey) -> ServeEpisode:
    """Raises `SpecError`, with what rejected most samples, if no stream meets the quotas and certificate."""
    failures: list[SpecError] = []
    has_shared_rows = any(table.shared and not table.file for table in plan.tables.values())
    # Without quotas no choice is unlucky, and sampling again would only repeat the error.
    timelines = islice(resolved_plans(plan, key.stream("timeline")), None if plan.sampling == QUOTAS else 1)
    for resolved in timelines:
        for attempt in range(_WORLDS if has_shared_rows else 1):
            rows = RowSampler(plan.plans, key.stream(f"stream/{attempt}"))
            try:
                check_wording(resolved)
                if plan.given:
                    return given_episode(resolved, plan.given, rows, key)
                return _stream(SamplingContext(resolved, rows), key)
            except SpecError as failure:
                failures.append(failure)
    raise failures[0]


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


def check_wording(plan: ServePlan) -> None:
    """Each rule's text must have a value in each window, since a run may have to state the true policy."""
    for index, window in enumerate(plan.hidden.windows):
        policy = in_force(plan.hidden, index)
        for rule in policy.rules.values():
            try:
                describe_rule(rule, policy)
            except EvaluationError as error:
                message = f"in `{window.name}`, what `{rule.name}` says has no value: {error}"
                raise spec_error("no-value", plan.rule_spans[rule.name], message, "Mend its holes.") from None


def _stream(context: SamplingContext, key: SampleKey) -> ServeEpisode:
    plan = context.plan
    if plan.sampling != QUOTAS:
        return natural_stream(context, key)
    check_tasks(context)
    windows = window_samplers(context, sample_decoy(plan, key.stream("decoy")))
    check_rules(windows)
    answers = {phase: AnswerCounts(plan.bounds.constant) for phase in PHASES}
    tasks: list[ServeTask] = []
    tags: list[Tag] = []
    evidence: list[int] = []
    exposed_windows = 0
    for window in windows:
        serving, tests = (PhaseSampler(window, phase, answers[phase]).sample() for phase in PHASES)
        tasks += (found.task for found in (*serving, *tests))
        tags += (found.labeled.tag for found in (*serving, *tests))
        exposed_windows += is_exposed(window, serving)
        window.finish()
        least = least_evidence(serving, tests)
        if least is not None:
            evidence.append(least)
    figures = {
        "hidden": sum(bool(tag.hidden) for tag in tags) / len(tags),
        "changed": sum(bool(tag.changed) for tag in tags) / len(tags),
    }
    if not all(kind.pitch for kind in plan.visible.kinds):
        figures["best_constant"] = best_constant(answers["test"], plan.bounds)
    if evidence:
        figures["least_evidence"] = float(min(evidence))
    if exposed_windows:
        figures[EXPOSED] = exposed_windows / len(windows)
    return ServeEpisode(
        id=key.id,
        scenario=plan.name,
        labels=plan.labels,
        certificate={name: round(figure, 4) for name, figure in figures.items()},
        visible=replace(context.visible, tasks=tuple(tasks)),
        hidden=replace(plan.hidden, tags=tuple(tags)),
    )
