"""The tools of clarify, and reading their arguments. Descriptions are in `prompts/clarify/tools.j2`."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ...compiler.clarify.library import COMPARISONS, Question, words
from ...compiler.language.evaluate import written
from ...eventlog.clarify.records import ClarifyBriefing, FieldInfo
from ...eventlog.messages import Tool
from ...eventlog.records import Action
from ..replies.arguments import object_schema

MAX_CHARACTERS = 10_000

_TEXT = {"type": "string"}
_EXACT_ASK = {
    "field": _TEXT,
    "comparison": {"type": "string", "enum": list(COMPARISONS)},
    "value": {"anyOf": [_TEXT, {"type": "number"}, {"type": "boolean"}]},
}
_FLAGS = {"true": "yes", "false": "no"}


def play_tools(briefing: ClarifyBriefing) -> tuple[Tool, ...]:
    """The same on every turn, so that providers can cache the prompt."""
    arguments = {
        "search": {"query": _TEXT},
        "ask": _EXACT_ASK if briefing.exact_asks else {"question": _TEXT},
        "answer": {"answer": _TEXT, "confidence": {"type": "number", "minimum": 0, "maximum": 100}},
    }
    return tuple(Tool(name, object_schema(arguments[name])) for name in briefing.actions)


def problem_with(action: Action, briefing: ClarifyBriefing, *, checks_choices: bool) -> str | None:
    """What is wrong with arguments that fit their schema."""
    for name, value in action.arguments.items():
        if isinstance(value, str) and not 0 < len(value.strip()) <= MAX_CHARACTERS:
            return f"`{name}` must have 1 to {MAX_CHARACTERS:,} characters."
    if action.tool == "ask" and briefing.exact_asks:
        question, field = read_question(action.arguments, briefing)
        problem = question.problem(field.kind) if field else None
        choices = field.choices if field and checks_choices and not problem else ()
        if choices and not question.names_one_of(choices):
            return f"`{question.field}` is always one of: {', '.join(choices)}."
        return problem
    return None


def read_question(
    arguments: Mapping[str, Any], briefing: ClarifyBriefing
) -> tuple[Question, FieldInfo | None]:
    """The question of an exact `ask`, and its field if the asker knows that."""
    name, given = arguments["field"], arguments["value"]
    alike = [field for field in briefing.fields if words(field.name) == words(name)]
    field = next((field for field in alike if field.name == name), alike[0] if alike else None)
    value = f"{Decimal(repr(given)):f}" if isinstance(given, float) else written(given)
    if field and field.choices == tuple(_FLAGS.values()):
        value = _FLAGS.get(words(value), value)
    return Question(field.name if field else name, arguments["comparison"], value), field
