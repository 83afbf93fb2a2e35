"""Checks `tool` and `action` declarations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from msgspec import structs

from ...language import attributes, ir, syntax, types
from ...language.attributes import Attributes, Text
from ...language.blocks import Block, Form
from ...language.descriptions import Described, Takes
from ...language.diagnostics import Report, Span, spec_error
from ...language.typecheck import Scope, Typed
from ...tables import field_types
from ...tables.catalog import Catalog
from ...tables.check import learn_words
from ..episode import ActionParameter, ServeAction, TableTool
from .body import check_body

BUILT_IN_TOOLS = ("finish", "read_docs")
CALL = types.Simple("a call of an action")

_PROVIDER_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


class _About(Attributes):
    about: Text = ""
    """What the agent is told that the tool does."""


_TOOLS = {
    "lookup": Described(
        "lookup(order)", "Gives a row by its id, with children inline and references as ids."
    ),
    "find": Described(
        "find(customer, name, zip)",
        "Gives the rows with these fields, comparing text without regard to case, spacing, commas or a final "
        "full stop.",
    ),
}
TOOL = Form(
    "tool get_order: lookup(order)",
    needs="name type",
    about="A tool that reads a table. The agent sees the names of tools, actions and parameters, so they "
    "must be ASCII. Tools, actions and verdicts must differ from each other and from `finish` and "
    "`read_docs`.",
    attributes=_About,
    parts={"type": Takes("a way to read", _TOOLS, ("table", "field"))},
)


@dataclass(frozen=True)
class Signature:
    """What an action takes. A parameter whose type is wrong has `UNKNOWN`."""

    name: str
    parameters: Mapping[str, types.Type]

    def __call__(self, scope: Scope, node: syntax.Call) -> Typed:
        """Checks a call of the action."""
        return Typed(ir.Host("call", self.arguments(scope, node)), CALL)

    def arguments(self, scope: Scope, node: syntax.Call) -> tuple[ir.Term, ...]:
        """Its name, and then a term for each parameter."""
        left_out = list(self.parameters.values())[len(node.arguments) :]
        all_optional = all(isinstance(kind, types.Maybe) for kind in left_out)
        if node.keywords or len(node.arguments) > len(self.parameters) or not all_optional:
            hint = f"Write `{self.name}({', '.join(self.parameters)})`, with the arguments in that order."
            raise spec_error("bad-arguments", node.span, f"`{self.name}` cannot take these", hint)
        given = map(scope.check, node.arguments, self.parameters.values())
        return (ir.Const(self.name), *given, *(ir.Const(None) for _ in left_out))


def check_tool_names(names: Iterable[syntax.Name], report: Report) -> None:
    """Tools, actions and verdicts all become a model's tools, so they share one set of names."""
    first: dict[str, Span] = {}
    for name in names:
        _check_provider_name(name, report)
        if name.id in (*BUILT_IN_TOOLS, "allow", "allowed", "first_of", "each_of"):
            report.error("reserved", name.span, f"`{name.id}` has a meaning already", "Choose another name.")
        elif first.setdefault(name.id, name.span) is not name.span:
            message = f"`{name.id}` is already a tool, an action or a verdict"
            report.error("duplicate", name.span, message, f"Rename it; the other is at {first[name.id]}.")


def _check_provider_name(name: syntax.Name, report: Report) -> None:
    if not _PROVIDER_NAME.fullmatch(name.id):
        hint = "Use at most 64 ASCII letters, digits and `_`. Other text can go in `about`."
        report.error("bad-name", name.span, f"model providers do not accept `{name.id}` in a tool", hint)


def check_tool(declaration: syntax.Declaration, catalog: Catalog) -> TableTool:
    report, node = catalog.scope.report, declaration.type
    assert node is not None
    about = Block(declaration, report).read(_About).about
    arguments = node.written if isinstance(node, syntax.Call) and not node.keywords else ()
    is_find = field_types.is_call(node, "find") and len(arguments) > 1
    is_lookup = field_types.is_call(node, "lookup") and len(arguments) == 1
    if not (is_find or is_lookup):
        hint = "Write `lookup(table)`, or `find(table, field, …)`."
        raise spec_error("bad-arguments", node.span, f"`{node.span.text[:60]}` is not a tool", hint)
    assert isinstance(node, syntax.Call)
    table = attributes.one_of(node.arguments[0], catalog.plans, "a table")
    fields = {field.name: field for field in catalog.plans[table].table.fields}
    keys: list[str] = []
    for key in map(attributes.word, node.arguments[1:]):
        attributes.one_of(key, catalog.scope.tables[table], f"a field of `{table}`")
        _check_provider_name(key, report)
        if key.id in keys or (key.id in fields and fields[key.id].kind.name in ("list", "record", "map")):
            hint = "Name each field once, and only fields that hold one value."
            raise spec_error("wrong-type", key.span, f"`find` cannot search by `{key.id}` here", hint)
        keys.append(key.id)
    return TableTool(declaration.label.id, table, tuple(keys), about)


def distinct_parameters(declaration: syntax.Declaration, scope: Scope) -> list[syntax.Parameter]:
    """A declaration's parameters, less those whose name is taken by another or by a variable in scope."""
    kept: dict[str, syntax.Parameter] = {}
    for parameter in declaration.parameters or ():
        name = parameter.name
        if name.id in kept or name.id in scope.variables:
            message = f"`{name.id}` is already a {'parameter here' if name.id in kept else 'param'}"
            scope.report.error("duplicate", name.span, message, "Choose another name.")
        kept.setdefault(name.id, parameter)
    return list(kept.values())


def read_parameters(declaration: syntax.Declaration, scope: Scope) -> tuple[Signature, list[ActionParameter]]:
    """Parameters that are given rather than sampled, as an action's and a phrase's are."""
    found: dict[str, types.Type] = {}
    parameters = []
    for parameter in distinct_parameters(declaration, scope):
        found[parameter.name.id] = types.UNKNOWN
        with scope.report.gathering():
            field_types.refuse_many(parameter.type)
            kind = field_types.read_type(parameter.type, scope.tables).kind
            learn_words(scope, kind)
            found[parameter.name.id] = field_types.type_of(kind)
            parameters.append(ActionParameter(parameter.name.id, kind))
    return Signature(declaration.label.id, found), parameters


def check_action(
    declaration: syntax.Declaration, catalog: Catalog, params: Mapping[str, types.Type]
) -> tuple[Signature, ServeAction]:
    report = catalog.scope.report
    signature, parameters = read_parameters(declaration, catalog.scope)
    for parameter in declaration.parameters or ():
        _check_provider_name(parameter.name, report)
    errors_before, scope = len(report), catalog.scope.having(signature.parameters)
    # A body that makes sense without the params is read so, in case a local name is also a param.
    with (trial := Report()).gathering():
        check_body(declaration, tuple(parameters), replace(scope, report=trial), catalog)
    params = params if trial else {}
    action = check_body(declaration, tuple(parameters), scope.having(params), catalog)
    read = {name for term in ir.terms_in(action) for name in ir.variables(term)}
    action = structs.replace(action, params=tuple(name for name in params if name in read))
    if action.only_reads and action.result is None and len(report) == errors_before:
        hint = "A task is scored by the tables, so add a `set` or a `create` line."
        report.error("missing", declaration.label.span, f"`{signature.name}` changes nothing", hint)
    return signature, action
