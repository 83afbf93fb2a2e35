"""Checks `tool` and `action` declarations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ...language import attributes, ir, syntax, types
from ...language.attributes import Attributes, Text
from ...language.blocks import Block, Form
from ...language.diagnostics import Report, Span, spec_error
from ...language.ir import Term
from ...language.typecheck import Scope, Typed
from ...tables import field_types
from ...tables.catalog import Catalog
from ...tables.check import learn_words
from ...tables.schema import Table, TableField
from ..episode import ActionParameter, Assignment, Guard, ServeAction, TableTool

BUILT_IN_TOOLS = ("finish", "read_docs")
CALL = types.Simple("a call of an action")

_PROVIDER_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_FORMS = {
    "require": Form('require o.status == pending "This order has shipped."'),
    "set": Form("set o.status = cancelled"),
    "create": Form("create order { customer = c }", needs="name body", repeats=True),
}


class _About(Attributes):
    about: Text = ""


@dataclass(frozen=True)
class Signature:
    """What an action takes. A parameter whose type is wrong has `UNKNOWN`."""

    name: str
    parameters: Mapping[str, types.Type]

    def __call__(self, scope: Scope, node: syntax.Call) -> Typed:
        """Checks a call of the action."""
        if node.keywords or len(node.arguments) != len(self.parameters):
            hint = f"Write `{self.name}({', '.join(self.parameters)})`, with the arguments in that order."
            raise spec_error("bad-arguments", node.span, f"`{self.name}` cannot take these", hint)
        arguments = map(scope.check, node.arguments, self.parameters.values())
        return Typed(ir.Host("call", (ir.Const(self.name), *arguments)), CALL)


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
        if key.id in keys or (key.id in fields and fields[key.id].kind.item):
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
            refuse_many(parameter.type)
            kind = field_types.read_type(parameter.type, scope.tables).kind
            learn_words(scope, kind)
            found[parameter.name.id] = field_types.type_of(kind)
            parameters.append(ActionParameter(parameter.name.id, kind))
    return Signature(declaration.label.id, found), parameters


def refuse_many(node: syntax.Expr) -> None:
    if field_types.is_call(node, "many"):
        raise spec_error("misplaced", node.span, "only a table has `many` rows", "Write `list(…)` instead.")


def check_action(declaration: syntax.Declaration, catalog: Catalog) -> tuple[Signature, ServeAction]:
    """No param is in scope here, so no tool can enforce or reveal the policy."""
    report = catalog.scope.report
    signature, parameters = read_parameters(declaration, catalog.scope)
    for parameter in declaration.parameters or ():
        _check_provider_name(parameter.name, report)
    block, scope = Block(declaration, report, _FORMS), catalog.scope.having(signature.parameters)
    guards = []
    for require in block.requires:
        guards.append(_guard(require, scope))
        scope = scope.assuming(guards[-1].condition)
    writes = _WriteChecker(catalog, scope)
    about, assignments, creations = "", [], []
    with report.gathering():
        about = block.read(_About).about
    for statement in block.statements:
        with report.gathering():
            if isinstance(statement, syntax.Set):
                assignments.append(writes.assignment(statement))
            elif isinstance(statement, syntax.Declaration):
                creations.append(writes.creation(statement))
    if not any(isinstance(s, syntax.Set | syntax.Declaration) for s in declaration.body or ()):
        hint = "A task is scored by the tables, so add a `set` or a `create` line."
        report.error("missing", declaration.label.span, f"`{signature.name}` changes nothing", hint)
    return signature, ServeAction(
        signature.name, tuple(parameters), about, tuple(guards), tuple(assignments), tuple(creations)
    )


def _guard(require: syntax.Require, scope: Scope) -> Guard:
    plain = ir.Const(f"This needs: {require.condition.span.text}")
    message = scope.check(require.message, types.TEXT) if require.message else plain
    return Guard(scope.check(require.condition, types.FLAG), message)


def named_values(table: str, given: Sequence[syntax.Node], catalog: Catalog) -> dict[TableField, syntax.Expr]:
    """The stored fields that `table(field = value, …)` names."""
    fields = {field.name: field for field in catalog.plans[table].table.fields}
    values: dict[TableField, syntax.Expr] = {}
    for pair in given:
        if not isinstance(pair, syntax.Attribute):
            hint = f"Name each field: `{table}(field = value)`."
            raise spec_error("bad-arguments", pair.span, f"a new `{table}` cannot take this", hint)
        name = attributes.one_of(pair.name, catalog.scope.tables[table], f"a field of `{table}`")
        if name in fields:
            if fields[name].computed or fields[name] in values:
                cause = "computed from other fields" if fields[name].computed else "given twice"
                raise spec_error("misplaced", pair.name.span, f"`{name}` is {cause}", "Remove it.")
            values[fields[name]] = pair.value
    return values


def new_row(table: str, values: Mapping[TableField, Term]) -> Term:
    pairs = (term for field, value in values.items() for term in (ir.Const(field.name), value))
    return ir.Host("new", (ir.Const(table), *pairs))


class _WriteChecker:
    """Checks what an action writes. A row yet to be made has a type of its own, so it is never read."""

    def __init__(self, catalog: Catalog, scope: Scope) -> None:
        self._catalog = catalog
        self._scope = replace(scope, functions=dict.fromkeys(catalog.plans, self._constructor))

    def assignment(self, statement: syntax.Set) -> Assignment:
        target = statement.target
        if not isinstance(target, syntax.Member):
            hint = "Write `set row.field = value`."
            raise spec_error("wrong-type", target.span, f"`{target.span.text}` is not a field of a row", hint)
        (row, owner), name = self._scope.infer(target.row), target.field
        self._scope.infer(target)
        table = self._catalog.plans[owner.table].table if isinstance(owner, types.RowOf) else None
        field = next((field for field in table.fields if field.name == name.id), None) if table else None
        if table is None or field is None:
            return Assignment(row, name.id, row)  # A placeholder: `infer` has reported the error.
        if field.computed:
            hint = "Set the fields that it is computed from."
            raise spec_error("misplaced", name.span, f"`{name.id}` is computed, so it cannot be set", hint)
        if field.many or field.name == table.parent:
            hint = "A row stays with its parent. To add one, use `create`."
            raise spec_error("misplaced", name.span, f"`{name.id}` cannot be set", hint)
        return Assignment(row, name.id, self._value(self._scope, field, statement.value))

    def creation(self, statement: syntax.Declaration) -> Term:
        name = attributes.one_of(statement.label, self._catalog.plans, "a table")
        given = Block(statement, self._scope.report).statements
        term, kind = self._new(self._scope, name, given, statement.label.span)
        if kind != _new_type(name):
            parent = self._catalog.plans[name].table.parent
            message = f"a new `{name}` needs `{parent}`"
            raise spec_error("missing", statement.label.span, message, f"Add `{parent} = …`.")
        return term

    def _constructor(self, scope: Scope, node: syntax.Call) -> Typed:
        return self._new(scope, node.function.id, node.written, node.function.span)

    def _new(self, scope: Scope, name: str, given: Sequence[syntax.Node], span: Span) -> Typed:
        table = self._catalog.plans[name].table
        nodes = named_values(name, given, self._catalog)
        values = {field: self._value(scope, field, node) for field, node in nodes.items()}
        unstated = [f for f in table.fields if f not in values and f.fixed is None and not f.computed]
        needed = [f.name for f in unstated if not (f.many or f.kind.optional) and f.name != table.parent]
        if needed:
            hint = "An action samples nothing: give a value to each field that has no fixed one."
            raise spec_error("missing", span, f"a new `{name}` needs `{'`, `'.join(needed)}`", hint)
        orphan = any(field.name == table.parent for field in unstated)
        return Typed(new_row(name, values), _orphan_type(table) if orphan else _new_type(name))

    def _value(self, scope: Scope, field: TableField, node: syntax.Expr) -> Term:
        wanted, target = field_types.type_of(field.kind), field.kind.target
        if field.many and target in self._catalog.plans:
            return scope.check(node, types.ListOf(_orphan_type(self._catalog.plans[target].table)))
        if not target:
            return scope.check(node, wanted)
        term, found = scope.infer(node, wanted)
        new = types.ListOf(_new_type(target)) if field.kind.item else _new_type(target)
        if found != new and not types.fits(found, wanted):
            message = f"`{node.span.text[:60]}` is {found}, where {wanted} is needed"
            raise spec_error(
                "wrong-type", node.span, message, f"Give an existing row, or a whole `{target}(…)`."
            )
        return term


def _new_type(table: str) -> types.Type:
    return types.Simple(f"a new `{table}`")


def _orphan_type(table: Table) -> types.Type:
    return types.Simple(f"a new `{table.name}` without its `{table.parent}`")
