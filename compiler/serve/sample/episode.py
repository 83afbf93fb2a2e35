"""Draws one certified stream."""

from __future__ import annotations

from msgspec.structs import replace

from ...language.diagnostics import SpecError
from ...scenario import Draw
from ...tables.sample import RowSampler
from ..certificate import best_constant, check_rules, check_tasks, least_evidence
from ..episode import PHASES, ServeEpisode, ServeTask, Tag
from ..model import ServePlan
from .quotas import AnswerCounts, PhaseSampler
from .rejection import SamplingContext
from .window import WindowSampler

_WORLDS = 3
"""How often the shared rows are drawn, since by bad luck they may lack a row that some rule needs."""


def draw_episode(blueprint: ServePlan, draw: Draw) -> ServeEpisode:
    """Raises `SpecError`, with what turned down most draws, if no stream meets the quotas and certificate."""
    failures: list[SpecError] = []
    for attempt in range(_WORLDS if any(plan.shared for plan in blueprint.tables.values()) else 1):
        drawer = RowSampler(blueprint.plans, draw.stream(f"stream/{attempt}"))
        try:
            return _stream(SamplingContext(blueprint, drawer), draw)
        except SpecError as failure:
            failures.append(failure)
    raise failures[0]


def _stream(context: SamplingContext, draw: Draw) -> ServeEpisode:
    blueprint = context.plan
    check_tasks(context)
    windows = [WindowSampler(context, index) for index in range(len(blueprint.windows))]
    check_rules(windows)
    answers = {phase: AnswerCounts(blueprint.bounds.constant) for phase in PHASES}
    tasks: list[ServeTask] = []
    tags: list[Tag] = []
    evidence: list[int] = []
    for window in windows:
        serving, tests = (PhaseSampler(window, phase, answers[phase]).sample() for phase in PHASES)
        tasks += (found.task for found in (*serving, *tests))
        tags += (found.labeled.tag for found in (*serving, *tests))
        if (least := least_evidence(serving, tests)) is not None:
            evidence.append(least)
    figures = {
        "hidden": sum(tag.hidden for tag in tags) / len(tags),
        "changed": sum(tag.changed for tag in tags) / len(tags),
    }
    if not all(kind.pitch for kind in blueprint.visible.kinds):
        figures["best_constant"] = best_constant(answers["test"], blueprint.bounds)
    if evidence:
        figures["least_evidence"] = float(min(evidence))
    return ServeEpisode(
        id=draw.id,
        scenario=blueprint.name,
        labels=blueprint.labels,
        certificate={name: round(figure, 4) for name, figure in figures.items()},
        visible=replace(context.visible, tasks=tuple(tasks)),
        hidden=replace(blueprint.hidden, tags=tuple(tags)),
    )
