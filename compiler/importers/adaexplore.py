"""Importing AdaExploreBench's published episodes, dynamic and static.

The structs describe a line of its files, as far as playing and scoring need it.
"""

from __future__ import annotations

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from ..errors import InputError
from ..explore.check.timeline import MAX_BATCHES, MAX_CASES
from ..explore.episode import (
    Branch,
    Case,
    CaseField,
    Constraint,
    ExploreAction,
    ExploreEpisode,
    ExploreWindow,
    Factor,
    Family,
    Hidden,
    HiddenRule,
    Visible,
)
from ..files import read_lines
from ..language.ir import Apply, Const, Exact, Term, Var
from .published import differences, facts

BENCHMARK = "AdaExploreBench"

Name = Annotated[str, Meta(min_length=1)]

T = TypeVar("T")
_MAX_BYTES = 2_000_000_000
_PROBES = 16
"""The published runs allow this many before each batch, whatever budgets an episode states."""
_BRANCHES = (
    Branch("flip_50", "flip_50"),
    Branch("flip_25", "flip_25"),
    Branch("flip_75", "flip_75"),
    Branch("static_iid", "static_iid", changes=False),
    Branch("flip_50_no_change_control", "flip_50", changes=False),
    Branch("flip_50_eval_case_given", "flip_50", keep_cases=True),
    Branch("flip_50_probe_required", "flip_50", min_probes=4),
)
_FAMILIES: dict[str, Family] = {
    "additive_aggregation": "additive",
    "conjunctive_gating": "conjunctive",
    "disjunctive_sufficiency": "disjunctive",
    "lexicographic_priority": "lexicographic",
}
_ARITHMETIC = {"add": "+", "mul": "*", "sub": "-", "div": "/"}
_COMPARISONS = {"le": "<=", "lt": "<", "ge": ">=", "gt": ">", "eq": "=="}
_MAX_DEPTH = 50


class Unsound(Exception):
    """A line is JSON with the right keys, but they do not add up to an episode."""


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


class Episode(Struct, tag_field="schema_version"):
    episode_id: Name
    seed: int
    provenance: Provenance
    agent_task: PublishedTask


class DynamicEvaluation(Struct):
    transition: PublishedTransition


class Dynamic(Episode, tag="adaexplorebench_episode_v8"):
    evaluation: DynamicEvaluation
    shared_prefix: PublishedPhase
    post_branches: dict[str, PublishedPhase]


class StaticEvaluation(Struct):
    rule: PublishedRule


class Static(Episode, tag="adaexplorebench_episode_v7"):
    evaluation: StaticEvaluation
    cases: list[PublishedCase]
    batches: list[PublishedBatch]


def read_adaexplore(path: str | Path) -> Iterator[ExploreEpisode]:
    """The episodes of a published JSON Lines file. Raises `InputError` at the first bad line."""
    lines: dict[str, int] = {}
    for number, line in read_lines(path, max_bytes=_MAX_BYTES):
        try:
            episode = _episode(line)
        except (msgspec.ValidationError, Unsound) as error:
            raise InputError(f"{path}:{number}: not an {BENCHMARK} episode of v7 or v8: {error}.") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(
                f"{path}:{number}: the line is not valid JSON ({error}). A line holds one whole episode."
            ) from None
        first = lines.setdefault(episode.id, number)
        if first != number:
            raise InputError(
                f"{path}:{number}: the episode id `{episode.id}` is already used on line {first}."
            )
        yield episode
    if not lines:
        raise InputError(f"{path}: has no episodes.")


def adaexplore_notes(episodes: Sequence[ExploreEpisode]) -> tuple[str, ...]:
    """How some episodes differ in their counts from the published split that is nearest in size."""
    split, due = min(facts(BENCHMARK).items(), key=lambda pair: abs(pair[1]["episodes"] - len(episodes)))
    counts = {
        "episodes": len(episodes),
        "episodes with a change": sum(len(each.hidden.windows) > 1 for each in episodes),
        "scenarios": len({each.scenario for each in episodes}),
        "domains": len({each.labels["domain"] for each in episodes}),
        "families": len({each.labels["family"] for each in episodes}),
    }
    found = [f"{name} ({count:,}, not {due[name]:,})" for name, count in counts.items() if count != due[name]]
    return differences(BENCHMARK, {f"it differs from the {split} split in its": found})


def _episode(line: str) -> ExploreEpisode:
    source: Dynamic | Static = msgspec.json.decode(line, type=Dynamic | Static)
    visible = _visible(source)
    hidden = _dynamic(source, visible) if isinstance(source, Dynamic) else _static(source, visible)
    return ExploreEpisode(
        id=source.episode_id,
        scenario=source.provenance.template_id,
        labels={"domain": source.provenance.domain, "family": hidden.windows[0].rule.family},
        certificate={},
        visible=visible,
        hidden=hidden,
    )


