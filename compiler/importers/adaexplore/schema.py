"""A line of AdaExploreBench's published files, as far as playing and scoring need it."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from ...explore.check.timeline import MAX_BATCHES, MAX_CASES

DYNAMIC = "adaexplorebench_episode_v8"
STATIC = "adaexplorebench_episode_v7"

Name = Annotated[str, Meta(min_length=1)]


class Unsound(Exception):
    """A line is JSON with the right keys, but they do not add up to an episode."""


class Header(Struct):
    """Read first, so that a line of another version is not blamed for its keys."""

    schema_version: str


class PublishedExpr(Struct):
    """A node of a constraint: a constant, a field, or an operator with the operands that it takes."""

    const: float | None = None
    field: str | None = None
    op: str | None = None
    args: list[PublishedExpr] = []
    arg: PublishedExpr | None = None
    left: PublishedExpr | None = None
    right: PublishedExpr | None = None
    condition: PublishedExpr | None = msgspec.field(default=None, name="if")
    then: PublishedExpr | None = None


class PublishedConstraint(Struct):
    id: str
    expr: PublishedExpr
    description: str = ""


class PublishedField(Struct):
    type: Literal["integer", "decimal"]
    minimum: float
    maximum: float
    typical_range: tuple[float, float] | None = None
    display_name: str = ""
    description: str = ""
    unit: str | None = None


class PublishedAction(Struct):
    action_id: Name
    display_name: str = ""
    description: str = ""


class Interaction(Struct):
    action_batch_count: Annotated[int, Meta(ge=1, le=MAX_BATCHES)]
    action_batch_size: Annotated[int, Meta(ge=1, le=MAX_CASES)]


class PublishedTask(Struct):
    agent_role: str
    actions: Annotated[list[PublishedAction], Meta(min_length=4, max_length=4)]
    fields: dict[Name, PublishedField]
    interaction_protocol: Interaction
    feasibility_constraints: list[PublishedConstraint] = []


class Calibration(Struct):
    method: str | None = None
    evidence_knots: tuple[float, float, float] | None = None
    score_knots: tuple[float, float, float] = (-0.5, 0.0, 0.5)
    negative_anchor: float = -1.0
    positive_anchor: float = 1.0


class PublishedRule(Struct):
    family: Literal[
        "additive_aggregation", "conjunctive_gating", "disjunctive_sufficiency", "lexicographic_priority"
    ]
    relevant_fields: Annotated[list[str], Meta(min_length=1)]
    field_directions: dict[str, Literal[1, -1]]
    score_calibration: Calibration | None = None
    weights: dict[str, float] = {}
    bias: float = 0.0
    thresholds: dict[str, float] = {}
    priority_order: list[str] = []
    indifference_band: float | None = None


class PublishedTransition(Struct):
    after_action_batch: Annotated[int, Meta(ge=1)]
    pre_rule: PublishedRule
    post_rule: PublishedRule


class PublishedCase(Struct):
    context_id: Name
    raw_values: dict[str, float]


class PublishedBatch(Struct):
    batch_number: int
    context_ids: list[str]


class PublishedPhase(Struct):
    """Some batches, and the cases that they name."""

    cases: list[PublishedCase]
    batches: list[PublishedBatch]


class Provenance(Struct):
    domain: str
    template_id: Name


class Episode(Struct):
    episode_id: Name
    seed: int
    provenance: Provenance
    agent_task: PublishedTask


class DynamicEvaluation(Struct):
    transition: PublishedTransition


class Dynamic(Episode):
    evaluation: DynamicEvaluation
    shared_prefix: PublishedPhase
    post_branches: dict[str, PublishedPhase]


class StaticEvaluation(Struct):
    rule: PublishedRule


class Static(Episode):
    evaluation: StaticEvaluation
    cases: list[PublishedCase]
    batches: list[PublishedBatch]
