"""A task with only the rows that were looked up."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from ....compiler.language.evaluate import EvaluationError
from ....compiler.serve.episode import GivenCall, ServeTask
from ....compiler.serve.world.outcome import TaskCase
from ....compiler.tables.rows import Schema
from ....compiler.tables.schema import Cell, StoredRow
from ....eventlog.records import Action
from ....eventlog.serve.records import ServeObservation
from ..request_data import RequestData

UNSEEN = (KeyError, EvaluationError)
"""What evaluating a term of the spec raises if it reads a row that was not seen."""
UNKNOWABLE = (*UNSEEN, TypeError)
"""The same for a term that the scientist made up, which may also use a value that is `none`."""


def seen_case(request: RequestData, steps: Iterable[tuple[Action, ServeObservation | None]]) -> TaskCase:
    """The task on the rows that some steps showed, as they were before any action changed them."""
    referee = request.handbook.referee
    world = referee.world
    rows = {row.id: row for row in request.stated}
    for action, observation in steps:
        if observation is None or not observation.result:
            continue
        if action.tool in world.actions:
            break
        if action.tool in world.tools:
            found = json.loads(observation.result, parse_float=str)
            for view in found if isinstance(found, list) else [found]:
                _add(rows, world.schema, world.tools[action.tool].table, view)
    task = ServeTask(request.kind.name, "", request.arguments, tuple(rows.values()))
    if request.lines and request.kind.request is None:  # A given task brings its lines with it.
        lines = tuple(tuple(GivenCall(*call) for call in line) for line in request.lines)
        task = replace(task, id="given", request=lines, answer=request.answer, tell=request.tell)
    return referee.case(task)


def _add(rows: dict[str, StoredRow], schema: Schema, table: str, view: dict[str, Any]) -> None:
    """Store a row as a tool showed it, and its children."""
    id = view[schema.tables[table].key or "id"]
    cells: dict[str, Cell] = dict(rows[id].cells) if id in rows else {}
    for field in schema.tables[table].fields:
        if not field.shown or field.name not in view:
            continue
        value = view[field.name]
        if field.many:
            for child in value:
                _add(rows, schema, field.kind.target, child)
            value = [child["id"] for child in value]
        cells[field.name] = tuple(value) if isinstance(value, list) else value
    rows[id] = StoredRow(table, id, cells)