def _visible(source: Episode) -> Visible:
    task = source.agent_task
    fields = [_field(name, field) for name, field in task.fields.items()]
    random.Random(source.seed).shuffle(fields)
    if len({action.action_id for action in task.actions}) < len(task.actions):
        raise Unsound("two actions have the same action_id")
    return Visible(
        role=task.agent_role,
        # The published runs do not send `scenario_description`.
        brief="",
        fields=tuple(fields),
        actions=tuple(ExploreAction(each.action_id, _about(each)) for each in task.actions),
        constraints=tuple(_constraint(each, task.fields) for each in task.feasibility_constraints),
        show_ranges=False,
        batches=task.interaction_protocol.action_batch_count,
        cases=task.interaction_protocol.action_batch_size,
        probes=_PROBES,
    )


def _field(name: str, field: PublishedField) -> CaseField:
    if not field.minimum < field.maximum:
        raise Unsound(f"the minimum of `{name}` is not below its maximum")
    return CaseField(
        name, field.type, field.minimum, field.maximum, field.typical_range, _about(field), field.unit or ""
    )


def _about(thing: PublishedField | PublishedAction) -> str:
    return ": ".join(filter(None, (thing.display_name, thing.description)))


def _dynamic(source: Dynamic, visible: Visible) -> Hidden:
    transition = source.evaluation.transition
    change = transition.after_action_batch
    if change >= visible.batches:
        raise Unsound(f"the change comes after batch {change}, but there are only {visible.batches}")
    branches = tuple(branch for branch in _BRANCHES if branch.cases in source.post_branches)
    if not branches:
        raise Unsound("post_branches has none of flip_25, flip_50, flip_75 and static_iid")
    first = _cases(source.shared_prefix, range(1, change + 1), visible, "shared_prefix")
    numbers = range(change + 1, visible.batches + 1)
    later = {
        key: _cases(source.post_branches[key], numbers, visible, f"post_branches.{key}")
        for key in dict.fromkeys(branch.cases for branch in branches)
    }
    return Hidden(
        windows=(
            ExploreWindow("before", change, _rule(transition.pre_rule, visible, "pre_rule")),
            ExploreWindow("after", len(numbers), _rule(transition.post_rule, visible, "post_rule")),
        ),
        branches=branches,
        first_cases=tuple(first.values()),
        later_cases={key: tuple(cases.values()) for key, cases in later.items()},
        case_ids={key: (*first, *cases) for key, cases in later.items()},
    )


def _static(source: Static, visible: Visible) -> Hidden:
    cases = _cases(source, range(1, visible.batches + 1), visible, "the episode")
    return Hidden(
        windows=(ExploreWindow("all", visible.batches, _rule(source.evaluation.rule, visible, "rule")),),
        branches=(Branch("default", "natural"),),
        first_cases=tuple(cases.values()),
        later_cases={"natural": ()},
        case_ids={"natural": tuple(cases)},
    )


def _cases(phase: PublishedPhase | Static, numbers: range, visible: Visible, where: str) -> dict[str, Case]:
    """By id, in order of play, and rounded as the published runs round them before scoring."""
    batches = sorted(phase.batches, key=lambda batch: batch.batch_number)
    if [batch.batch_number for batch in batches] != list(numbers):
        raise Unsound(f"{where} must have the batches {numbers[0]} to {numbers[-1]}")
    listed = {case.context_id: case.raw_values for case in phase.cases}
    if len(listed) < len(phase.cases):
        raise Unsound(f"two cases in {where} have the same context_id")
    cases: dict[str, Case] = {}
    for batch in batches:
        if len(batch.context_ids) != visible.cases:
            raise Unsound(f"batch {batch.batch_number} of {where} does not have {visible.cases} cases")
        for name in batch.context_ids:
            if name in cases:
                raise Unsound(f"{where} plays the case `{name}` twice")
            values = _entry(listed, name, f"the cases of {where}")
            cases[name] = tuple(
                round(_entry(values, f.name, f"the values of {name}"), 2) + 0.0 for f in visible.fields
            )
    return cases


def _entry(mapping: Mapping[str, T], key: str, what: str) -> T:
    if key not in mapping:
        raise Unsound(f"{what} lack `{key}`")
    return mapping[key]


