"""Checks what an action writes: `set`, `create`, and the new rows in their values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...language import attributes, ir, presence, syntax, types
from ...language.blocks import Block
from ...language.diagnostics import Span, spec_error
from ...language.ir import Term
from ...language.typecheck import Scope, Typed
from ...tables import field_types
from ...tables.catalog import Catalog
from ...tables.schema import Table, TableField
from ..episode import SetStep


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


class WriteChecker:
    """Checks what an action writes. A row yet to be made has a type of its own, so it is never read."""

    def __init__(self, catalog: Catalog, scope: Scope) -> None:
        self._catalog = catalog
        self._scope = replace(
            scope, functions={**scope.functions, **dict.fromkeys(catalog.plans, self._constructor)}
        )

    def assignment(self, statement: syntax.Set) -> SetStep:
        target = statement.target
        if not isinstance(target, syntax.Member | syntax.Index):
            hint = "Write `set row.field = value`."
            raise spec_error("wrong-type", target.span, f"`{target.span.text}` is not a field of a row", hint)
        self._assume_keys(target)
        term, found = self._scope.infer(target)
        if found == types.UNKNOWN:
            return SetStep(term, "", term)  # A placeholder: `infer` has reported the error.
        row, table, name, path = self._place(target)
        field = next(field for field in table.fields if field.name == name.id)
        if field.computed:
            hint = "Set the fields that it is computed from."
            raise spec_error("misplaced", name.span, f"`{name.id}` is computed, so it cannot be set", hint)
        if field.many or field.name == table.parent:
            hint = "A row stays with its parent. To add one, use `create`."
            raise spec_error("misplaced", name.span, f"`{name.id}` cannot be set", hint)
        if not path:
            return SetStep(row, name.id, self._value(self._scope, field, statement.value))
        # A part that is known to be there may still be given `none`, if it is optional.
        wanted = types.Maybe(found) if presence.is_tested(term) else found
        return SetStep(row, name.id, self._scope.check(statement.value, wanted), path)

    def _assume_keys(self, target: syntax.Expr) -> None:
        """A target may lead through a map without testing the key. If it is missing, the call fails."""
        if not isinstance(target, syntax.Member | syntax.Index):
            return
        owner = target.row if isinstance(target, syntax.Member) else target.items
        self._assume_keys(owner)
        if isinstance(owner, syntax.Index):
            self._scope = replace(self._scope, present=self._scope.present | {self._scope.infer(owner).term})

    def _place(self, target: syntax.Expr) -> tuple[Term, Table, syntax.Name, tuple[Term, ...]]:
        """The last row in a target, its table, its field, and the path from there to the part that is set."""
        path: list[Term] = []
        node = target
        while isinstance(node, syntax.Member | syntax.Index):
            if isinstance(node, syntax.Index):
                path.insert(0, self._scope.infer(node.position).term)
                node = node.items
                continue
            row, owner = self._scope.infer(node.row)
            if isinstance(owner, types.RowOf):
                return row, self._catalog.plans[owner.table].table, node.field, tuple(path)
            path.insert(0, ir.Const(node.field.id))
            node = node.row
        message = f"`{node.span.text[:60]}` is a copy, so setting a part of it would change nothing"
        hint = "Name the part from its row, as in `set order.lines[n].status = …`."
        raise spec_error("wrong-type", node.span, message, hint)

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
        if table.given:
            needed = [f.name for f in unstated if not (f.kind.item or f.kind.optional)]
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
