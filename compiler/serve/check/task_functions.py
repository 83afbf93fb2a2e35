"""Checks the two kinds of expression that have functions of their own: requests, and a task's wordings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...language import ir, syntax, types
from ...language.diagnostics import spec_error
from ...language.ir import Term
from ...language.typecheck import DescribedFunction, Function, Scope, Typed
from ...tables import field_types
from .actions import CALL, Signature

MAX_WORDINGS = 60
_LINE = types.Simple("a line of a request")


def check_request(node: syntax.Expr, scope: Scope) -> Term:
    """A term that gives lines of alternatives. `scope` has the actions among its functions."""
    forms = {name: check for name, check in _SEVERAL_LINES.items() if name not in scope.functions}
    scope = replace(scope, functions={**scope.functions, **forms, **_ALTERNATIVES})
    if not (isinstance(node, syntax.Call) and node.function.id in forms):
        return ir.Items((scope.check(_as_line(node), _LINE),))
    match _arguments(node):
        case [syntax.Comprehension() as lines]:
            return scope.list_of(replace(lines, item=_as_line(lines.item)), _LINE).term
        case lines:
            return ir.Items(tuple(scope.check(_as_line(line), _LINE) for line in lines))


def is_ordered(request: syntax.Expr | None, actions: Mapping[str, Signature]) -> bool:
    """An action may be called `in_order`, since that had no meaning at first."""
    return field_types.is_call(request, "in_order") and "in_order" not in actions


def _as_line(node: syntax.Expr) -> syntax.Expr:
    """A plain call is a line with one alternative."""
    if field_types.is_call(node, "first_of"):
        return node
    return syntax.Call(node.span, syntax.Name(node.span, "first_of"), (node,))


def _arguments(node: syntax.Call) -> Sequence[syntax.Expr]:
    name = node.function.id
    if node.keywords or not node.arguments:
        hint = f"Write `{name}(a, b, …)`."
        raise spec_error("bad-arguments", node.span, f"`{name}` cannot take these", hint)
    only = node.arguments[0]
    return only.items if len(node.arguments) == 1 and isinstance(only, syntax.ListLiteral) else node.arguments


def _first_of(scope: Scope, node: syntax.Call) -> Typed:
    match _arguments(node):
        case [syntax.Comprehension() as calls]:
            return Typed(scope.list_of(calls, CALL).term, _LINE)
        case calls:
            return Typed(ir.Items(tuple(scope.check(call, CALL) for call in calls)), _LINE)


def _nested_lines(scope: Scope, node: syntax.Call) -> Typed:
    hint = "Make it the whole request. Each of its lines can be a `first_of`."
    raise spec_error(
        "misplaced", node.function.span, f"`{node.function.id}` cannot appear inside a request", hint
    )


def _allowed(scope: Scope, node: syntax.Call) -> Typed:
    if len(node.written) != 1 or node.keywords:
        raise spec_error(
            "bad-arguments", node.span, "`allowed` cannot take these", "Write `allowed(action(…))`."
        )
    return Typed(ir.Host("allowed", (scope.check(node.arguments[0], CALL),)), types.FLAG)


def _wordings(nodes: Sequence[syntax.Expr], at: syntax.Expr, scope: Scope) -> Term:
    """One of some texts, each as likely as the next. Only the one that is chosen is evaluated."""
    if not 0 < len(nodes) <= MAX_WORDINGS:
        hint = f"Give from 1 to {MAX_WORDINGS}. `either(…)` in a hole varies them further."
        raise spec_error("out-of-range", at.span, f"there are {len(nodes)} wordings here", hint)
    *others, term = (ir.Text((scope.infer(node, types.TEXT).term,)) for node in nodes)
    # With n texts left, the first is taken one time in n, which makes all equally likely.
    for left, text in enumerate(reversed(others), 2):
        term = ir.If(ir.Host("one_in", (ir.Const(left),)), text, term)
    return term


def _either(scope: Scope, node: syntax.Call) -> Typed:
    return Typed(_wordings(_arguments(node), node, scope), types.TEXT)


def _join(scope: Scope, node: syntax.Call) -> Typed:
    if len(node.written) != 2 or node.keywords:
        raise spec_error(
            "bad-arguments", node.span, "`join` cannot take these", 'Write `join(items, " and ")`.'
        )
    items, separator = scope.list_of(node.arguments[0]).term, scope.check(node.arguments[1], types.TEXT)
    return Typed(ir.Host("join", (items, separator)), types.TEXT)


def _phrase_call(phrase: Signature) -> Function:
    def check(scope: Scope, node: syntax.Call) -> Typed:
        call = phrase(scope, node).term
        assert isinstance(call, ir.Host)
        return Typed(ir.Host("phrase", call.arguments), types.TEXT)

    return check


def check_says(node: syntax.Expr, scope: Scope, phrases: Mapping[str, Signature]) -> Term:
    calls = {name: _phrase_call(phrase) for name, phrase in phrases.items()}
    scope = replace(scope, functions={**WORDING_FUNCTIONS, **calls})
    return _wordings(node.items if isinstance(node, syntax.ListLiteral) else (node,), node, scope)


_SEVERAL_LINES = {
    "each_of": DescribedFunction(
        "each_of(a(x), b(y))",
        "Handle every line, each judged on the state at the task's start. A line can be a `first_of`. Like "
        "`first_of` and `in_order`, it also takes a comprehension.",
        _nested_lines,
    ),
    "in_order": DescribedFunction(
        "in_order(a(x), b(x))",
        "Handle every line, each judged on the state that the earlier ones left. The arguments are those of "
        "the task's start.",
        _nested_lines,
    ),
}
_ALTERNATIVES = {
    "first_of": DescribedFunction(
        "first_of(a(x), b(x))",
        "Make the first call that is allowed. If there is none, give the first one's verdict, with the "
        "reason of any alternative that got this verdict.",
        _first_of,
    )
}
REQUEST_FUNCTIONS = _ALTERNATIVES | _SEVERAL_LINES
ANSWER_FUNCTIONS = {
    "allowed": DescribedFunction("allowed(cancel(o))", "Whether the policy in force allows a call.", _allowed)
}
WORDING_FUNCTIONS = {
    "either": DescribedFunction('either("Hi", "Hello")', "One of the texts, picked at random.", _either),
    "join": DescribedFunction('join(items, " and ")', "A list's items, with this text between them.", _join),
}
