"""The body of an action: its steps as episodes store them, and running them to find what it writes.

Running changes nothing. It only collects the writes, so every step reads the tables as they were before the
call, and a `require` that fails late leaves nothing to undo.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...language.evaluate import evaluator
from ...tables.rows import Row
from ..episode import ActionStep, CreateStep, ForStep, IfStep, LetStep, RequireStep, SetStep


class ToolError(Exception):
    """A call did nothing. The message is for the agent."""


class FieldWrite(NamedTuple):
    row: Row
    field: str
    path: list[Any]
    value: Any


@dataclass
class PendingWrites:
    sets: list[FieldWrite] = field(default_factory=list)
    creations: list[Any] = field(default_factory=list)


Body = Callable[[dict[str, Any], PendingWrites], None]
"""Adds its local names to the values, and its writes to the rest. A failed `require` raises `ToolError`."""


def compile_steps(steps: Iterable[ActionStep]) -> Body:
    parts = [_compile(step) for step in steps]

    def run(values: dict[str, Any], pending: PendingWrites) -> None:
        for part in parts:
            part(values, pending)

    return run


def _compile(step: ActionStep) -> Body:
    match step:
        case LetStep():
            value = evaluator(step.value)
            return lambda values, _: values.update({step.name: value(values)})
        case RequireStep():
            return _require(step)
        case SetStep():
            return _set(step)
        case CreateStep():
            row = evaluator(step.row)
            return lambda values, pending: pending.creations.append(row(values))
        case IfStep():
            return _if(step)
        case ForStep():
            return _for(step)


def _require(step: RequireStep) -> Body:
    holds, message = evaluator(step.condition), evaluator(step.message)

    def run(values: dict[str, Any], _: PendingWrites) -> None:
        if not holds(values):
            raise ToolError(message(values))

    return run


def _set(step: SetStep) -> Body:
    row, value, path = evaluator(step.row), evaluator(step.value), [evaluator(key) for key in step.path]

    def run(values: dict[str, Any], pending: PendingWrites) -> None:
        pending.sets.append(FieldWrite(row(values), step.field, [key(values) for key in path], value(values)))

    return run


def _if(step: IfStep) -> Body:
    holds, then, otherwise = (
        evaluator(step.condition),
        compile_steps(step.then),
        compile_steps(step.otherwise),
    )

    def run(values: dict[str, Any], pending: PendingWrites) -> None:
        branch = then if holds(values) else otherwise
        branch(dict(values), pending)

    return run


def _for(step: ForStep) -> Body:
    source, body = evaluator(step.source), compile_steps(step.steps)

    def run(values: dict[str, Any], pending: PendingWrites) -> None:
        for item in source(values):
            body({**values, step.variable: item}, pending)

    return run
