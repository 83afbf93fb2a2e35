"""Checks the body of an action: `let`, `require`, `if` and `for`, what it writes, and its `result`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated

from ...language import attributes, ir, syntax, types
from ...language.attributes import Attributes, Expression, Text
from ...language.blocks import Block, Form
from ...language.descriptions import Takes
from ...language.diagnostics import Span, spec_error
from ...language.ir import Term
from ...language.typecheck import MAX_LOOPS, DescribedFunction, Scope, Typed, is_tested
from ...tables import field_types
from ...tables.catalog import Catalog
from ...tables.field_types import A_TYPE
from ...tables.schema import Table, TableField
from ..episode import (
    ActionParameter,
    ActionStep,
    CreateStep,
    ForStep,
    IfStep,
    LetStep,
    RequireStep,
    ServeAction,
    SetStep,
)
from .constants import arguments_of, serve_expression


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
        wanted = types.Maybe(found) if is_tested(term) else found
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


def _rows(scope: Scope, node: syntax.Call) -> Typed:
    (name,) = arguments_of(node, "rows(order)", "a table")
    table = attributes.one_of(name, scope.tables, "a table")
    return Typed(ir.Host("rows", (ir.Const(table),)), types.ListOf(types.RowOf(table)))


_FUNCTIONS = {
    "rows": DescribedFunction(
        "rows(order)",
        "All rows of a table, oldest first. In a `result`, `rows(order)[-1]` is the one just created.",
        _rows,
    )
}
_VALUE = serve_expression("an expression", "table", "param", functions=_FUNCTIONS)


class _ActionAttributes(Attributes):
    about: Text = ""
    """What the agent is told that the action does."""
    result: Annotated[Expression, _VALUE] | None = None
    """What the call returns. It alone reads the tables as they are after the call. A row is shown in full."""


_FORMS: dict[str, Form] = {}
_FORMS |= {
    "require": Form(
        'require o.status == pending "This order has shipped."',
        about="Fails the call with the message, as a tool error. The agent sees the first that fails.",
        parts={"value": _VALUE},
    ),
    "set": Form(
        "set o.status = cancelled",
        about="Writes a field of a row, or a part of one such as `b.passengers[n].age`. A computed field, a "
        "`many` field and a reference to the parent cannot be set.",
        parts={"name": Takes("a field of a row", is_expression=True), "value": _VALUE},
    ),
    "create": Form(
        "create order { customer = c }",
        needs="name body",
        repeats=True,
        about="Adds a row. It needs a value for each field that has no fixed or computed one. `item(…)` "
        "makes a child or a referenced row along with it.",
        parts={
            "name": Takes("a table", names=("table",)),
            "body": Takes("a field", names=("field",)),
            "value": _VALUE,
        },
    ),
    "let": Form(
        "let total = sum(i.price for i in o.items)",
        needs="name value",
        may="",
        about="Names a value for the rest of its block.",
        parts={"value": _VALUE},
    ),
    "if": Form(
        "if o.paid { … }",
        needs="value body",
        repeats=True,
        about="Runs its block if the condition holds, and otherwise the block after `else`, if there is one.",
        forms=_FORMS,
        parts={"value": _VALUE},
    ),
    "for": Form(
        "for i in o.items { … }",
        needs="name value body",
        repeats=True,
        about=f"Runs its block for each item. Loops nest at most {MAX_LOOPS} deep.",
        forms=_FORMS,
        parts={"value": _VALUE},
    ),
}
ACTION = Form(
    "action cancel(o: order) { set o.status = cancelled }",
    needs="name parameters body",
    about="A tool that changes the task's own copy of the tables, atomically. Every statement reads the "
    "tables as they were before the call. A param has the value in force, so the tool can reveal it.",
    attributes=_ActionAttributes,
    forms=_FORMS,
    parts={"parameters": A_TYPE},
)


def check_body(
    declaration: syntax.Declaration, parameters: tuple[ActionParameter, ...], scope: Scope, catalog: Catalog
) -> ServeAction:
    """`scope` holds the parameters."""
    block = Block(declaration, scope.report, _FORMS)
    given = block.read_or_default(_ActionAttributes)
    statements = [statement for statement in block.statements if not isinstance(statement, syntax.Attribute)]
    if not any(block.all(kind) for kind in ("let", "if", "for")):
        # Where nothing is named along the way, a `require` holds for the lines above it too.
        statements.sort(key=lambda statement: not isinstance(statement, syntax.Require))
    body = _BodyChecker(catalog, replace(scope, functions=_FUNCTIONS))
    steps = body.steps(statements)
    result = given.result and body.scope.infer(given.result).term
    return ServeAction(declaration.label.id, parameters, given.about, tuple(steps), result)


_Loops = tuple[frozenset[str], ...]


class _BodyChecker:
    """Checks one block. `scope` grows with each `let`, and with what each `require` establishes.

    `loops` has an entry for each loop around the block: the names whose values change from pass to pass.
    """

    def __init__(self, catalog: Catalog, scope: Scope, loops: _Loops = ()) -> None:
        self._catalog, self.scope, self._loops = catalog, scope, loops

    def steps(self, statements: Sequence[syntax.Statement]) -> list[ActionStep]:
        steps = []
        for statement in statements:
            with self.scope.report.gathering():
                steps.append(self._step(statement))
        return steps

    def _step(self, statement: syntax.Statement) -> ActionStep:
        self.scope.record(statement)
        writes = WriteChecker(self._catalog, self.scope)
        if isinstance(statement, syntax.Require):
            return self._require(statement)
        if isinstance(statement, syntax.Set):
            step = writes.assignment(statement)
            self._warn_of_running_total(statement, step)
            return step
        if not isinstance(statement, syntax.Declaration):
            hint = "Move it to the action's own block. A `result` can choose with `if … then … else …`."
            raise spec_error("misplaced", statement.span, "an attribute cannot appear in `if` or `for`", hint)
        if statement.kind.id == "create":
            return CreateStep(writes.creation(statement))
        assert statement.value is not None
        if statement.kind.id == "if":
            return self._if(statement, statement.value)
        if statement.kind.id == "for":
            return self._for(statement, statement.value)
        term, found = self.scope.infer(statement.value)
        self.scope = self._naming(statement.label, found)
        self._loops = self._varying_with(statement.label.id, term)
        return LetStep(statement.label.id, term)

    def _varying_with(self, name: str, value: ir.Term) -> _Loops:
        """The loops, where `name` changes in each one in which `value` does."""
        read = ir.variables(value)
        return tuple(names if names.isdisjoint(read) else names | {name} for names in self._loops)

    def _warn_of_running_total(self, statement: syntax.Set, step: SetStep) -> None:
        """`set a.total = a.total + i.price` looks like a sum, but no pass sees the writes of another."""
        target_names = [name for term in (step.row, *step.path) for name in ir.variables(term)]
        is_set_again = any(names.isdisjoint(target_names) for names in self._loops)
        if is_set_again and ir.Get(step.row, step.field) in ir.walk(step.value):
            target = statement.target.span
            message = f"each pass of the loop reads `{target.text}` as it was before the call"
            hint = "Only the last pass counts. Set it once, outside the loop, with `sum(…)` or a whole list."
            self.scope.report.warn("lost-update", target, message, hint)

    def _require(self, require: syntax.Require) -> RequireStep:
        condition = self.scope.check(require.condition, types.FLAG)
        message: ir.Term = ir.Const(f"This needs: {require.condition.span.text}")
        if require.message:
            message = self.scope.assuming(condition, False).check(require.message, types.TEXT)
        self.scope = self.scope.assuming(condition)
        return RequireStep(condition, message)

    def _if(self, statement: syntax.Declaration, test: syntax.Expr) -> IfStep:
        condition = self.scope.check(test, types.FLAG)
        then, otherwise = statement.body or (), ()
        last = then[-1] if then else None
        if isinstance(last, syntax.Declaration) and last.kind.id == "else":
            then, otherwise = then[:-1], last.body
        return IfStep(
            condition,
            self._block(replace(statement, body=then), self.scope.assuming(condition), self._loops),
            self._block(
                replace(statement, body=otherwise), self.scope.assuming(condition, False), self._loops
            ),
        )

    def _for(self, statement: syntax.Declaration, items: syntax.Expr) -> ForStep:
        if len(self._loops) == MAX_LOOPS:
            message = f"loops nest more than {MAX_LOOPS} deep"
            raise spec_error("too-deep", statement.kind.span, message, "Write it with fewer loops.")
        source, item = self.scope.list_of(items)
        loops = (*self._varying_with(statement.label.id, source), frozenset({statement.label.id}))
        steps = self._block(statement, self._naming(statement.label, item), loops)
        return ForStep(statement.label.id, source, steps)

    def _block(self, owner: syntax.Declaration, scope: Scope, loops: _Loops) -> tuple[ActionStep, ...]:
        statements = Block(owner, scope.report, _FORMS).statements
        return tuple(_BodyChecker(self._catalog, scope, loops).steps(statements))

    def _naming(self, name: syntax.Name, kind: types.Type) -> Scope:
        if name.id in self.scope.variables:
            message = f"`{name.id}` already means something here"
            raise spec_error("duplicate", name.span, message, "Choose another name.")
        return self.scope.having({name.id: kind})
