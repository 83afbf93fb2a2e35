"""The tools of explore, and reading their arguments. Descriptions are in `prompts/explore/tools.j2`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...compiler.explore.episode import Case, CaseField, Visible
from ...compiler.explore.mechanism import violated
from ...eventlog.explore.records import Direction, ExploreBriefing
from ...eventlog.messages import Tool
from ..core.tool_calls import object_schema

_TEXT = {"type": "string"}


class InvalidCall(Exception):
    """Arguments fit their schema, but not the state of play. The message is for the agent."""


def play_tools(briefing: ExploreBriefing) -> tuple[Tool, ...]:
    """The same on every turn, so that providers can cache the prompt."""
    fields = {
        field.name: {"type": "integer" if field.type == "integer" else "number"} for field in briefing.fields
    }
    probe = {
        "values": object_schema(fields),
        "base_context_id": _TEXT,
        "changes": object_schema(fields, list(fields)),
    }
    probes = {"type": "array", "items": object_schema(probe, list(probe))}
    probes |= {"minItems": max(1, briefing.min_probes), "maxItems": briefing.probes}
    choice = object_schema(
        {"context_id": _TEXT, "action_id": {"type": "string", "enum": list(briefing.actions)}}
    )
    return (
        *([Tool("probe_batch", object_schema({"probes": probes}))] if briefing.probes else []),
        *(
            [Tool("request_next_batch", object_schema({}))]
            if briefing.probes and not briefing.min_probes
            else []
        ),
        Tool("submit_action_batch", object_schema({"actions": {"type": "array", "items": choice}})),
        Tool("calculator", object_schema({"expression": _TEXT})),
    )


def assessment_tools(briefing: ExploreBriefing) -> tuple[Tool, ...]:
    field = {"type": "string", "enum": [field.name for field in briefing.fields]}
    directions = ["rising", "falling"]
    if briefing.open_ended:
        directions.append("mixed")  # Only in a formula can a field act both ways.
    direction = {"type": "string", "enum": directions}
    factors = {"type": "array", "items": object_schema({"field": field, "direction": direction})}
    return (Tool("report_factors", object_schema({"factors": factors})),)


def read_probes(
    probes: Sequence[Mapping[str, Any]], visible: Visible, known: Mapping[str, Case]
) -> list[Case]:
    """The cases that a `probe_batch` asks about. `known` are those that it may start from."""
    cases = []
    for index, probe in enumerate(probes):
        try:
            cases.append(_probe(probe, visible.fields, known))
        except InvalidCall as problem:
            raise InvalidCall(f"`probes[{index}]`: {problem} No probe was run.") from None
    for index, constraint in enumerate(violated(visible, cases)):
        if constraint:
            problem = f"it breaks the condition `{constraint.text}`. {constraint.message}".rstrip()
            raise InvalidCall(f"`probes[{index}]`: {problem} No probe was run.")
    return cases


def _probe(probe: Mapping[str, Any], fields: Sequence[CaseField], known: Mapping[str, Case]) -> Case:
    if ("values" in probe) == ("base_context_id" in probe) or ("values" in probe and probe.get("changes")):
        raise InvalidCall("give either `values`, or `base_context_id` with `changes`.")
    values = probe.get("values")
    if values is None:
        base = probe["base_context_id"]
        if base not in known:
            hint = f"such as {list(known)[-1]}" if known else "and there is none yet, so give `values`"
            raise InvalidCall(f"`{base[:60]}` cannot be a base. Name a probe of an earlier window, {hint}.")
        base_values = {field.name: value for field, value in zip(fields, known[base], strict=True)}
        values = base_values | probe.get("changes", {})
    return tuple(_value(field, values[field.name]) for field in fields)


def _value(field: CaseField, value: float) -> float:
    if value < field.low:
        raise InvalidCall(f"{field.name} is below its minimum of {field.low:.12g}.")
    if value > field.high:
        raise InvalidCall(f"{field.name} is above its maximum of {field.high:.12g}.")
    if abs(value - round(value, 2)) > 1e-9:
        raise InvalidCall(f"{field.name} has more than two decimals.")
    return round(value, 2) + 0.0


def read_choices(choices: Sequence[Mapping[str, str]], ids: Sequence[str]) -> dict[str, str]:
    """The action that a `submit_action_batch` chooses for each case that it names."""
    chosen: dict[str, str] = {}
    for choice in choices:
        case = choice["context_id"]
        if case not in ids:
            raise InvalidCall(f"`{case[:60]}` is not in this batch, which has {ids[0]} to {ids[-1]}.")
        if case in chosen:
            raise InvalidCall(f"`{case}` is given twice.")
        chosen[case] = choice["action_id"]
    return chosen


def read_factors(factors: Sequence[Mapping[str, Any]]) -> dict[str, Direction]:
    named = {factor["field"]: factor["direction"] for factor in factors}
    if len(named) < len(factors):
        raise InvalidCall("Name each field at most once.")
    return named
