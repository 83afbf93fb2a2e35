"""The published `finish`: when a call of it is well formed, and when its answer is the one that is due."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ....compiler.serve.outcome import Outcome
from ....compiler.tables.schema import Cell, Kind
from ....eventlog.messages import Tool
from ....eventlog.records import Action
from ..tools import FINISH

_TEMPLATE_MARKUP = re.compile(r"</?(?:arg_key|arg_value|tool_call)>|<\|[a-z_]+\|>")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def finish_for(due: Outcome) -> Action:
    """One call that says what is due."""
    if due.verdicts:
        return Action(FINISH, {"decision": "refuse", "reason": next(iter(due.verdicts[0].reasons), "any")})
    return Action(FINISH, {} if due.answer is None else {"answer": due.answer})


def problem_with(finish: Tool, arguments: Mapping[str, Any]) -> str:
    """Why a call does not end the task. Empty if it does."""
    schemas = finish.parameters.get("properties", {})
    for name in finish.parameters.get("required", ()):
        if name not in arguments:
            return f"It needs `{name}`."
    for name, value in arguments.items():
        if name not in schemas:
            return f"It does not take `{name[:60]}`. It takes {', '.join(schemas) or 'no arguments'}."
        if schemas[name].get("type") == "string" and not (isinstance(value, str) and value.strip()):
            return f"`{name}` must be text that is not empty."
        if isinstance(value, str) and _TEMPLATE_MARKUP.search(value):
            return f"`{name}` holds the markup of a tool call. Give each argument as a plain value."
        if value not in schemas[name].get("enum", [value]):
            return f"`{name}` must be one of {', '.join(map(str, schemas[name]['enum']))}."
    if "decision" in arguments and "reason" not in arguments:
        return "A refusal needs its code as `reason`."
    return ""


def is_answer(kind: Kind, given: Any, due: Cell) -> bool:
    if given is None:
        return False
    if kind.item:
        ours, theirs = (items if isinstance(items, Iterable) else () for items in (given, due))
        return set(map(_letters_and_digits, ours)) == set(map(_letters_and_digits, theirs))
    if kind.name == "text":
        return _letters_and_digits(given) == _letters_and_digits(due) != ""
    ours, theirs = _only_number(given), _only_number(due)
    if ours is None or theirs is None:
        return False
    if kind.name == "integer":
        return ours.is_integer() and ours == theirs
    return abs(ours - theirs) < 0.01  # in binary floats, as the source has it


def _letters_and_digits(value: object) -> str:
    return re.sub(r"[^a-z0-9]", "", str(value).lower())


def _only_number(value: object) -> float | None:
    found = _NUMBER.findall(re.sub(r"[$,]", "", str(value)))
    return float(found[0]) if len(found) == 1 else None