def _rule(rule: PublishedRule, visible: Visible, where: str) -> HiddenRule:
    family, names, band = _FAMILIES[rule.family], rule.relevant_fields, 0.0
    if len(set(names)) < len(names):
        raise Unsound(f"{where} lists a relevant field twice")
    if family == "lexicographic":
        if sorted(rule.priority_order) != sorted(names) or rule.indifference_band is None:
            raise Unsound(f"{where} needs an indifference_band, and a priority_order of its relevant fields")
        names, band = rule.priority_order, rule.indifference_band
    if family == "additive" and any(size for name, size in rule.weights.items() if name not in names):
        raise Unsound(f"{where} has a weight for a field that is not among its relevant fields")
    fields, factors = {field.name: field for field in visible.fields}, []
    for name in names:
        _entry(fields, name, "the task's fields")
        sign = _entry(rule.field_directions, name, f"the directions of {where}")
        direction = "rising" if sign > 0 else "falling"
        if family == "additive":
            weight = _entry(rule.weights, name, f"the weights of {where}")
            factors.append(Factor(name, direction, weight=weight))
        else:
            threshold = _entry(rule.thresholds, name, f"the thresholds of {where}")
            factors.append(Factor(name, direction, threshold=threshold))
    knots = _knots(rule.score_calibration or Calibration(), where)
    return HiddenRule(
        family, tuple(factors), knots, bias=rule.bias if family == "additive" else 0.0, band=band
    )


def _knots(calibration: Calibration, where: str) -> tuple[float, float, float]:
    if calibration.method != "frozen_pre_quartile_piecewise":
        # Anchors are the evidence that scores -1 and 1, so half of each scores -0.5 and 0.5.
        return (
            -max(abs(calibration.negative_anchor), 1e-9) / 2,
            0.0,
            max(calibration.positive_anchor, 1e-9) / 2,
        )
    knots = calibration.evidence_knots
    if knots is None or not knots[0] < knots[1] < knots[2]:
        raise Unsound(f"{where} needs three evidence_knots in rising order")
    if calibration.score_knots != (-0.5, 0.0, 0.5):
        raise Unsound(f"the score_knots of {where} are not [-0.5, 0, 0.5]")
    return knots


def _constraint(constraint: PublishedConstraint, fields: Collection[str]) -> Constraint:
    """Raises `Unsound` unless it is a well-formed condition on these fields."""
    try:
        term = _term(constraint.expr, "condition", fields)
    except Unsound as error:
        raise Unsound(f"in the constraint `{constraint.id}`, {error}") from None
    return Constraint(term, _written(term, nested=False), constraint.description)


def _term(node: PublishedExpr | None, wanted: str, fields: Collection[str], depth: int = 0) -> Term:
    """A node of a constraint, where either a `number` or a `condition` is wanted."""
    if node is None:
        raise Unsound("an operand is missing")
    if depth > _MAX_DEPTH:
        raise Unsound(f"there is a chain of more than {_MAX_DEPTH} operations")

    def operands(kind: str, *nodes: PublishedExpr | None) -> tuple[Term, ...]:
        return tuple(_term(each, kind, fields, depth + 1 + len(node.args)) for each in nodes)

    match wanted, node.op:
        case "condition", op if op in _COMPARISONS:
            return Apply(_COMPARISONS[op], operands("number", node.left, node.right))
        case "condition", ("and" | "or") as op:
            return _chain(op, operands("condition", *node.args) or [Const(op == "and")])
        case "condition", "not":
            return Apply("not", operands("condition", node.arg))
        case "condition", "implies":
            premise, then = operands("condition", node.condition, node.then)
            return Apply("or", (Apply("not", (premise,)), then))
        case "number", _ if node.const is not None:
            return Exact(Decimal(repr(node.const).removesuffix(".0")))
        case "number", _ if node.field is not None:
            if node.field not in fields:
                raise Unsound(f"`{node.field}` is not a field")
            return Var(node.field)
        case "number", op if op in _ARITHMETIC:
            if not node.args or (op in ("sub", "div") and len(node.args) != 2):
                raise Unsound(f"`{op}` cannot take {len(node.args)} operands")
            return _chain(_ARITHMETIC[op], operands("number", *node.args))
    raise Unsound(f"`{node.op or node.field or node.const}` is used where a {wanted} is needed")


def _chain(operator: str, operands: Sequence[Term]) -> Term:
    return reduce(lambda left, right: Apply(operator, (left, right)), operands)


def _written(term: Term, *, nested: bool = True) -> str:
    """A translated term as a spec would have it."""
    match term:
        case Apply(operator, (left, right)):
            compares = operator in _COMPARISONS.values()
            text = f"{_written(left, nested=not compares)} {operator} {_written(right, nested=not compares)}"
        case Apply(operator, (only,)):
            text = f"{operator} {_written(only)}"
        case Var(name):
            return name
        case _:
            assert isinstance(term, Const | Exact)
            return str(term.value).lower()
    return f"({text})" if nested else text
