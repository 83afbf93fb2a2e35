"""The tools of explore, and reading their arguments. Descriptions are in `prompts/explore/tools.j2`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ...compiler.explore.episode import Case, CaseField, Constraint, Visible
from ...compiler.explore.mechanism import violated
from ...eventlog.explore.records import Direction, ExploreBriefing
from ...eventlog.messages import Tool
from ..replies.arguments import every_problem, object_schema

_TEXT = {"type": "string"}
_FAULTS_NAMED = 300
"""More than two for each value of 16 probes of 8 fields. It bounds the answer to a runaway call."""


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
    probing = []
    if briefing.probes:
        probing.append(Tool("probe_batch", object_schema({"probes": probes})))
        if not briefing.min_probes:
            probing.append(Tool("request_next_batch", object_schema({})))
    return (
        *probing,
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
    """The cases that a `probe_batch` asks about, or its first fault. `known` are those it may start from."""
    for index, probe in enumerate(probes):
        for problem in _probe_problems(probe, visible.fields, known):
            raise InvalidCall(f"`probes[{index}]`: {problem} No probe was run.")
    cases = [_case(probe, visible.fields, known) for probe in probes]
    for index, constraint in enumerate(violated(visible, cases)):
        if constraint:
            raise InvalidCall(f"`probes[{index}]`: {_breaks(constraint)} No probe was run.")
    return cases


def probe_faults(
    arguments: Mapping[str, Any], tool: Tool, visible: Visible, known: Mapping[str, Case]
) -> str:
    """Every fault of a refused `probe_batch`, since the agent has only one repair to mend them all."""
    faults = every_problem(arguments, tool.parameters)
    probe_schema = tool.parameters["properties"]["probes"]["items"]
    probes = arguments.get("probes")
    for index, probe in enumerate(probes[:_FAULTS_NAMED] if isinstance(probes, list) else ()):
        if not isinstance(probe, dict):
            continue
        problems = list(_probe_problems(probe, visible.fields, known))
        if not problems and not every_problem(probe, probe_schema):  # only a whole case can meet conditions
            case = _case(probe, visible.fields, known)
            problems = [
                _breaks(constraint)
                for constraint in visible.constraints
                if violated(replace(visible, constraints=(constraint,)), [case])[0]
            ]
        faults += (f"`probes[{index}]`: {problem}" for problem in problems)
    if len(faults) > _FAULTS_NAMED:
        faults[_FAULTS_NAMED:] = ["There are more faults."]
    return "\n".join((*faults, "No probe was run."))


def _probe_problems(
    probe: Mapping[str, Any], fields: Sequence[CaseField], known: Mapping[str, Case]
) -> Iterator[str]:
    """What a schema cannot tell. Whatever has the wrong type is passed over, since the schema tells that."""
    if ("values" in probe) == ("base_context_id" in probe) or ("values" in probe and probe.get("changes")):
        yield "give either `values`, or `base_context_id` with `changes`."
    base = probe.get("base_context_id")
    if isinstance(base, str) and base not in known:
        hint = f"such as {list(known)[-1]}" if known else "and there is none yet, so give `values`"
        yield f"`{base[:60]}` cannot be a base. Name a probe of an earlier window, {hint}."
    for values in (probe.get("values"), probe.get("changes")):
        if isinstance(values, dict):
            yield from _value_problems(fields, values)


def _value_problems(fields: Sequence[CaseField], values: Mapping[str, object]) -> Iterator[str]:
    for field in fields:
        value = values.get(field.name)
        if type(value) is not float and type(value) is not int:
            continue
        if value < field.low:
            yield f"{field.name} is below its minimum of {field.low:.12g}."
        if value > field.high:
            yield f"{field.name} is above its maximum of {field.high:.12g}."
        if abs(value - round(value, 2)) > 1e-9:
            yield f"{field.name} has more than two decimals."


def _case(probe: Mapping[str, Any], fields: Sequence[CaseField], known: Mapping[str, Case]) -> Case:
    values = probe.get("values")
    if values is None:
        base = zip(fields, known[probe["base_context_id"]], strict=True)
        values = {field.name: value for field, value in base} | probe.get("changes", {})
    return tuple(round(values[field.name], 2) + 0.0 for field in fields)


def _breaks(constraint: Constraint) -> str:
    return f"it breaks the condition `{constraint.text}`. {constraint.message}".rstrip()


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
