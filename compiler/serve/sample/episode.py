"""Samples one certified stream."""

from __future__ import annotations

from itertools import islice

from msgspec.structs import replace

from ...language.diagnostics import SpecError
from ...scenario import SampleKey
from ...tables.sample import RowSampler
from ..episode import PHASES, ServeEpisode, ServeTask, Tag
from ..model import QUOTAS, ServePlan
from .certificate import EXPOSED, best_constant, check_rules, check_tasks, is_exposed, least_evidence
from .decoy import sample_decoy
from .given import given_episode
from .natural import natural_stream
from .quotas import PhaseSampler
from .rejection import SamplingContext
from .slots import AnswerCounts
from .timeline import check_wording, resolved_plans
from .window import window_samplers

_WORLDS = 3
"""How often the shared rows are sampled, since by bad luck they may lack a row that some rule needs."""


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
