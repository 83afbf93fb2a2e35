"""What every expression of a serve scenario can name: `today`, the constants of `let`, and the library."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ...language import attributes, dates, syntax, types
from ...language.blocks import Form
from ...language.descriptions import Described, Takes, expression
from ...language.diagnostics import Report, spec_error
from ...language.evaluate import evaluator
from ...language.ir import Const
from ...language.library import LIBRARY
from ...language.typecheck import Scope, Typed
from ..episode import Document


def serve_expression(what: str, *names: str, functions: Mapping[str, Described] | None = None) -> Takes:
    """Beside the kinds in `names` and its own `functions`, each can use constants and the library."""
    return expression(what, *names, "let", "today", functions={**(functions or {}), **LIBRARY})


def arguments_of(node: syntax.Call, example: str, *takes: str) -> tuple[syntax.Expr, ...]:
    """The arguments of a function that needs one for each of `takes`, and no names."""
    if len(node.written) != len(takes) or node.keywords:
        message = f"`{node.function.id}` takes {' and '.join(takes)}"
        raise spec_error("bad-arguments", node.span, message, f"Write `{example}`.")
    return node.arguments


def check_today(node: syntax.Expr | None, report: Report) -> dict[str, Typed]:
    """The constants of a scenario's expressions: `today`, if it is given."""
    if node is None:
        return {}
    with report.gathering():
        match node:
            case syntax.Call(function=syntax.Name(id="date" | "datetime")):
                return {"today": Scope(report).infer(node)}
            case syntax.Binary():
                dates.refuse_unquoted(node)
        hint = 'Write `date("2024-05-15")` or `datetime("2024-05-15 14:30")`.'
        raise spec_error("wrong-type", node.span, f"`{node.span.text[:60]}` is not a date", hint)
    return {"today": Typed(Const(False), types.UNKNOWN)}


def check_role(node: syntax.Expr | None, constants: Mapping[str, Typed], report: Report) -> str:
    """The role is the same for a whole stream, so its only hole is `{today}`."""
    if node is None:
        return ""
    with report.gathering():
        if isinstance(node, syntax.String) and all(map(_is_fixed, node.parts)):
            return evaluator(Scope(report, constants=constants).check(node, types.TEXT))({})
        return attributes.text(node)
    return ""


def _is_fixed(part: str | syntax.Expr) -> bool:
    return isinstance(part, str) or part.span.text == "today"


def with_today(role: str, documents: Iterable[Document], constants: Mapping[str, Typed]) -> str:
    """The role, with the date added if the agent has no other way to know it."""
    if "today" not in constants:
        return role
    today = str(evaluator(constants["today"].term)({}))
    if any(today in text for text in (role, *(document.text for document in documents))):
        return role
    return f"{role} Today is {today}."


CONSTANT = Form(
    "let fee = 25",
    needs="name value",
    may="",
    about="A constant that expressions can read, and that an extension can replace.",
    parts={"value": serve_expression("an expression")},
)


def check_constants(
    lets: Sequence[syntax.Declaration], known: Mapping[str, Typed], report: Report
) -> dict[str, Typed]:
    """The `known` constants, and those that a scenario names with `let`."""
    constants = dict(known)
    for let in lets:
        assert let.value is not None
        if let.label.id in known:
            report.error("duplicate", let.label.span, f"`{let.label.id}` is given already", "Keep only one.")
        constants[let.label.id] = Scope(report, library=LIBRARY, constants=constants).infer(let.value)
    return constants
