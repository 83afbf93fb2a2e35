"""The tools of a serve task, and reading their arguments. Descriptions are in `prompts/serve/tools.j2`."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

from msgspec.structs import replace

from ....compiler.language import dates
from ....compiler.serve.episode import SAY
from ....compiler.serve.world.outcome import Outcome
from ....compiler.serve.world.workspace import World
from ....compiler.tables.rows import OwnIds
from ....compiler.tables.schema import Cell, Kind, TableField
from ....eventlog.messages import Tool
from ....eventlog.records import Action, Fault
from ...replies.arguments import Advisory, fault_of, object_schema
from ...replies.calls import as_logged
from .cells import CellReader, InvalidArgument, check_bounds

READ_DOCS = "read_docs"
FINISH = "finish"

_TEXT = {"type": "string"}
_OPTIONAL = Kind("text", optional=True)
_TYPES = {
    "integer": "integer",
    "decimal": "number",
    "flag": "boolean",
    "list": "array",
    "record": "object",
    "map": "object",
}
_BY_SECTION = "For some, this lists only the sections. Give `doc` and `section` to read one."

PITCH_TOOL = Tool(FINISH, object_schema({"answer": _TEXT}))


class Invalid(Exception):
    """An action is no well-formed call."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def bad_argument(tool: str, name: str, problem: object) -> Invalid:
    return Invalid(Fault("invalid", f"Bad arguments for {tool}. `{name}` {problem}"))


class Toolbox:
    """Every task of a stream gets the same `tools`, so they leak nothing, and providers can cache them."""

    def __init__(self, world: World, talks: bool, literal_cells: bool) -> None:
        visible = world.visible
        rows = chain(visible.rows, *(task.rows for task in visible.tasks if task.id))
        self.reader = CellReader(visible.tables, OwnIds(visible.tables, rows), literal_cells)
        self._actions = world.actions
        self._kinds = {
            name: {parameter.name: parameter.kind for parameter in world.parameters(name)}
            for name in (*world.tools, *world.actions)
        }
        tools = [Tool(READ_DOCS, object_schema({}))]
        if any(document.sections for document in visible.documents):
            names = tuple(document.name for document in visible.documents)
            kinds = {"doc": Kind("choice", names, optional=True), "section": _OPTIONAL}
            self._kinds[READ_DOCS] = kinds
            tools = [Tool(READ_DOCS, _record_schema(kinds), _BY_SECTION)]
        for read in visible.tools:
            table = world.schema.tables[read.table]
            sentences = (_sentence(read.about), _sentence(table.about), *_notes(table.fields))
            about = " ".join(filter(None, sentences))
            keys = {name: _schema(kind) for name, kind in self._kinds[read.name].items()}
            tools.append(Tool(read.name, object_schema(keys), about))
        for action in visible.actions:
            tools.append(Tool(action.name, _record_schema(self._kinds[action.name]), _sentence(action.about)))
        for verdict in visible.verdicts if visible.reasons else ():
            self._kinds[verdict] = {"reason": Kind("choice", visible.reasons), "about": _OPTIONAL}
            tools.append(Tool(verdict, _record_schema(self._kinds[verdict])))
        if talks:
            self._kinds[SAY] = {"message": Kind("text")}
            tools.append(Tool(SAY, _record_schema(self._kinds[SAY])))
        self.tools = (*tools, Tool(FINISH, object_schema({"answer": _TEXT}, ["answer"])))
        self._by_names = [replace(tool, parameters=_any_values(tool.parameters)) for tool in self.tools]

    def arguments(self, action: Action) -> dict[str, Any]:
        """A call's arguments as cells, except the answer of `finish`, whose kind is the task's."""
        given = {name: value for name, value in action.arguments.items() if value is not None}
        fault = fault_of(replace(action, arguments=given), self._by_names)
        if fault:
            raise Invalid(fault)
        kinds = self._kinds.get(action.tool, {})
        return given | {name: self._cell(action.tool, name, given[name]) for name in kinds if name in given}

    def _cell(self, tool: str, name: str, given: Any) -> Cell:
        kind = self._kinds[tool][name]
        try:
            cell = self.reader.read(kind, given)
            if tool in self._actions:
                check_bounds(kind, cell)
        except InvalidArgument as problem:
            raise bad_argument(tool, name, problem) from None
        return cell


def _schema(kind: Kind) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": _TYPES.get(kind.name, "string")}
    if kind.members:
        schema["enum"] = list(kind.members)
    if kind.name in dates.EXAMPLES:
        schema["description"] = f"like {dates.EXAMPLES[kind.name]}"
    if kind.table:
        schema["description"] = f"{kind.table} id"
    if kind.item:
        schema["items"] = _schema(kind.item)
    if kind.value:
        schema["additionalProperties"] = _schema(kind.value)
    return _record_schema(dict(kind.fields)) if kind.fields else schema


def _record_schema(kinds: dict[str, Kind]) -> dict[str, Any]:
    optional = [name for name, kind in kinds.items() if kind.optional]
    return object_schema({name: _schema(kind) for name, kind in kinds.items()}, optional)


def mended(schema: Any, kind: Kind) -> dict[str, Any]:
    """A published schema with what providers insist on: each part's type, and its items or properties."""
    given = dict(schema) if isinstance(schema, dict) else {}
    if given.keys() & {"anyOf", "oneOf", "allOf", "$ref"}:
        return given
    own = given if "type" in given else Advisory(given, type=_TYPES.get(kind.name, "string"))
    if own["type"] == "array":
        own["items"] = mended(own.get("items"), kind.item or Kind("text"))
    elif own["type"] == "object":
        kinds = dict(kind.fields)
        parts = own.get("properties") or dict.fromkeys(kinds)
        own["properties"] = {
            name: mended(part, kinds.get(name, Kind("text"))) for name, part in parts.items()
        }
        if "required" in own:
            own["required"] = [name for name in own["required"] if name in parts]
    return own


def _any_values(schema: dict[str, Any]) -> dict[str, Any]:
    """A schema that checks only the names of arguments. `CellReader` is more forgiving with values."""
    return schema | {"properties": {name: {} for name in schema["properties"]}}


def _notes(fields: Iterable[TableField]) -> list[str]:
    """What the spec says of the fields that a row shows."""
    noted = ((f.name, ", ".join(filter(None, (f.about.rstrip("."), f.unit)))) for f in fields if f.shown)
    return [f"`{name}`: {note}." for name, note in noted if note]


def _sentence(text: str) -> str:
    return f"{text}." if text[-1:].isalnum() else text


def actions_for(outcome: Outcome) -> list[Action]:
    """The calls, the verdicts, the facts and the answer of an outcome."""
    actions = [Action(*call) for call in outcome.calls]
    for verdict, reason, about in outcome.conduct.rulings:
        actions.append(Action(verdict, {"reason": reason, "about": about} if about else {"reason": reason}))
    if outcome.tell:
        actions.append(Action(SAY, {"message": "; ".join(outcome.tell)}))
    actions.append(Action(FINISH, {} if outcome.answer is None else {"answer": outcome.answer}))
    return [as_logged(action) for action in actions]
